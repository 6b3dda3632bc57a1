"""Reading plans from text, and checking them against the inventory's constraints."""

import re
from collections.abc import Iterable, Sequence

from chameleon_adapter.inventory import Inventory, Module

_LABEL = re.compile(r"\b(?:plan|modules)\**:", re.IGNORECASE)
_LIST = re.compile(r"\[([^\[\]]*)\]")
_SEPARATOR = re.compile(r"[,\n→>]")
_WORD = re.compile(r"[^\W_]+")


def split_plan(text: str) -> list[str]:
    """Split a plan as someone typed it, whether or not its names are known."""
    parts = _SEPARATOR.split(text)
    if len(parts) == 1 and text.count("_") > 1:
        parts = text.split()
    return [name for part in parts if (name := _snake(part))]


def read_plan(reply: str, known: Iterable[str]) -> list[str]:
    """Find a plan in a reply: its last list that names a module, else the modules that it names.

    A list's unknown names are kept, so that the run can say that they were left out.
    """
    names = sorted(known, key=len, reverse=True)
    reply = _LABEL.split(reply)[-1]
    for listed in reversed(_LIST.findall(reply)):
        if not set(plan := split_plan(listed)).isdisjoint(names):
            return plan
    mention = re.compile(rf"(?<![^_])(?:{'|'.join(map(re.escape, names))})(?![^_])")
    return list(dict.fromkeys(mention.findall(_snake(reply))))


def find_fault(plan: Sequence[str], inventory: Inventory, has: Iterable[str]) -> str | None:
    """Name the first constraint that `plan` breaks, for a query that `has` these things."""
    available = set(has)
    for position, name in enumerate(plan):
        if name not in inventory:
            return f"{name!r:.40} is not one of the modules {', '.join(inventory)}"
        if "answer" in available:
            return f"{name} comes after the answer"
        step = inventory[name]
        if lacking := [need for need in step.needs if need not in available]:
            return f"{name} must come after {' or '.join(givers(lacking[0], inventory))}"
        if late := [
            other for other in step.after if other in plan and plan.index(other) > position
        ]:
            return f"{name} must come after {late[0]}"
        available.add(step.gives)
    if "answer" not in available:
        return f"it must end with {' or '.join(givers('answer', inventory))}"
    return None


def repair(plan: Sequence[str], inventory: Inventory, has: Iterable[str]) -> tuple[str, ...] | None:
    """Return the valid plan nearest to `plan`, or None if nothing of it can be used.

    Unknown modules go, missing ones are added, and each is put after what it needs.
    """
    wanted = [inventory[name] for name in plan if name in inventory]
    body = [step for step in wanted if step.gives != "answer"]
    available = set(has)
    seen: set[str] = set()
    order: list[str] = []

    def supplier(need: str) -> Module | None:
        able = [step for step in (*wanted, *inventory.values()) if step.gives == need]
        able = [step for step in able if step.name not in seen]
        able.sort(key=lambda step: (step not in wanted, not available.issuperset(step.needs)))
        return able[0] if able else None

    def place(step: Module | None) -> None:
        if step is None or step.name in seen:
            return
        seen.add(step.name)
        for other in body:
            if other.name in step.after:
                place(other)
        for need in step.needs:
            if need not in available:
                place(supplier(need))
        order.append(step.name)
        available.add(step.gives)

    for position, step in enumerate(body):
        if step in body[:position]:
            order.append(step.name)
        else:
            place(step)
    place(supplier("answer"))
    return tuple(order) if body and find_fault(order, inventory, has) is None else None


def givers(key: str, inventory: Inventory) -> list[str]:
    """Name the modules that give `key`."""
    return [name for name, step in inventory.items() if step.gives == key]


def _snake(text: str) -> str:
    return "_".join(_WORD.findall(text.casefold()))
