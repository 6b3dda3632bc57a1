"""Downloading the papers' data sets and recordings, at pinned commits and with checked hashes."""

import ast
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

import httpx2
import platformdirs
from pydantic import BaseModel, TypeAdapter

from tot.base.errors import InputError, ModelError
from tot.base.files import write_whole

GITHUB = "https://raw.githubusercontent.com"

_LARGEST_DOWNLOAD = 200 * 2**20
_QWEN_FIELDS = ("question", "gt", "code", "pred", "score", "pred_score")
_FIRST_ROWS = {"rows": None, "first_660_rows": 660, "first_1000_rows": 1000}

Problems = Mapping[str, Any]


class File(BaseModel):
    """A file of a data set.

    Attributes:
        path: Where it goes in the data folder.
        sources: Each `owner/repository/commit/path`; later ones are copies to fall back on.
        sha256: The hash of its bytes or, with `cut`, of its content.
        cut: The name of what makes it from the download.
    """

    path: str
    sources: list[str]
    sha256: str
    cut: str | None = None

    def is_right(self, data: bytes) -> bool:
        """Tell whether these are the bytes, or this is the content, that the hash stands for."""
        try:
            return self.sha256 == (content_hash(self.load(data)) if self.cut else _hash(data))
        except ValueError:
            return False

    def load(self, data: bytes) -> Any:
        """Read it as JSON or JSON Lines."""
        is_lines = self.path.endswith(".jsonl")
        return list(map(json.loads, data.splitlines())) if is_lines else json.loads(data)

    def make(self, download: bytes, problems: Problems) -> bytes:
        """Return what to store; nothing if the download is not what the cut expects."""
        if self.cut is None:
            return download
        try:
            content = _cut(self.cut, download.decode(), problems)
        except (ValueError, LookupError, TypeError, AttributeError, SyntaxError):
            return b""
        values = content if self.path.endswith(".jsonl") else [content]
        return "".join(json.dumps(value) + "\n" for value in values).encode()


class DataSet(BaseModel):
    """Files that belong together. Where some are cut to fit the problems, those come first."""

    name: str
    holds: str
    credit: str
    licence: str
    files: list[File]


def catalogue() -> list[DataSet]:
    """Return every data set that can be fetched."""
    text = files(__name__).joinpath("catalogue.json").read_bytes()
    return TypeAdapter(list[DataSet]).validate_json(text)


def data_folder() -> Path:
    """Return where data sets are kept, unless a flag says otherwise."""
    return Path(os.environ.get("TOT_DATA") or platformdirs.user_data_path("tot")).expanduser()


def content_hash(content: Any) -> str:
    """Hash a JSON value, whatever its layout, its keys' order and the spaces around its texts."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(plain, value))
        return value.strip() if isinstance(value, str) else value

    return _hash(json.dumps(plain(content), sort_keys=True).encode())


def fetch(data_set: DataSet, folder: Path, server: str) -> Iterator[tuple[File, bool]]:
    """See that each file is in `folder` and right; yield it, and whether it was downloaded.

    Raises:
        ModelError: A download failed or is not the pinned file. Nothing of it is kept.
    """
    problems: Problems = {}
    try:
        http = httpx2.Client(base_url=server, follow_redirects=True, timeout=60)
    except (OSError, ImportError, ValueError) as error:
        raise InputError(f"check SSL_CERT_FILE and the proxy's settings: {error}") from None
    with http:
        for file in data_set.files:
            target = folder / file.path
            is_there = target.is_file() and file.is_right(target.read_bytes())
            if not is_there:
                write_whole(target, _obtain(http, file, problems))
            if file.cut and not problems:
                problems = file.load(target.read_bytes())
            yield file, not is_there


def _obtain(http: httpx2.Client, file: File, problems: Problems) -> bytes:
    faults = []
    for source in file.sources:
        try:
            if file.is_right(data := file.make(_download(http, source), problems)):
                return data
            faults.append(f"{source} does not match its pinned hash")
        except httpx2.HTTPError as error:
            faults.append(f"{source} from {http.base_url.host}: {error}")
    raise ModelError(f"cannot get {file.path}: {'; '.join(faults)}")


def _download(http: httpx2.Client, source: str) -> bytes:
    data = bytearray()
    with http.stream("GET", source) as response:
        if not response.is_success:
            raise httpx2.HTTPError(f"status {response.status_code}")
        for chunk in response.iter_bytes():
            data += chunk
            if len(data) > _LARGEST_DOWNLOAD:
                raise httpx2.HTTPError("it is far larger than the pinned file")
    return bytes(data)


def _cut(name: str, text: str, problems: Problems) -> Any:
    """Take from an author's large file the part that is used. `problems` are its set's, by id."""
    rows = map(json.loads, filter(str.strip, text.split("\n")))
    if name in _FIRST_ROWS:
        return list(islice(rows, _FIRST_ROWS[name]))
    if name == "codex_programs":
        return [row for row in rows if row["id"] in problems]
    if name == "qwen_replies":
        return [{field: row[field] for field in _QWEN_FIELDS} for row in islice(rows, 50)]
    whole = json.loads(text)
    match name:
        case "first_test_problems":
            tests = (item for item in whole.items() if item[1]["split"] == "test")
            return {
                id: {key: each for key, each in test.items() if key not in ("lecture", "solution")}
                for id, test in islice(tests, 100)
            }
        case "tabmwp_solutions":
            runs = {id: whole["results"][id] for id in problems}
            return {
                id: {"output": _lines(run["output"]), "correct": run["true_false"]}
                for id, run in runs.items()
            }
        case "scienceqa_solutions":
            outputs, choices = whole["outputs"], whole["results"]
            return {id: {"output": _lines(outputs[id]), "choice": choices[id]} for id in problems}
        case "picture_texts":  # Python literals: (box, words, confidence) for each find
            finds = {id: whole["texts"][id] for id in problems if problems[id]["image"]}
            return {id: [words for _, words, _ in ast.literal_eval(finds[id])] for id in finds}
    return whole


def _lines(output: str) -> str:
    return output.replace("\\n", "\n")  # the recordings spell their line ends out


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
