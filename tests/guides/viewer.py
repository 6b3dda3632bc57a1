from itertools import chain, repeat

from tests.players import agreeable


def prepare(server):
    answers = chain(["18", "17", "$18"], repeat("18"))
    server.reply = lambda prompt, choice: (
        f"Answer: {next(answers)}" if "eggs" in prompt else agreeable(prompt)
    )
