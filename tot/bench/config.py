"""A sweep written down in TOML. Its keys are the flags of `tot bench`."""

import json
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tot.base.checks import check
from tot.base.errors import InputError
from tot.bench.grid import listed
from tot.methods import Method
from tot.problems.datasets import DataSet, catalogue, data_folder
from tot.reading import read_text

PAPERS = Path(__file__).with_name("papers")
"""The folder of the sweeps that repeat a paper, each named after its task."""

_PATHS = ("file", "out", "csv", "plot", "cache_dir")
_SWITCHES = ("offline", "dry_run", "equal_cost", "json", "quiet")  # they have no --no- form


@dataclass(frozen=True)
class SweepFile:
    """What a file says.

    Attributes:
        task: The task's name, or `file.py:name`.
        methods: From `methods`, each as text or as a table with a `name`.
        settings: From the table `set`.
        flags: Every other key, as it would be typed.
        data: The data set to fetch. The path of `file` then starts from the data folder.
        published: Figures to show beside ours: by method, `solved` in percent or a grader's score.
        notes: What to print under them.
    """

    task: str
    methods: list[Method]
    settings: dict[str, Any]
    flags: list[str]
    data: DataSet | None
    published: dict[str, dict[str, float]]
    notes: list[str]


def read_config(path: Path) -> SweepFile:
    """Read a file. Paths in it start from its own folder."""
    text = read_text(path)
    try:
        values = _underscored(tomllib.loads(text))
        if not isinstance(task := values.pop("task", None), str):
            raise InputError('it must name a task, as in task = "game24"')
        methods = [*listed(values.pop("methods", [])), *listed(values.pop("method", []))]
        # A task may have a flag called --data of its own.
        if data := next((each for each in catalogue() if each.name == values.get("data")), None):
            del values["data"]
            values["file"] = data_folder().absolute() / str(values.get("file", ""))
        has_schema = task == "ask" and isinstance(values.get("output"), str)
        for key in values.keys() & ({*_PATHS, "output"} if has_schema else _PATHS):
            values[key] = str(path.parent / Path(str(values[key])).expanduser())
        return SweepFile(
            task=str(path.parent / Path(task).expanduser()) if ".py:" in task else task,
            methods=list(map(_method, methods)),
            settings=_underscored(check("set", values.pop("set", {}), dict)),
            published=check("published", values.pop("published", {}), dict[str, dict[str, float]]),
            notes=check("notes", values.pop("notes", []), list[str]),
            flags=[flag for key, value in values.items() for flag in _flags(key, value)],
            data=data,
        )
    except (tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"{path}: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: its values are nested too deeply") from None


def _method(value: object) -> Method:
    if isinstance(value, str):
        return Method.parse(value)
    if not isinstance(value, dict) or not isinstance(name := value.pop("name", None), str):
        raise InputError(f'a method is text or a table with a name, such as "bfs b=5", not {value}')
    return Method(name, label=str(value.pop("label", "")), **_underscored(value))


def _flags(key: str, value: object) -> list[str]:
    name = key.replace("_", "-")
    if isinstance(value, bool):
        is_default = value if key == "cache" else not value and key in _SWITCHES
        return [] if is_default else [f"--{name}" if value else f"--no-{name}"]
    if key == "price" and isinstance(value, dict):
        rates = ((model, ",".join(map(str, listed(rate)))) for model, rate in value.items())
        return [f"--price={model}={rate}" for model, rate in rates]
    if key.endswith("_column"):
        return [f"--{name}={column}" for column in listed(value)]
    if isinstance(value, list):
        value = (":" if key == "range" else ",").join(map(str, value))
    elif isinstance(value, dict):
        value = json.dumps(value, default=str)
    return [f"-{name}={value}" if len(name) == 1 else f"--{name}={value}"]


def _underscored(table: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}
