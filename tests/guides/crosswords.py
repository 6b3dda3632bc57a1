WORDS = ["card", "area", "rear", "dart"]


def reply(prompt, choice):
    if prompt.startswith("Is there an answer"):
        return "sure"
    return "\n".join(f"{way}{n}. {w} (high)" for way in "hv" for n, w in enumerate(WORDS, 1))
