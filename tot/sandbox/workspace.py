"""Running a command in a private copy of the user's folder."""

import marshal
import os
import re
import shlex
import socket
import stat
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.machinery import PathFinder
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from pydantic import SkipValidation, StrictBool

from tot.base.checks import check, checked
from tot.base.errors import InputError, ModelError
from tot.sandbox.base import Limit
from tot.sandbox.credentials import is_secret, masked, secrets_in
from tot.sandbox.folder import Item, contents, digest, entries, is_environment
from tot.sandbox.interpreter import describe, users_python
from tot.sandbox.process import PYTHON, KillSwitch, confined, in_worker, read_only, script

StrPath: TypeAlias = str | os.PathLike[str]

_KEPT_BYTES = 100_000
_MOST_OUTPUT_MEGABYTES = 16
_MOST_PROCESSES = 512
_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/sys/devices/system/cpu"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/fonts", "/etc/ssl/certs"),
    *("/etc/passwd", "/etc/group", "/etc/hosts", "/etc/nsswitch.conf", "/etc/mime.types"),
)
_HARMLESS_VARIABLE = re.compile(r"HOME|USER|LOGNAME|LANG|LC_\w+|TZ|LD_LIBRARY_PATH|\w+_NUM_THREADS")
_PROGRAM_IN_BIN = re.compile(r"([^\s'\"=;&|(]+)/bin/[\w.-]+")
_EMPTY_FOLDER = Path("/workspace")
_WAY_OUT = (
    "Install bubblewrap (Linux only: apt install bubblewrap; a container must allow it "
    "namespaces). Or, where the machine itself is disposable, run model-written code unconfined "
    "with sandbox=False (--no-sandbox on the command line)"
)


class CommandResult(NamedTuple):
    """How a command ended.

    Attributes:
        status: Its exit status; negative for a signal. Never 0 if it went over a limit.
        stdout: What it printed, up to the last 100,000 bytes.
        stderr: The same for its errors.
        limit: A sentence that names the limit that it went over, if any.
    """

    status: int
    stdout: str
    stderr: str
    limit: str | None = None


