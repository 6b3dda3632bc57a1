"""Finding a task by name: among the installed ones, or in the user's own file."""

import difflib
import hashlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import Field, create_model

from tot.base.errors import InputError
from tot.engine.task import Task
from tot.problems.domain import Domain, Problem

_GROUP = "tot.tasks"


class Seeded(Domain):
    """A task that needs no input. In a sweep, each seed is one problem, and is its input."""

    def parse(self, text: str) -> Problem:
        """Read a seed, which is 0 by default."""
        try:
            return Problem(int(text.strip() or 0))
        except ValueError:
            raise InputError(f"this task takes a seed, a whole number, not {text!r:.60}") from None


def installed_tasks() -> list[str]:
    """Return the names in the entry point group `tot.tasks`, without importing any."""
    return sorted(entry_points(group=_GROUP).names)


def load_domain(spec: str) -> type[Domain]:
    """Load an installed task's name, or `file.py:name`.

    Either may stand for a Domain, a Task, or a function to a Task from a problem's text, from a
    parameter named `seed`, or from nothing.
    """
    file, _, name = spec.rpartition(":")
    if spec.endswith(".py"):
        raise InputError(f"say which task in {spec} to run, as in {spec}:name")
    if file.endswith(".py"):
        module = _import_file(Path(file).expanduser())
        if not hasattr(module, name):
            raise InputError(f"{file} has nothing called {name!r}{_hint(name, dir(module))}")
        return as_domain(getattr(module, name), spec)
    installed = entry_points(group=_GROUP)
    known = spec if spec in installed.names else spec.lower()
    if known not in installed.names:
        names = installed_tasks()
        raise InputError(
            f"unknown task {spec!r}{_hint(known, names)}. Use {', '.join(names)} or file.py:name"
        )
    with _loading(f"the task {spec!r}"):
        found = installed[known].load()
    return as_domain(found, spec)


def _hint(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""


@contextmanager
def _loading(what: str, file: Path | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(file)]
        where = f"{what}, line {lines[-1]}" if lines else what
        raise InputError(f"cannot load {where}: {type(error).__name__}: {error}") from error


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    file = path.resolve()
    # A name of its own, so that a file called tasks.py or json.py hides no other module.
    name = f"_tot_task_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None  # a .py file always has a loader
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # for its neighbours; last, for the same reason
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        with _loading(str(path), file):
            spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def as_domain(found: object, spec: str) -> type[Domain]:
    """Make a Domain of a Task, or of a function that makes one. `spec` names it in errors."""
    if isinstance(found, type) and issubclass(found, Domain):
        if found.task is Domain.task:
            raise InputError(f"{spec} is a Domain with no task() method")
        return found
    if isinstance(found, Domain):
        return _with_defaults(found)
    if isinstance(found, Task):
        return _one_problem(found, spec)
    if not callable(found) or inspect.iscoroutinefunction(found):
        raise InputError(
            f"{spec} must be a Task, a Domain or a plain function from text to a Task, "
            f"not {found!r:.60}"
        )
    if not (parameters := list(inspect.signature(found).parameters)):
        with _loading(spec):
            task = found()
        return _one_problem(_require_task(task, spec), spec)
    return _from_function(found, spec, Seeded if parameters[0] == "seed" else Domain)


def _require_task(task: object, spec: str) -> Task[Any]:
    if not isinstance(task, Task):
        raise InputError(f"{spec} must return a Task, not {task!r:.60}")
    return task


def _with_defaults(domain: Domain) -> type[Domain]:
    """Make a Domain's settings the defaults of a subclass, which flags can still change."""
    kind = type(domain)
    fields: dict[str, Any] = {}
    for name in domain.model_fields_set:
        old = kind.model_fields[name].asdict()
        settings: Any = old["attributes"]
        settings.update(default=getattr(domain, name), default_factory=None)
        parts: Any = (old["annotation"], *old["metadata"], Field(**settings))
        fields[name] = Annotated[parts]
    return create_model(kind.__name__, __base__=kind, __doc__=kind.__doc__, **fields)


def _one_problem(fixed: Task[Any], spec: str) -> type[Domain]:
    class OneProblem(Seeded):
        """One problem, which takes no input."""

        def task(self, input: Any) -> Task[Any]:
            return fixed

        def parse(self, text: str) -> Problem:
            if text.strip():
                raise InputError(
                    f"{spec} is one Task and takes no input; name a function from text to a Task"
                )
            return Problem(fixed.title or spec)

    return OneProblem


def _from_function(make: Callable[[Any], object], spec: str, base: type[Domain]) -> type[Domain]:
    def task(self: Domain, input: Any) -> Task[Any]:
        return _require_task(make(input), spec)

    return type("FromFunction", (base,), {"task": task, "__doc__": make.__doc__})
