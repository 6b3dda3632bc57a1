"""The promised names, signatures and flags. What leaves needs a step in CHANGELOG.md.

After a change: `python -m tests.test_public_api > tests/public_api.txt`.
"""

import argparse
import dataclasses
import inspect
import re
import typing
from importlib import import_module
from pathlib import Path

MODULES = [
    *("tot", "tot.events", "tot.parsing", "tot.reading", "tot.view", "tot.bench"),
    *("tot_tasks", "tot_tasks.ask", "tot_tasks.game24", "tot_tasks.writing", "tot_tasks.crossword"),
    *("chameleon_adapter", "tot.sandbox", "tot.serve", "tot_tasks.code", "tot_tasks.optimize"),
    "tot.optimize",
]
# Users are handed these; they never make one.
NOT_CONSTRUCTED = {
    *("Approach", "Call", "Context", "Node", "Result", "Run", "Search", "Strategy", "Record"),
    *("Estimate", "Promise", "Report", "Row", "Trial", "Module", "State", "ProgramReport"),
}


def exports():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield module.__name__, name, getattr(module, name)


EXPORTED = [thing for *_, thing in exports()]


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
    """Yield a class's own names. An override keeps the signature that is pinned for its base."""
    bases = [base for base in cls.__mro__[1:] if base in EXPORTED]
    for owner in (base for base in cls.__mro__ if is_ours(base) and base not in bases):
        for name in vars(owner):
            is_new = not any(hasattr(base, name) for base in bases)
            if is_new and not name.startswith(("_", "model_")) and name not in fields(cls):
                member = getattr(cls, name)
                yield name + (signature(member) if callable(member) else "")


def fields(cls):
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    return list(getattr(cls, "model_fields", getattr(cls, "_fields", ())))


def names():
    seen = set()
    for module, name, thing in exports():
        path = f"{module}.{name}"
        if thing in seen or not (is_ours(thing) and callable(thing)) or typing.get_origin(thing):
            yield path
        elif inspect.isfunction(thing):
            yield path + signature(thing)
        else:
            made = name not in NOT_CONSTRUCTED and (fields(thing) or is_ours(thing.__init__))
            yield path + (signature(thing) if made else "")
            yield from (f"{path}.{field}" for field in fields(thing) if not made)
            yield from (f"{path}.{member}" for member in dict.fromkeys(members(thing)))
        seen.add(thing)


def flags():
    """A task's own flags are the fields of its Domain, which `names` has."""
    for command in ("solve", "view", "bench", "data", "cache", "serve"):
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"tot.cli.{command}").add_arguments(parser)
        for action in parser._actions:
            yield " ".join(["tot", command, *(action.option_strings or action.choices or ())])


def surface():
    return [*names(), *dict.fromkeys(flags())]


def test_the_public_surface_is_as_pinned():
    pinned = Path(__file__).with_name("public_api.txt").read_text(encoding="utf-8")
    assert surface() == pinned.splitlines()


if __name__ == "__main__":
    print("\n".join(surface()))
