from itertools import chain, repeat

from tests.players import agreeable


def prepare(server):
    answers = chain(["75", "84", "75 eggs"], repeat("75"))
    server.reply = lambda prompt, choice: (
        agreeable(prompt) if "Verdict" in prompt else f"14 boxes hold 84.\nAnswer: {next(answers)}"
    )
