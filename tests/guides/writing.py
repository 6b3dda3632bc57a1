from tests.players import agreeable

PASSAGE = """\
Ada came back to the farm at dusk and tried the door. The key did not fit.

A thin bleat from the barn told her that the new owners were away. Nobody had fed the goat."""


def reply(prompt, choice):
    if prompt.startswith("Plan a passage"):
        return "Ada returns to a farm that was sold."
    return PASSAGE if prompt.startswith("Write the passage") else agreeable(prompt)
