import re
from collections import Counter
from pathlib import Path
from random import Random


def prepare(server):
    rows = (f"What is {n} times 12?,{12 * n}\n" for n in range(1, 201))
    Path("questions.csv").write_text("question,answer\n" + "".join(rows), encoding="utf-8")
    asked = Counter()

    def reply(prompt, choice):
        """It is the less sure of a number, the more often that can be halved."""
        n = int(re.search(r"What is (\d+)", prompt)[1])
        asked[n] += 1
        dice = Random(f"{n} {asked[n]}")
        is_wrong = dice.random() < (0.01 if n % 2 else 0.2 if n % 4 else 0.7)
        return f"Answer: {12 * n + is_wrong * dice.randint(1, 3)}"

    server.reply = reply