class Workspace:
    """Runs commands, each in a new private copy of a folder, inside bubblewrap.

    A command has no network, and none of your environment variables but the locale and search
    paths. It can read the copy, the system's programs, and your Python with its packages. It can
    write to the copy and to a /tmp of its own. The copy is at the folder's own path, so an
    editable install leads to it. Version control and tools' caches are not copied, and virtual
    environments are read-only. Files of secrets, such as `.env` and private keys, are not copied
    either, and passwords from the folder's configuration files are masked in the output.

    `python` is that of a virtual environment in the folder, else that of the active environment,
    else the one that runs tot. One command runs at a time on each core, and others wait their turn.
    A command is stopped at 16 MB of output or 512 processes.

    Args:
        folder: At most 20,000 files and 256 MB. None is an empty folder, with tot's own Python.
        seconds: The time that a command may take, by the clock.
        megabytes: The memory that all its processes and the files that they write may take.
        sandbox: If False, commands still run in a copy, but can do all that you can. Outside
            Linux, memory is then checked only when a command has ended.
        include: Files of secrets to copy all the same.

    Raises:
        InputError: The folder cannot be used, or bubblewrap does not work here.
    """

    @checked
    def __init__(
        self,
        folder: StrPath | None,
        *,
        seconds: SkipValidation[float] = 60,
        megabytes: SkipValidation[int] = 2048,
        sandbox: StrictBool = True,
        include: Sequence[StrPath] = (),
    ) -> None:
        check("seconds", seconds, Limit)  # not converted, as stored results are named by them
        check("megabytes", megabytes, Limit)
        if os.name != "posix":
            raise InputError("commands can be run only on Linux and macOS; on Windows, use WSL")
        self.folder = None if folder is None else _checked_folder(folder)
        self.seconds, self.megabytes, self.sandbox = seconds, megabytes, sandbox
        self._include = {self._root / name for name in include}
        python = sys.executable if self.folder is None else users_python(self.folder)
        self._python = describe(python, self.folder)
        if sandbox:
            self._require_bubblewrap()

    def __repr__(self) -> str:
        limits = f"seconds={self.seconds}, megabytes={self.megabytes}, sandbox={self.sandbox}"
        return f"Workspace({self.folder and str(self.folder)!r}, {limits})"

    async def run(
        self, command: str | Sequence[StrPath], files: Mapping[str, str] | None = None
    ) -> CommandResult:
        """Run a line of shell, or a program and its arguments. Its failure is no exception.

        `files` are written over the copy first: each one's text, by its path in the folder.
        """
        check("command", command, str | Sequence[StrPath])
        check("files", files, Mapping[Any, str | bytes] | None)
        words = ["-c", command] if isinstance(command, str) else ["-c", 'exec "$@"', "sh", *command]
        if not command or "\0" in "".join(map(str, words)):
            raise InputError(f"there is no command to run in {command!r:.60}")
        written = {self._inside(name): text for name, text in (files or {}).items()}
        return await in_worker(partial(self._run, ["/bin/sh", *map(str, words)], written))

    def digest(self, exclude: Iterable[StrPath] = ()) -> str:
        """Hash the files that are copied, but for the files and folders in `exclude`.

        A relative path starts at the folder. Installed packages count by name and version.
        """
        names = [exclude] if isinstance(exclude, str | os.PathLike) else exclude
        left_out = {_located(self._root / name) for name in names}
        packages = (each for path in self._python.search_path for each in path.glob("*.dist-info"))
        found = entries(self.folder, left_out) if self.folder else []
        return digest(self._root, found, sorted(each.name for each in packages))

    def can_import(self, module: str) -> bool:
        """Tell whether its Python finds a top-level module, installed or in the folder."""
        places = [str(path) for path in (self._root, *self._python.search_path)]
        return module in sys.stdlib_module_names or bool(PathFinder.find_spec(module, places))

    @property
    def _root(self) -> Path:
        return self.folder or _EMPTY_FOLDER

    def _inside(self, name: StrPath) -> Path:
        path = _located(self._root / name)
        if self._root not in path.parents or (self.folder and path.is_dir()):
            raise InputError(f"{name} is not the path of a file in {self._root}")
        return path

    def _require_bubblewrap(self) -> None:
        try:
            command = confined(["/bin/sh", "-c", ":"], self._mounts([], []))
            trial = subprocess.run(command, capture_output=True, text=True, env={})
        except (ModelError, OSError) as error:
            raise InputError(f"there is no sandbox: {error}. {_WAY_OUT}") from None
        if trial.returncode:
            raise InputError(f"bubblewrap does not work here: {trial.stderr.strip()}. {_WAY_OUT}")

    def _mounts(self, command: Sequence[str], found: Sequence[Item]) -> list[str]:
        needs = [*self._python.needs, Path(PYTHON), *Path(sys.base_prefix).glob("lib*")]
        for prefix in _PROGRAM_IN_BIN.findall(" ".join(command)):  # it may name another Python
            if is_environment(path := self._root / os.path.expanduser(prefix)):  # noqa: PTH111
                with suppress(InputError):
                    needs += describe(str(path / "bin/python"), self.folder).needs
        private = (Path.home().resolve(), Path("/tmp"))  # even if they are on `sys.path`
        safe = (n for n in needs if not any(p.is_relative_to(n.resolve()) for p in private))
        return [
            *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
            *read_only([*_SYSTEM, *safe], but=self._root),
            *("--tmpfs", str(self._root)),
            *read_only(entry.path for entry in found if entry.installed),
        ]

    def _run(self, command: list[str], files: dict[Path, str], switch: KillSwitch) -> CommandResult:
        found, hidden, secrets = [], set(), set()
        for entry in entries(self.folder) if self.folder else []:
            name = entry.path.relative_to(self._root).as_posix()
            is_hidden = is_secret(entry.path, name) and entry.path not in self._include
            if entry.path.parent in hidden or (is_hidden and not entry.installed):
                hidden.add(entry.path)
                continue
            found.append(entry)
            if stat.S_ISREG(entry.status.st_mode) and os.access(entry.path, os.R_OK):
                secrets.update(secrets_in(entry.path, name))
        supervisor = [PYTHON, "-I", "-S", "-c", script("supervisor.py")]
        if self.sandbox:
            scratch, copy = Path("/tmp/.tot"), self._root
            supervisor = confined(supervisor, self._mounts(command, found))
        else:
            scratch = Path(tempfile.gettempdir()).resolve() / f"tot-{uuid.uuid4().hex}"
            copy = scratch / "copy" / self._root.name
            root = re.compile(rf"(?<![\w.-]){re.escape(str(self._root))}(?![\w.-])")
            command = [root.sub(lambda _: str(copy), word) for word in command]
        environment = self._environment(scratch, copy)
        job = {
            "command": command,
            "environment": environment,
            "folder": str(copy),
            "scratch": str(scratch),
            "in_memory": list({"/dev", "/tmp", str(copy)}) if self.sandbox else [],
            "seconds": float(self.seconds),
            "bytes": int(self.megabytes * 2**20),
            "output": _MOST_OUTPUT_MEGABYTES * 2**20,
            "processes": _MOST_PROCESSES,
            "keep": _KEPT_BYTES,
        }
        messages = self._copy(found, files, scratch, copy)
        status, *streams, limit = _supervise(supervisor, environment, job, messages, switch)
        texts = (masked(each, secrets).decode(errors="replace") for each in streams)
        stdout, stderr = (each.replace(str(copy), str(self._root)) for each in texts)
        return CommandResult(status, stdout, stderr, self._in_words(limit))

    def _environment(self, scratch: Path, copy: Path) -> dict[str, str]:
        programs = [scratch / "bin", self._python.executable.parent, os.environ.get("PATH", "/bin")]
        modules = [os.environ.get("PYTHONPATH", "")]
        if copy != self._root:  # an editable install would lead to the original
            paths = (path.resolve() for path in self._python.search_path)
            own = (p for p in paths if p.is_relative_to(self._root) and "-packages" not in p.name)
            modules[:0] = [str(copy / path.relative_to(self._root)) for path in own]
        return {
            **{name: v for name, v in os.environ.items() if _HARMLESS_VARIABLE.fullmatch(name)},
            "PATH": os.pathsep.join(map(str, programs)),
            "PYTHONPATH": os.pathsep.join(filter(None, modules)),
            "PYTHONHASHSEED": "0",  # sets keep their order from run to run
            "XDG_CACHE_HOME": str(scratch / "cache"),
            "XDG_CONFIG_HOME": str(scratch / "config"),
        }

    def _copy(
        self, found: Sequence[Item], files: Mapping[Path, str], scratch: Path, copy: Path
    ) -> Iterator[tuple[str, int, float, bytes]]:
        """Yield the path, mode, time and content of everything that the supervisor is to write."""
        now = time.time()
        yield str(copy), stat.S_IFDIR, now, b""
        launcher = os.fsencode(f'#!/bin/sh\nexec {shlex.quote(str(self._python.executable))} "$@"')
        for name in ("python", "python3"):
            yield str(scratch / "bin" / name), stat.S_IFREG | 0o755, now, launcher
        modes = {entry.path: stat.S_IMODE(entry.status.st_mode) for entry in found}
        for entry in found:
            target, status = str(copy / entry.path.relative_to(self._root)), entry.status
            if entry.installed:
                if any(entry.path in path.parents for path in files):
                    raise InputError(f"the installed packages in {entry.path} cannot be changed")
                if not self.sandbox:
                    yield target, stat.S_IFLNK, now, bytes(entry.path)
            elif entry.path not in files:
                yield from ((target, status.st_mode, status.st_mtime, c) for c in contents(entry))
        for path, text in files.items():
            target, mode = str(copy / path.relative_to(self._root)), modes.get(path, 0o644)
            yield target, stat.S_IFREG | mode, now, text.encode(errors="replace")

    def _in_words(self, limit: str | None) -> str | None:
        most = {
            "time": f"{self.seconds:g} seconds",
            "memory": f"{self.megabytes:,} MB of memory",
            "output": f"{_MOST_OUTPUT_MEGABYTES} MB of output",
            "processes": f"{_MOST_PROCESSES} processes",
        }
        return limit and f"The command went over its limit of {most[limit]}."


