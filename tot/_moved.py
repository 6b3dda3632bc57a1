"""Old module paths. Editors write `from tot.errors import ModelError`, so those go on working."""

import sys
from importlib import import_module

_MOVED = {
    "tot.baselines": "tot.vote.baselines",
    "tot.budget": "tot.core.budget",
    "tot.domain": "tot.problems.domain",
    "tot.errors": "tot.base.errors",
    "tot.evaluators": "tot.thinking.evaluators",
    "tot.generators": "tot.thinking.generators",
    "tot.models.calls": "tot.core.calls",
    "tot.problems.methods": "tot.methods",
    "tot.question": "tot.vote.question",
    "tot.task": "tot.engine.task",
    "tot.thinking.agent": "tot.agent",
    "tot.thinking.agent.mcp": "tot.agent.mcp",
    "tot.thinking.agent.task": "tot.agent.task",
    "tot.thinking.agent.tool": "tot.agent.tool",
    "tot.thinking.arithmetic": "tot.vote.arithmetic",
    "tot.thinking.baselines": "tot.vote.baselines",
    "tot.thinking.question": "tot.vote.question",
    "tot.thinking.voting": "tot.vote.voting",
    "tot.tree": "tot.core.tree",
    "tot.usage": "tot.core.usage",
    "chameleon_adapter.sandbox": "tot.sandbox",
    "chameleon_adapter.sandbox.base": "tot.sandbox.base",
    "chameleon_adapter.sandbox.bubblewrap": "tot.sandbox.bubblewrap",
    "chameleon_adapter.sandbox.monty": "tot.sandbox.monty",
}


def keep_old_paths(package: str) -> None:
    """Make each old path in `package` another name for the module that it moved to."""
    for old, new in _MOVED.items():
        if old.startswith(f"{package}."):
            parent, _, name = old.rpartition(".")
            sys.modules[old] = import_module(new)
            setattr(sys.modules[parent], name, sys.modules[old])
