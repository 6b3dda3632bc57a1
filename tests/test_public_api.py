"""The promised names and signatures. A line of public_api.txt may be added to, never taken away.

After adding a name or a keyword: `python -m tests.test_public_api > tests/public_api.txt`.
"""

import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

MODULES = [
    *("tot", "tot.events", "tot.parsing", "tot.reading", "tot.view", "tot.bench"),
    *("tot_tasks", "tot_tasks.ask", "tot_tasks.game24", "tot_tasks.writing", "tot_tasks.crossword"),
    "chameleon_adapter",
]
# Users are handed these; they never make one.
NOT_CONSTRUCTED = {"Call", "Context", "Node", "Result", "Run", "Search"}


def exports():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield module.__name__, name, getattr(module, name)


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith(("tot", "chameleon_adapter"))


def signature(function):
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    text = re.sub(r"<function .*? at 0x\w+>", "...", str(inspect.Signature(bare)))
    return text + " async" * inspect.iscoroutinefunction(function)


def members(cls):
    return {
        name: member for name, member in vars(cls).items() if not name.startswith(("_", "model_"))
    }


def surface():
    for module, name, thing in exports():
        path = f"{module}.{name}"
        if not (is_ours(thing) and (inspect.isclass(thing) or inspect.isfunction(thing))):
            yield path
        elif inspect.isfunction(thing):
            yield path + signature(thing)
        else:
            made = name not in NOT_CONSTRUCTED and is_ours(thing.__init__)
            made = made or hasattr(thing, "model_fields")
            yield path + (signature(thing) if made else "")
            if dataclasses.is_dataclass(thing) and not made:
                yield from (f"{path}.{field.name}" for field in dataclasses.fields(thing))
            fields = getattr(thing, "__dataclass_fields__", {})
            for member_name, member in members(thing).items():
                if member_name not in fields:
                    call = signature(member) if inspect.isfunction(member) else ""
                    yield f"{path}.{member_name}{call}"


def test_the_public_surface_is_as_pinned():
    pinned = Path(__file__).with_name("public_api.txt").read_text(encoding="utf-8")
    assert list(surface()) == pinned.splitlines()


def test_every_public_name_is_in_the_reference():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for _, name, _ in exports() if not re.search(rf"[`. ]{name}[`(]", page)] == []


if __name__ == "__main__":
    print("\n".join(surface()))
