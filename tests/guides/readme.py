from tests.players import agreeable

STORY = ["The wolf found a kettle.", "It hid an anchor.", "Then it played the violin."]


def reply(prompt, choice):
    if "short story" not in prompt:
        return agreeable(prompt)
    if "Write only the" not in prompt:
        return "A wolf sang. Nobody heard it."
    return next((sentence for sentence in STORY if sentence not in prompt), "FINISHED")
