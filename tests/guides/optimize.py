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

    def reply(prompt, choice):
        if "unique" in prompt:
            return f"```python\n{FAST}\n```"
        if "slogan" in prompt:
            return next(slogans)
        if "Write an instruction" in prompt:
            return "Is this review good or bad? Reply in one word."
        if "It broke" in prompt or "I use it" in prompt:
            label = "bad" if "It broke" in prompt else "good"
            return f"Answer: {label if 'good or bad' in prompt else 'a review'}"
        if "Write only the" not in prompt:
            return "A sailor lost an anchor. He went home."
        word = next(word for word in SENTENCES if SENTENCES[word] not in prompt)
        return SENTENCES[word] if choice == 2 else "Nothing happened."

    server.reply = reply
