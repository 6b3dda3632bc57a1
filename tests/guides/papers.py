from tests.players import agreeable

PASSAGE = """\
Ada came back to the farm at dusk and tried the door. The key did not fit.

A thin bleat from the barn told her that the new owners were away. Nobody had fed the goat."""
WORDS = ["card", "area", "rear", "dart"]


def reply(prompt, choice):
    if prompt.startswith("Is there an answer"):
        return "sure"
    if "Length times width" in prompt:
        return "\n".join(f"{way}{n}. {w} (high)" for way in "hv" for n, w in enumerate(WORDS, 1))
    if prompt.startswith("Plan a passage"):
        return "Ada returns to a farm that was sold."
    return PASSAGE if prompt.startswith("Write the passage") else agreeable(prompt)