def _supervise(
    supervisor: list[str],
    environment: Mapping[str, str],
    job: object,
    files: Iterable[object],
    switch: KillSwitch,
) -> tuple[int, bytes, bytes, str | None]:
    """Send the supervisor its job, and return its reply. Hanging up makes it end everything."""
    ours, theirs = socket.socketpair()  # unlike a pipe, it can be shut from another thread
    pipe = subprocess.PIPE
    with theirs:
        process = subprocess.Popen(
            supervisor,
            stdin=theirs.fileno(),
            stdout=pipe,
            stderr=pipe,
            env=environment,
            process_group=0,
        )
    with process, ours, switch.killed_by(partial(ours.shutdown, socket.SHUT_RDWR)):
        with suppress(ConnectionError):  # it has ended, and says why
            for message in chain([job], files, [None]):
                ours.sendall(marshal.dumps(message))  # type: ignore[arg-type]
        reply, errors = process.communicate()
    if process.returncode or not reply:
        cause = errors.strip().rpartition(b"\n")[2] or b"it was killed"
        return process.returncode or 1, b"", b"The sandbox failed: " + cause, None
    return marshal.loads(reply)  # type: ignore[no-any-return]


def _located(path: Path) -> Path:
    """Follow the links on the way to a path, but not the path itself."""
    path = Path(os.path.normpath(path))
    return path.parent.resolve() / path.name


def _checked_folder(name: StrPath) -> Path:
    folder = Path(name).expanduser().resolve()
    if not (folder.is_dir() and os.access(folder, os.R_OK | os.X_OK)):
        raise InputError(f"{name} is not a folder that can be read")
    if Path.home().resolve().is_relative_to(folder):
        raise InputError(
            f"{folder} holds your home folder, which model-written code must not read; "
            "use a folder with only what the command needs"
        )
    entries(folder)
    return folder
