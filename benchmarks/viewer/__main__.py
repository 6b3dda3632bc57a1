"""Measure the views on simulated runs of two sizes: `python -m benchmarks.viewer`.

Exits with 1 if the larger page takes over three times as long to open.
"""

import io
import json
import sys
import time
from contextlib import redirect_stderr
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import anyio
from playwright.sync_api import Browser

from benchmarks.viewer.browser import chromium
from benchmarks.viewer.large import large_search
from tot import Result, solve, stream
from tot.view import watch
from tot.view.frame import draw_frame
from tot.view.progress import Progress

SIZES = (1_000, 10_000)
REPEATS = 5
MAX_OPEN_RATIO = 3

# The page's own clock, from the start of navigation until the tree and the panel are painted.
_TIME_OPENING = """
window.opened = new Promise((done) => {
  const look = () => document.querySelector(".card") && document.querySelector("#panel section")
    ? setTimeout(() => done(performance.now())) : requestAnimationFrame(look);
  look();
});
"""

_TIME_ACTIONS = """async () => {
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const $ = (selector) => document.querySelector(selector);
  const enter = (id, value) => Object.assign($(id), { value }).dispatchEvent(new Event("input"));
  const times = {};
  const time = async (name, act, isDone = () => true) => {
    await painted();
    const start = performance.now();
    act();
    do await painted(); while (!isDone());
    times[name] = performance.now() - start;
  };
  await time("click_ms", () => $(".card.path:not(#item-0)").click(), () => $("#panel .box"));
  await time("unfold_all_ms", () => $("#fold").click());
  await time("pan_ms", () => $("#stage").dispatchEvent(new WheelEvent("wheel", { deltaY: 900 })));
  await time("fit_all_ms", () => $("#fit").click());
  await time("slide_ms", () => enter("#slider", Math.floor($("#slider").max * 0.9)));
  await time("first_search_ms", () => enter("#search", "square 12"), () => $("#panel mark"));
  return times;
}"""


class _Terminal(io.StringIO):
    def isatty(self) -> bool:
        return True


async def _search(nodes: int, *, watched: bool) -> tuple[Result, float]:
    """Run a search, and return it with the processor's seconds."""
    task, options = large_search(nodes)
    started = time.process_time()
    if watched:
        with redirect_stderr(_Terminal()):
            async with stream(task, **options) as run:
                result = await watch(run)
    else:
        result = await solve(task, **options)
    return result, time.process_time() - started


async def _measure_terminal(nodes: int) -> tuple[Result, dict[str, float]]:
    plain, watched, frames = [], [], []
    for _ in range(REPEATS):
        watched.append((await _search(nodes, watched=True))[1])
        result, seconds = await _search(nodes, watched=False)
        plain.append(seconds)
    progress = Progress(result.nodes[0], result.budget)
    for event in result.events:
        progress.record(event)
    for _ in range(50):
        started = time.process_time()
        draw_frame(progress, 100, 40, None)
        frames.append(time.process_time() - started)
    return result, {
        "live_frame_ms": median(frames) * 1000,
        "watched_over_plain": median(watched) / median(plain),
    }


def _measure_page(browser: Browser, path: Path) -> dict[str, float]:
    with browser.new_page(viewport={"width": 1440, "height": 860}) as page:
        page.add_init_script(_TIME_OPENING)
        page.goto(path.as_uri())
        return {"open_ms": page.evaluate("window.opened"), **page.evaluate(_TIME_ACTIONS)}


def main() -> int:
    """Print the figures for each size as JSON."""
    figures = {}
    with TemporaryDirectory() as folder:
        paths = {size: Path(folder, f"{size}.html") for size in SIZES}
        for size, path in paths.items():
            result, figures[size] = anyio.run(_measure_terminal, size)
            result.save(path)
            figures[size] |= {"nodes": len(result.nodes), "page_mb": path.stat().st_size / 1e6}
        with chromium() as browser:
            # The sizes take turns, so that a busy moment of the machine falls on both.
            turns = [
                {size: _measure_page(browser, path) for size, path in paths.items()}
                for _ in range(REPEATS)
            ]
    for size, row in figures.items():
        row |= {name: median(turn[size][name] for turn in turns) for name in turns[0][size]}
    small, large = (figures[size]["open_ms"] for size in SIZES)
    rounded = {
        str(size): {name: round(value, 2) for name, value in row.items()}
        for size, row in figures.items()
    }
    print(json.dumps({**rounded, "open_ratio": round(large / small, 2)}, indent=2))
    return int(large / small > MAX_OPEN_RATIO)


if __name__ == "__main__":
    sys.exit(main())
