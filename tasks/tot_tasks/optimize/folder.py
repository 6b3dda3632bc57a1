"""What the commands that change a project's files share: their flags, and writing the result."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import PositiveFloat, PositiveInt, PrivateAttr, field_validator

from tot import Domain, InputError, Problem, check_destination, write_output
from tot.sandbox import Workspace
from tot_tasks.optimize.sources import Sources, name_in


class FolderDomain(Domain):
    """A domain that changes files, and runs each version in a copy of the user's folder."""

    start: tuple[Path, ...] = ()
    """A file of your project to change; repeatable."""
    context: tuple[Path, ...] = ()
    """A file, folder or glob of the project for the model to read; repeatable."""
    folder: Path = Path()
    """The project of --start, which is copied for each run; runs begin in it (default: here)."""
    out: Path | None = None
    """Where to write the new files and their diff (default: a new temporary folder)."""
    run_seconds: PositiveFloat = 60
    """The time that one run in that copy may take."""
    run_megabytes: PositiveInt = 2048
    """The memory that one run in that copy may take."""
    sandbox: bool = True
    """Run in bubblewrap. With --no-sandbox, model-written code can do all that you can."""
    include: tuple[Path, ...] = ()
    """A file of secrets such as .env, or a link out of the folder, that runs need; repeatable."""

    _written: Sequence[Path] = PrivateAttr(())
    _found: dict[str, Sources] = PrivateAttr(default_factory=dict)

    @field_validator("start", mode="before")
    @classmethod
    def _one_or_several(cls, start: object) -> object:
        return (start,) if isinstance(start, str | Path) else start or ()

    def model_post_init(self, context: Any) -> None:
        """Note what the command line itself writes, which is no part of the project."""
        self._written = (context or {}).get("written", ())

    def read(self, path: Path) -> Iterable[Problem | InputError]:
        """Read a file of problems. Each has a folder of its own in `out`."""
        problems = super().read(path)
        return [each if isinstance(each, InputError) else self._checked(each) for each in problems]

    def _workspace(self) -> Workspace:
        limits: dict[str, Any] = {"seconds": self.run_seconds, "megabytes": self.run_megabytes}
        workspace = Workspace(self.folder, sandbox=self.sandbox, include=self.include, **limits)
        return workspace.snapshot()

    def _digest(self, workspace: Workspace) -> str:
        """Hash all that decides a run."""
        written = [*self._written, *filter(None, [self.out]), Path("tot-bench")]
        return workspace.digest([path.expanduser().absolute() for path in written])

    def _read_sources(self, input: Any) -> Sources:
        """Keep the files as a search finds them, since the user may save them while it runs."""
        sources = self._found[json.dumps(input)] = Sources(self.folder, self.start)
        return sources

    def _checked(self, problem: Problem) -> Problem:
        """Refuse an `out` that could not take the problem's result."""
        if self.out and self.start:
            files, patch = self._destinations(self.out, problem)
            sources = {(self.folder.expanduser() / name).resolve(): name for name in files}
            for path in (*files.values(), patch):
                if name := sources.get(path.resolve()):
                    raise InputError(f"--out {self.out} would replace {name}; name another folder")
                check_destination(path)
        return problem

    def _destinations(self, out: Path, problem: Problem) -> tuple[dict[str, Path], Path]:
        out = out.expanduser() / quote(problem.id, safe=" #").replace(".", "%2E")
        files = {(name := name_in(self.folder, file)): out / name for file in self.start}
        if len(files) > 1:
            return files, out / "changes.diff"
        return {name: out / Path(name).name}, out / f"{Path(name).name}.diff"

    def _write(self, problem: Problem, text: str) -> dict[str, str]:
        """Write the new files and their diff into `out`, or into a new temporary folder."""
        sources = self._found.get(json.dumps(problem.input)) or self._read_sources(problem.input)
        out = self.out or Path(tempfile.mkdtemp(prefix="tot-"))
        files, patch = self._destinations(out, problem)
        for name, content in sources.encode(text).items():
            write_output(files[name], content)
        write_output(patch, diff := sources.diff(text))
        return {
            "diff": diff.decode(errors="replace"),
            "file" if len(files) == 1 else "files": "\n".join(map(str, files.values())),
            "diff_file": str(patch),
        }
