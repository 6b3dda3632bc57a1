import re
from contextvars import ContextVar
from itertools import count
from pathlib import Path


def prepare(server):
    rows = (f"What is {n} times 12?,{12 * n}\n" for n in range(1, 41))
    Path("questions.csv").write_text("question,answer\n" + "".join(rows), encoding="utf-8")
    server.models = ["small", "large"]
    model, guesses = ContextVar("model"), count(1)

    def reply(prompt, choice):
        """The small model guesses above 28."""
        n = int(re.search(r"What is (\d+)", prompt)[1])
        is_guess = n > 28 and model.get() == "small"
        return f"Answer: {12 * n + is_guess * next(guesses)}"

    def note_the_model(prompt):
        model.set(server.requests[-1]["model"])
        return 0

    server.reply, server.delay = reply, note_the_model
