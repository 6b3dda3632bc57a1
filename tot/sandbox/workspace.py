"""Running a command in a private copy of the user's folder."""

import copy
import hashlib
import marshal
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path
from subprocess import PIPE
from typing import Any, NamedTuple, TypeAlias

from pydantic import SkipValidation, StrictBool

from tot.base.checks import check, checked
from tot.base.errors import InputError, ModelError
from tot.base.threads import on_abandon
from tot.sandbox.base import PYTHON, Limit, confined, in_worker, read_only, script
from tot.sandbox.folder import SCRATCH, Snapshot, is_environment, list_folder, take_snapshot
from tot.sandbox.interpreter import Interpreter, describe, users_python

StrPath: TypeAlias = str | os.PathLike[str]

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
    "namespaces, and so must an AppArmor profile on Ubuntu 24.04 and later). Or, where the machine "
    "itself is disposable, run model-written code unconfined with sandbox=False (--no-sandbox on "
    "the command line)"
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
        include: Paths in the folder to show all the same: files of secrets, and links that lead
            out of it, whose targets are then read-only.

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
        self._include = frozenset(self._root / os.path.normpath(name) for name in include)
        if missing := [path for path in self._include if not path.exists()]:
            raise InputError(f"include names {min(missing)}, which does not exist")
        self._frozen: Snapshot | None = None
        if self.folder:
            list_folder(self.folder)  # which refuses one that is too large
        self._python = self._describe(users_python(self.folder) if self.folder else sys.executable)
        if sandbox and (failure := _try_mounts(self._mounts([]))):
            raise InputError(f"there is no sandbox: {failure}. {_WAY_OUT}")

    def __repr__(self) -> str:
        limits = f"seconds={self.seconds}, megabytes={self.megabytes}, sandbox={self.sandbox}"
        return f"Workspace({self.folder and str(self.folder)!r}, {limits})"

    async def run(
        self, command: str | Sequence[StrPath], files: Mapping[str, str | bytes] | None = None
    ) -> CommandResult:
        """Run a line of shell, or a program and its arguments. Its failure is no exception.

        `files` are written over the copy first: text or bytes, by their paths in the folder.
        """
        check("command", command, str | Sequence[StrPath])
        check("files", files, Mapping[Any, str | bytes] | None)
        words = ["-c", command] if isinstance(command, str) else ["-c", 'exec "$@"', "sh", *command]
        if not command or "\0" in "".join(map(str, words)):
            raise InputError(f"there is no command to run in {command!r:.60}")
        written = {}
        for name, content in (files or {}).items():
            data = content.encode(errors="replace") if isinstance(content, str) else content
            written[self._inside(name)] = data
        return await in_worker(self._run, ["/bin/sh", *map(str, words)], written)

    def snapshot(self) -> "Workspace":
        """Return a workspace that sees the folder as it is now, whatever is saved there later."""
        frozen = copy.copy(self)
        frozen._frozen = self._snapshot()
        return frozen

    def digest(self, exclude: Iterable[StrPath] = ()) -> str:
        """Hash the files that are copied, but for the files and folders in `exclude`.

        A relative path starts at the folder. Installed packages count by name and version.
        """
        names = [exclude] if isinstance(exclude, str | os.PathLike) else exclude
        packages = (each for path in self._python.search_path for each in path.glob("*.dist-info"))
        whole = hashlib.sha256(os.fsencode("/".join(sorted(each.name for each in packages))))
        excluded = tuple(f"{_located(self._root / name)}/" for name in names)
        snapshot = self._snapshot()
        for name in snapshot.files:
            if not f"{self._root}/{name}/".startswith(excluded):
                path = snapshot.path / name
                content = bytes(path.readlink()) if path.is_symlink() else path.read_bytes()
                whole.update(os.fsencode(name) + b"\0" + hashlib.sha256(content).digest())
        return whole.hexdigest()

    def read(self, pattern: str) -> dict[str, bytes]:
        """Return the copied files that match a glob, by path, with their secrets masked."""
        snapshot = self._snapshot()
        return {
            path.relative_to(snapshot.path).as_posix(): snapshot.masked(path.read_bytes())
            for path in sorted(snapshot.path.glob(pattern))
            if path.resolve() == path and path.is_file()  # links are passed over
        }

    @property
    def left_out(self) -> list[str]:
        """A sentence on each secret or link of the folder that a command cannot read."""
        return self._snapshot().left_out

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

    def _snapshot(self) -> Snapshot:
        items = list_folder(self.folder) if self.folder and not self._frozen else ()
        return self._frozen or take_snapshot(self._root, items, self._include)

    def _describe(self, python: str) -> Interpreter:
        return describe(python, self.folder or Path("/"), os.environ.get("PYTHONPATH", ""))

    def _mounts(self, command: Sequence[str]) -> list[str]:
        needs = [*self._python.needs, Path(PYTHON), *Path(sys.base_prefix).glob("lib*")]
        needs += self._include
        for prefix in _PROGRAM_IN_BIN.findall(" ".join(command)):  # it may name another Python
            if is_environment(path := self._root / os.path.expanduser(prefix)):  # noqa: PTH111
                with suppress(InputError):
                    needs += self._describe(str(path / "bin/python")).needs
        private = (Path.home().resolve(), Path("/tmp"))  # even if they are on `sys.path`
        safe = (n for n in needs if not any(p.is_relative_to(n.resolve()) for p in private))
        return [
            *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
            *read_only([*_SYSTEM, *safe], but=self._root),
        ]

    def _run(self, command: list[str], files: dict[Path, bytes]) -> CommandResult:
        snapshot, root = self._snapshot(), str(self._root)
        if any(each in path.parents for path in files for each in snapshot.installed):
            raise InputError("the installed packages in the folder cannot be changed")
        supervisor = [PYTHON, "-I", "-S", "-c", script("supervisor.py")]
        source: str | None = str(snapshot.path)
        if self.sandbox:
            scratch, folder, mounts = Path("/tmp/.tot"), self._root, self._mounts(command)
            overlay = ["--overlay-src", str(source), "--tmp-overlay", root]
            if snapshot.is_large and not _try_mounts(mounts + overlay):
                mounts, source = mounts + overlay, None
            else:
                mounts += ["--ro-bind", str(source), source := "/tmp/.source", "--tmpfs", root]
            supervisor = confined(supervisor, mounts + read_only(snapshot.installed))
        else:
            scratch = Path(tempfile.gettempdir()).resolve() / f"{SCRATCH}{uuid.uuid4().hex}"
            folder = scratch / "copy" / self._root.name
            path = re.compile(rf"(?<![\w.-]){re.escape(root)}(?![\w.-])")
            command = [path.sub(lambda _: str(folder), word) for word in command]

        def moved(path: Path) -> str:
            return str(folder / path.relative_to(self._root))

        launcher = os.fsencode(f'#!/bin/sh\nexec {shlex.quote(str(self._python.executable))} "$@"')
        environment = self._environment(scratch, folder)
        job = {
            "command": command,
            "environment": environment,
            "source": source,
            "folder": str(folder),
            "scratch": str(scratch),
            "links": {} if self.sandbox else {moved(p): str(p) for p in snapshot.installed},
            "files": {moved(path): content for path, content in files.items()}
            | {str(scratch / "bin" / name): launcher for name in ("python", "python3")},
            "in_memory": list({"/dev", "/tmp", root}) if self.sandbox else [],
            "seconds": float(self.seconds),
            "bytes": int(self.megabytes * 2**20),
        }
        status, *streams, limit = _supervise(supervisor, environment, job)
        stdout, stderr = (
            snapshot.masked(each).decode(errors="replace").replace(str(folder), root)
            for each in streams
        )
        if status:
            stderr += "".join(f"\n{sentence}" for sentence in snapshot.left_out)
        limit = limit and f"The command went over its limit of {limit}."
        return CommandResult(status, stdout, stderr, limit)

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


def _try_mounts(mounts: Sequence[str]) -> str | None:
    """Return why bubblewrap cannot run a command with these mounts, if it cannot."""
    try:
        command = confined(["/bin/sh", "-c", ":"], mounts)
        trial = subprocess.run(command, capture_output=True, text=True, env={})
    except (ModelError, OSError) as error:
        return str(error)
    return f"bubblewrap does not work here: {trial.stderr.strip()}" if trial.returncode else None


def _supervise(
    command: list[str], env: Mapping[str, str], job: dict[str, Any]
) -> tuple[int, bytes, bytes, str | None]:
    """Send the supervisor its job, and return its reply. Hanging up makes it end everything."""
    ours, theirs = socket.socketpair()  # unlike a pipe, it can be shut from another thread
    with theirs:
        process = subprocess.Popen(
            command, stdin=theirs.fileno(), stdout=PIPE, stderr=PIPE, env=env, process_group=0
        )
    with process, ours, on_abandon(partial(ours.shutdown, socket.SHUT_RDWR)):
        with suppress(ConnectionError):  # it has ended, and says why
            ours.sendall(marshal.dumps(job))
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
    return folder
