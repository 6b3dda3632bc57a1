from itertools import count
from random import Random

ROTA = ["Bob", "Max", "Ann", "Bob", "Ann"]
STAFF = sorted(set(ROTA))


def prepare(server):
    draws = {}

    def reply(prompt, choice):
        """It names anybody until it is told of a rejection, and judges truly."""
        if "still be finished" in prompt:
            begun = prompt.rpartition("finished?\n")[2].split()
            return "likely" if begun == ROTA[: len(begun)] else "impossible"
        if "List who" in prompt:
            return "These could be next:\n1. ann\n2. Bob.\n3. Max"
        if "Rejected: " in prompt:
            return STAFF[choice]
        if "tried here and rejected" in prompt:
            return ROTA[sum(line in STAFF for line in prompt.splitlines())]
        return Random(f"{prompt} {next(draws.setdefault(prompt, count()))}").choice(STAFF)

    server.reply = reply
