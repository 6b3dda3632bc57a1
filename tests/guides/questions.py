import json
import re
from collections import Counter
from contextvars import ContextVar
from itertools import chain, count, repeat
from pathlib import Path
from random import Random

from tests.players import agreeable

RIGHT = {"vendor": "Acme Ltd", "total": 10.5, "items": ["pens", "ink"]}
SLIPS = [{"vendor": "First Bank"}, {"total": 8}, {"items": ["pens", "ink", "postage"]}]
SUMMARIES = ["A bill for pens and ink.", "Pens and ink were bought.", "It charges for some pens."]


def write_products(name, factor, rows):
    lines = (f"What is {n} times {factor}?,{factor * n}\n" for n in range(1, rows + 1))
    Path(name).write_text("question,answer\n" + "".join(lines), encoding="utf-8")


def prepare(server):
    write_products("questions.csv", 12, rows=200)
    write_products("sums.csv", 11, rows=40)
    server.models = ["gpt-5.4-mini", "small", "large"]
    eggs = chain(["75", "84", "75 eggs"], repeat("75"))
    slips = enumerate(chain(SLIPS, repeat({})))
    asked, model, guesses = Counter(), ContextVar("model"), count(1)

    def invoice(prompt, choice):
        if "summary" not in prompt:
            return json.dumps({"vendor": "Acme Ltd", "total": 8 if choice == 1 else 10.5})
        number, slip = next(slips)
        return json.dumps(RIGHT | slip | {"summary": SUMMARIES[number % 3]})

    def times_twelve(n):
        """It is the less sure of a number, the more often that can be halved."""
        asked[n] += 1
        dice = Random(f"{n} {asked[n]}")
        is_wrong = dice.random() < (0.01 if n % 2 else 0.2 if n % 4 else 0.7)
        return 12 * n + is_wrong * dice.randint(1, 3)

    def times_eleven(n):
        """The small model guesses above 28."""
        is_guess = n > 28 and model.get() == "small"
        return 11 * n + is_guess * next(guesses)

    def reply(prompt, choice):
        if "invoice" in prompt:
            return invoice(prompt, choice)
        if product := re.search(r"What is (\d+) times (\d+)", prompt):
            multiply = times_twelve if product[2] == "12" else times_eleven
            return f"Answer: {multiply(int(product[1]))}"
        if "Verdict" in prompt:
            return agreeable(prompt)
        return f"14 boxes hold 84.\nAnswer: {next(eggs)}"

    def note_the_model(prompt):
        model.set(server.requests[-1]["model"])
        return 0

    server.reply, server.delay = reply, note_the_model
