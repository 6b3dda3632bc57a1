"""Worked examples for small models, which follow a form better than an instruction."""

from tot.core.calls import Message
from tot.engine.task import Direct
from tot.models.base import Model

SMALL_TEMPERATURE = 0.6
SMALL_REPLY_TOKENS = 512  # a longer reply from a small model is nearly always a loop

_SYSTEM = 'Work the problem out step by step. End with a line "Answer:" and only the answer.'

_EXAMPLES = (
    (
        "A baker fills 6 trays with 8 rolls each. She sells 29 rolls, and gives 4 to a neighbour. "
        "How many rolls are left?",
        "She bakes 6 * 8 = 48 rolls.\n"
        "She sells or gives away 29 + 4 = 33 rolls.\n"
        "So 48 - 33 = 15 rolls are left.\n"
        "Answer: 15",
    ),
    (
        "A ticket costs $12 for an adult and half as much for a child. A family of 2 adults and 3 "
        "children pays with $50. How much change do they get?",
        "A child's ticket costs 12 / 2 = 6 dollars.\n"
        "The adults' tickets cost 2 * 12 = 24 dollars.\n"
        "The children's tickets cost 3 * 6 = 18 dollars.\n"
        "Together that is 24 + 18 = 42 dollars.\n"
        "So the change is 50 - 42 = 8 dollars.\n"
        "Answer: 8",
    ),
)


def is_plain(direct: Direct) -> bool:
    """Tell whether a problem is a plain question, like those of the examples."""
    return direct.read is None and direct.check is None and not direct.history


def needs_examples(model: Model, direct: Direct) -> bool:
    """Tell whether to show the examples: to a small model, for a plain question."""
    return is_plain(direct) and model.small and "history" in model.supports


def after_examples(question: str) -> list[Message]:
    """Return a conversation in which `question` follows two that were answered well."""
    turns: list[Message] = [{"role": "system", "content": _SYSTEM}]
    for asked, solution in _EXAMPLES:
        turns += {"role": "user", "content": asked}, {"role": "assistant", "content": solution}
    return [*turns, {"role": "user", "content": question}]
