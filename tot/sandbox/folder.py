"""A private copy of a user's folder, which keeps its secrets from commands and from models."""

import os
import re
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import TypeAlias

from tot.base.errors import InputError

MOST_FILES = 20_000
MOST_MEGABYTES = 256
SCRATCH = ".tot-"
"""How the names of our own temporary folders begin."""

_MANY_FILES = 300
# What tools and earlier runs leave behind.
_LEFT_BEHIND = {
    *(".git", ".hg", ".svn", ".jj", ".idea", ".DS_Store", ".ipynb_checkpoints", "__pycache__"),
    *(".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".benchmarks"),
    *(".tox", ".nox", ".coverage", "htmlcov"),
}
_INCLUDE = "is not in the copy; to show it, name it in include= (--include on the command line)."

_SECRET_FILE = re.compile(
    r"""(?!.*[._-](?:example|sample|template|dist|pub)\b)
    (?: \.env(?:rc|[._-].*)? | .+\.(?:env|key|pem|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars)
      | .+\.tfstate.* | id_(?:rsa|dsa|ecdsa|ed25519).* | kubeconfig | \.dev\.vars | \.my\.cnf
      | \.(?:ssh|aws|azure|gnupg|kube|docker|netrc|pgpass|npmrc|pypirc|htpasswd|s3cfg|boto)
      | (?:.*[._-])?(?:secrets?|credentials?|passwords?|token|api[_-]?keys?|service[_-]?account)
        (?:(?:[._-].*)?\.(?:json|toml|ya?ml|ini|cfg|conf|txt|csv))?
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_CONFIG_FILE = re.compile(r"\.(?:json|toml|ya?ml|ini|cfg|conf|properties)$|setting|config|secret")
_TEST_FOLDER = re.compile(r"(?:^|/)(?:tests?|testing|testdata|test_data|fixtures)/")
_LONGEST_CONFIG = 100_000

_NAME = rb"""(?i:pass(?:w(?:or)?d)?|pwd|secret|token|(?:api|access|secret|private)[_-]?key)['"]?"""
_VALUE = rb"""(?![\d.]+\b)([^\s'"\\,;$<{(\[][^\s'"\\,;]{7,200})"""
_URL_PASSWORD = rb"""://[^\s/:@]*:([^\s'"\\/@${]{6,200})@"""
_API_KEY = rb"\b(?:sk-|[sr]k_live_|gh[opsu]_|github_pat_|glpat-|xox[abp]-|AIza|AKIA)[\w-]{16,}"

Item: TypeAlias = tuple[str, str, int, int]
"""A path from the folder; "file", "link", "folder" or "installed"; its size; its last change."""


def is_environment(path: Path) -> bool:
    """Tell whether a folder is a virtual environment, or one of conda's."""
    return any(os.access(f"{path}/{name}", os.F_OK) for name in ("pyvenv.cfg", "conda-meta"))


def list_folder(folder: Path) -> tuple[Item, ...]:
    """List a folder in a fixed order, without following links. Refuse one that is too large."""
    found: list[Item] = []
    size = 0
    for item in _walk(folder, ""):
        found.append(item)
        size += item[2]
        if len(found) > MOST_FILES or size > MOST_MEGABYTES * 2**20:
            limit = f"{MOST_FILES:,} files" if len(found) > MOST_FILES else f"{MOST_MEGABYTES} MB"
            raise InputError(
                f"{folder} holds more than {limit} (reached at {item[0]}), which is too much to "
                "copy; use a folder with only what the command needs"
            )
    return tuple(found)


def _walk(folder: Path, prefix: str) -> Iterator[Item]:
    for entry in sorted(os.scandir(folder), key=attrgetter("name")):
        if entry.name in _LEFT_BEHIND or entry.name.startswith(SCRATCH):
            continue
        name = prefix + entry.name
        with suppress(FileNotFoundError, PermissionError):  # the command could not read it either
            if entry.is_symlink() or entry.is_file():
                status = entry.stat(follow_symlinks=False)
                kind = "link" if entry.is_symlink() else "file"
                yield name, kind, status.st_size, status.st_ctime_ns
            elif entry.name == "node_modules" or is_environment(Path(entry)):
                yield name, "installed", 0, 0
            elif entry.is_dir():
                yield name, "folder", 0, 0
                yield from _walk(Path(entry), f"{name}/")


class Snapshot:
    """A private copy of a folder without its files of secrets, on disk while this object lives.

    Attributes:
        path: Where it is.
        files: The paths of its files and links.
        installed: The folder's environments, which are not copied.
        left_out: A sentence on each secret, and each link that leads out of the folder.
    """

    def __init__(self, folder: Path, items: Sequence[Item], include: Collection[Path]) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=SCRATCH)).resolve()
        # This shell outlives even a kill of ours, and then removes the copy.
        command = ["/bin/sh", "-c", 'read line; command -p rm -rf "$0"', str(self.path)]
        cleaner = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        weakref.finalize(self, cleaner.communicate, b"\n")
        self.is_large = len(items) > _MANY_FILES
        self.files: list[str] = []
        self.installed: list[Path] = []
        self.left_out: list[str] = []
        self._folder, self._include = folder, include
        self._secrets: set[bytes] = set()
        for name, kind, *_ in items:
            # What lies in a folder that was left out has no place to go.
            with suppress(FileNotFoundError, PermissionError):
                self._add(name, kind)

    def _add(self, name: str, kind: str) -> None:
        source, target = self._folder / name, self.path / name
        if kind == "installed":
            self.installed.append(source)
        elif _is_secret(source, name) and source not in self._include:
            self.left_out.append(f"{name} may hold secrets, so it {_INCLUDE}")
        elif kind == "folder":
            target.mkdir()
        elif kind == "link":
            target.symlink_to(source.readlink())
            self.files.append(name)
            is_inside = Path(os.path.realpath(source)).is_relative_to(self._folder)
            if not (is_inside or source in self._include or is_environment(source)):
                self.left_out.append(f"{name} is a link out of the folder; its target {_INCLUDE}")
        else:
            shutil.copy2(source, target)
            self.files.append(name)
            self._secrets.update(_secrets_in(target, name))

    def masked(self, output: bytes) -> bytes:
        """Hide the copy's secrets, their ends that pytest leaves beside "...", and any API key."""
        choices = [_API_KEY]
        for secret in sorted(self._secrets, key=len, reverse=True):
            start, end = re.escape(secret[:4]), re.escape(secret[-4:])
            rest = rb"""[^\s'"\\]{,%d}""" % len(secret)
            choices += re.escape(secret), start + rest + rb"\.\.\.", rb"\.\.\." + rest + end
        return re.sub(b"|".join(choices), b"[secret]", output)


_latest_snapshot = lru_cache(maxsize=1)(Snapshot)


def take_snapshot(folder: Path, items: tuple[Item, ...], include: frozenset[Path]) -> Snapshot:
    """Copy a folder's items. The copy of a large one is used again until one of them changes."""
    return (_latest_snapshot if len(items) > _MANY_FILES else Snapshot)(folder, items, include)


def _is_secret(path: Path, name: str) -> bool:
    """Tell whether a file or folder is one for secrets. Those of the tests are taken as made up."""
    if not _SECRET_FILE.fullmatch(path.name) or _TEST_FOLDER.search(name):
        return False
    if path.is_dir() and not path.name.startswith("."):  # it may well be source
        return name == "secrets" and not (path / "__init__.py").exists()
    return True


def _secrets_in(path: Path, name: str) -> list[bytes]:
    """Return the passwords and keys that a file of configuration or of secrets sets."""
    is_config = _CONFIG_FILE.search(path.name) and not _TEST_FOLDER.search(name)
    if not (is_config or _SECRET_FILE.fullmatch(path.name)):
        return []
    with path.open("rb") as file:
        content = file.read(_LONGEST_CONFIG)
    quote = rb"""['"]""" if path.suffix in (".py", ".js", ".ts") else rb"""['"]?"""
    named = _NAME + rb" *[=:] *" + quote + _VALUE
    return re.findall(named, content) + re.findall(_URL_PASSWORD, content)
