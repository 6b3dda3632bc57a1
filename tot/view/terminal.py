"""Following a search on standard error."""

import sys
import time
from collections.abc import Callable

import anyio
from rich.console import Console
from rich.live import Live
from rich.text import Text

from tot.result import Result
from tot.runner import Run
from tot.view.frame import ASCII, draw_frame, summarize
from tot.view.progress import Progress

_FRAME_SECONDS = 0.125
_LINE_SECONDS = 5.0
_LONGEST_SILENCE = 30.0
_NOTEBOOK_SECONDS, _NOTEBOOK_SIZE = 0.5, (100, 30)
# On a slow terminal or machine, frames come more seldom rather than take the search's time.
_MAX_SHARE_OF_TIME = 0.02


async def watch(run: Run) -> Result:
    """Show a search on standard error until it ends, and return its result.

    A terminal or a notebook gets a live tree, and a pipe or a file gets a plain line every few
    seconds. If the search fails or is cancelled, the display ends cleanly and `run.result` is the
    best so far. This consumes the run's events.

        async with stream(task) as run:
            result = await watch(run)
    """
    progress = Progress(run.nodes[0], run.budget)
    console = Console(stderr=True, force_jupyter=False, highlight=False)
    if Console().is_jupyter:
        await _show_in_notebook(run, progress)
    elif console.is_interactive and console.file.isatty():
        await _show_tree(run, progress, console)
    else:
        await _show_lines(run, progress, console)
    return run.result


async def _show_tree(run: Run, progress: Progress, console: Console) -> None:
    def frame(result: Result | None = None) -> Text:
        width, height = console.size
        # One line is left for the cursor, or each frame would push the last one up.
        text = Text("\n", no_wrap=True).join(draw_frame(progress, width, height - 1, result))
        if console.options.ascii_only:
            text.plain = text.plain.translate(ASCII).encode("ascii", "replace").decode()
        return text

    with Live(
        frame(),
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # results that go to a file must stay there
    ) as live:
        await _follow(run, progress, _FRAME_SECONDS, lambda: live.update(frame(), refresh=True))
    console.print(frame(run.result), end="\n\n")


async def _show_in_notebook(run: Run, progress: Progress) -> None:
    from IPython.display import display

    def frame(result: Result | None = None) -> Text:
        return Text("\n").join(draw_frame(progress, *_NOTEBOOK_SIZE, result))

    cell = display(frame(), display_id=True)  # type: ignore[no-untyped-call]
    await _follow(run, progress, _NOTEBOOK_SECONDS, lambda: cell.update(frame()))
    cell.update(frame(run.result))


async def _show_lines(run: Run, progress: Progress, console: Console) -> None:
    last_state, last_time = None, 0.0

    def show(result: Result | None = None) -> None:
        nonlocal last_state, last_time
        state = progress.nodes, progress.usage.calls, progress.in_flight, result
        if state != last_state or progress.seconds >= last_time + _LONGEST_SILENCE:
            last_state, last_time = state, progress.seconds
            line = summarize(progress, result).encode(console.encoding, "replace")
            print(line.decode(console.encoding), file=console.file, flush=True)

    await _follow(run, progress, _LINE_SECONDS, show)
    show(run.result)


async def _follow(run: Run, progress: Progress, period: float, show: Callable[[], None]) -> None:
    """Record events until the run ends, and call `show` once a period."""
    pause = period
    while True:
        with anyio.move_on_after(pause):
            async for event in run:
                progress.record(event)
            return
        started = time.perf_counter()
        show()
        pause = min(max(period, (time.perf_counter() - started) / _MAX_SHARE_OF_TIME), 4 * period)
