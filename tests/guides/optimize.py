from collections import deque
from itertools import cycle

FAST = "# unique.py\ndef unique(items):\n    return list(dict.fromkeys(items))"
SLOGANS = ["Our tea is very good.", "Good stuff.", "Tea, done well.", "Time for tea."]
SENTENCES = {
    "anchor": "The ship dropped anchor.",
    "kettle": "The cook put the kettle on.",
    "wolf": "On the shore, a wolf waited.",
}


def prepare(server):
    slogans = cycle(SLOGANS)

    first_turns = deque()

    def delay(_):  # `reply` gets only the last turn, and is called in the same order as this
        first_turns.append(server.requests[-1]["messages"][0]["content"])
        return 0

    def reply(prompt, choice):
        first_turn = "" if choice else first_turns.popleft()
        if "unique" in prompt:
            return f"```python\n{FAST}\n```"
        if "slogan" in prompt:
            return next(slogans)
        if "instruction" in prompt:
            return "Is this review good or bad? Reply in one word."
        if "It broke" in prompt or "I have used" in prompt:
            label = "bad" if "It broke" in prompt else "good"
            return label if "good or bad" in first_turn else "a review"
        if "Write only the" not in prompt:
            return "A sailor lost an anchor. He went home."
        word = next(word for word in SENTENCES if SENTENCES[word] not in prompt)
        return SENTENCES[word] if choice == 2 else "Nothing happened."

    server.reply, server.delay = reply, delay
