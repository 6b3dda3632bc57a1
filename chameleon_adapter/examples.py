"""Worked examples for a small model, as earlier turns. Put in one prompt, it copies their cells."""

from typing import Any, NamedTuple, TypeAlias

from chameleon_adapter import prompts
from tot import Model

Message: TypeAlias = dict[str, Any]


class _Example(NamedTuple):
    problem: str
    solution: str
    program: str


_EXAMPLES = (
    _Example(
        "Table: Boats moored\nPier | Boats\nNorth | 14\nEast | 9\nSouth | 17\nWest | 12\n"
        "Question: A harbour master counted the boats. How many piers had at least 12 boats?\n"
        "Unit: piers",
        "The numbers of boats are 14, 9, 17 and 12.\n"
        "Those that are at least 12 are 14, 17 and 12. That is 3 piers.\nAnswer: 3",
        "boats = [14, 9, 17, 12]\nans = len([n for n in boats if n >= 12])",
    ),
    _Example(
        "Table:\noven | $1,215.50\nkettle | $31.00\nmug | $4.25\ntray | $9.00\n"
        "Question: Ines has $1,220. Can she pay for an oven and 2 mugs?\nChoices: (A) yes (B) no",
        "An oven costs $1,215.50, and a mug costs $4.25.\n"
        "2 mugs cost 2 * 4.25 = 8.50.\nTogether they cost 1215.50 + 8.50 = 1224.\n"
        "1224 is more than 1220, so she cannot pay.\nAnswer: no",
        'oven = 1215.50\nmug = 4.25\ncost = oven + 2 * mug\nans = "yes" if cost <= 1220 else "no"',
    ),
    _Example(
        "Table: Letters delivered\nStreet | Monday | Tuesday\n"
        "Elm Street | 23 | 31\nMill Road | 48 | 16\nQuay Lane | 37 | 52\n"
        "Question: How many more letters went to Quay Lane than to Mill Road on Tuesday?\n"
        "Unit: letters",
        "On Tuesday, Quay Lane got 52 letters, and Mill Road got 16.\n"
        "The difference is 52 - 16 = 36.\nAnswer: 36",
        "quay_lane_tuesday = 52\nmill_road_tuesday = 16\n"
        "ans = quay_lane_tuesday - mill_road_tuesday",
    ),
)


def suit(model: Model) -> bool:
    """Tell whether to show the examples to this model."""
    return model.small and "history" in model.supports


def solutions() -> list[Message]:
    """Return turns in which each example is solved in words."""
    return [
        turn
        for each in _EXAMPLES
        for turn in _exchange(f"{each.problem}\n\n{prompts.SOLUTION_CUE}", each.solution)
    ]


def programs() -> list[Message]:
    """Return turns in which each example is solved by a program."""
    return [
        turn
        for each in _EXAMPLES
        for turn in _exchange(
            f"{each.problem}\n\n{prompts.PROGRAM_CUE}", f"```python\n{each.program}\n```"
        )
    ]


def _exchange(asked: str, reply: str) -> list[Message]:
    return [{"role": "user", "content": asked}, {"role": "assistant", "content": reply}]
