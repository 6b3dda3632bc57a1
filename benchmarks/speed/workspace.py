"""The time of one evaluation in a large project, as a multiple of that in a small one."""

import statistics
import tempfile
import time
from pathlib import Path

import anyio

from tot.sandbox import Workspace

_SIZES = (10, 19_000)
_RUNS = 7


def _make_project(folder: Path, files: int) -> Path:
    for number in range(files):
        path = folder / f"package{number // 100}" / f"module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {number}\n" * 80)
    return folder


async def _seconds(workspace: Workspace) -> float:
    started = time.perf_counter()
    ran = await workspace.run("python score.py", {"score.py": "print(1)"})
    assert ran.stdout == "1\n", ran
    return time.perf_counter() - started


async def _main() -> None:
    with tempfile.TemporaryDirectory() as top:
        live = [Workspace(_make_project(Path(top, str(size)), size)) for size in _SIZES]
        started = time.perf_counter()
        frozen = [workspace.snapshot() for workspace in live]
        print(f"Taking the snapshots, once: {time.perf_counter() - started:.2f} s")
        for name, pair in (("A snapshot", frozen), ("The live folder", live)):
            turns = [[await _seconds(workspace) for workspace in pair] for _ in range(_RUNS)]
            small, large = map(statistics.median, zip(*turns, strict=True))
            print(f"{name}: {small:.3f} s and {large:.3f} s, {large / small:.1f} times as long")


if __name__ == "__main__":
    anyio.run(_main)
