import io
import re
import threading

import anyio
import pytest
from rich.cells import cell_len

from tests.export import jobs, runs
from tests.players import perfect_game24, tree_of
from tot import Budget, FunctionModel, ModelError, Node, Price, Task, Thought, events, solve, stream
from tot.base.progress import Bar
from tot.view import terminal, watch
from tot.view.frame import draw_frame, summarize
from tot.view.progress import Progress
from tot_tasks import Game24

OUR_ESCAPES = re.compile(r"\x1b\[(?:[\d;]*m|\?25[hl]|2K|1A)")
COLOUR = re.compile(r"\x1b\[(?:\d+;)*3\dm")


@pytest.fixture
def screen(monkeypatch):
    """Returns a function that puts a terminal, or a pipe, in place of standard error."""
    for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "90")
    monkeypatch.setenv("LINES", "30")
    monkeypatch.setattr(terminal, "_FRAME_SECONDS", 0.001)
    monkeypatch.setattr(terminal, "_LINE_SECONDS", 0.001)

    def attach(tty=True, encoding="utf-8"):
        file = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
        file.isatty = lambda: tty
        monkeypatch.setattr("sys.stderr", file)
        return lambda: file.buffer.getvalue().decode(encoding)

    return attach


def player(**options):
    async def reply(request):
        await anyio.sleep(0.02)
        return perfect_game24(request.prompt)

    return FunctionModel(reply, price=Price(30, 60), **options)


async def slow(request):
    await anyio.sleep(0.05)
    return "ok"


async def watched(task=None, **options):
    options = {"model": player(), "strategy": "bfs", **options}
    async with stream(task or Game24("4 9 10 13"), **options) as run:
        return await watch(run)


def progress_of(result, steps=None):
    progress = Progress(result.nodes[0], result.budget)
    for event in result.events[:steps]:
        progress.record(event)
    return progress


async def test_a_terminal_gets_the_tree_and_the_spend(screen):
    shown = screen()
    result = await watched(budget=Budget(calls=100))
    text = OUR_ESCAPES.sub("", shown())
    assert "in flight" in text
    last_frame = text[text.rindex("✓ Make 24 from 4 9 10 13") :]
    assert all(step.text in last_frame for step in result.path)
    assert f"{result.usage.calls} of 100 calls" in last_frame
    assert COLOUR.search(shown())
    unwatched = await solve(Game24("4 9 10 13"), model=player(), strategy="bfs")
    assert tree_of(result) == tree_of(unwatched)


async def test_cache_hits_are_counted_and_not_billed(screen, tmp_path):
    await solve(Game24("4 9 10 13"), model=player(cache_dir=tmp_path), strategy="bfs")
    shown = screen()
    result = await watched(model=player(cache_dir=tmp_path))
    assert f"{sum(call.cached for call in result.calls)} cached" in shown()
    assert "billed" in shown()


async def test_no_color(screen, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    shown = screen()
    await watched()
    assert "solved" in shown()
    assert not COLOUR.search(shown())


@pytest.mark.parametrize(
    ("tty", "variables"), [(False, {}), (False, {"FORCE_COLOR": "1"}), (True, {"TERM": "dumb"})]
)
async def test_pipes_and_dumb_terminals_get_plain_lines(screen, monkeypatch, tty, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    shown = screen(tty)
    await watched()
    *earlier, last = shown().splitlines()
    assert all(re.match(r"\[\d+:\d\d\] \d+ nodes?, ", line) for line in [*earlier, last])
    assert any("best at depth" in line for line in earlier)
    assert last.endswith("solved")
    assert "\x1b" not in shown()


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
@pytest.mark.parametrize("tty", [True, False])
async def test_a_narrow_encoding_does_not_end_the_search(screen, encoding, tty):
    shown = screen(tty, encoding)
    task, _ = runs.hostile_task("漢字")
    assert (await watched(task, model=FunctionModel(slow))).answer
    assert "??" in shown()
    assert "solved" in shown()


@pytest.mark.parametrize("tty", [True, False])
async def test_escapes_and_markup_stay_harmless(screen, tty):
    shown = screen(tty)
    task, _ = runs.hostile_task("\x1b]0;x\x07\x1b[2J\x9b1m[red]\u202e\ud83d")
    await watched(task, model=FunctionModel(slow))
    text = OUR_ESCAPES.sub("", shown())
    assert r"\x1b]0;x\x07\x1b[2J\x9b1m[red]\u202e\ud83d" in text
    assert not set(text) & set("\x1b\x07\x9b\u202e")


async def test_a_failure_comes_through_bare_and_the_cursor_returns(screen):
    def refuse(request):
        raise ModelError("bad key")

    shown = screen()
    with pytest.raises(ModelError, match="bad key"):
        await watched(model=FunctionModel(refuse))
    assert shown().rindex("\x1b[?25h") > shown().rindex("\x1b[?25l")


async def test_cancelling_leaves_the_best_so_far(screen):
    async def reply(request):
        if len(run.nodes) > 1:
            scope.cancel()
            await anyio.sleep_forever()
        return perfect_game24(request.prompt)

    shown = screen()
    async with stream(Game24("4 9 10 13"), model=FunctionModel(reply)) as run:
        with anyio.CancelScope() as scope:
            await watch(run)
    assert run.result.stop_reason == "interrupted"
    assert len(run.result.path) == 1
    assert shown().rindex("\x1b[?25h") > shown().rindex("\x1b[?25l")


async def test_the_library_prints_nothing_by_default(capfd):
    await solve(Game24("4 9 10 13"), model=player())
    assert capfd.readouterr() == ("", "")


def last_frame(result):
    return "\n".join(line.plain for line in draw_frame(progress_of(result), 90, 30, result))


def test_rows_show_answers_actions_and_changes(tmp_path):
    assert "[Counted for 18] $18" in last_frame(jobs.spellings())
    assert "escalated to dear, with 1 of 3 votes" in last_frame(jobs.escalated())
    assert "[Ran once · 2 of 3 votes] pay(" in last_frame(jobs.payment(tmp_path))
    assert re.search(r"\[Revision.*\] \+ total \+= eggs \* ", last_frame(jobs.improvement()))


def test_the_end_shows_the_gain_the_examples_and_the_failures():
    result = jobs.tuning()
    frame, line = last_frame(result), summarize(progress_of(result), result)
    for words in (f"best value {result.value:g}, from", "Gain: +", "(95%: ", "1 candidate failed"):
        assert words in frame
        assert words in line
    assert f"{result.best.evaluations} examples]" in frame


def test_the_end_shows_the_vote_and_what_was_combined():
    result = runs.combined()
    progress, frame = progress_of(result), last_frame(result)
    assert "won with 3 of 4 votes (75%)  all three: 3 · neither: 1" in frame
    assert "[combines 3] all three" in frame
    assert summarize(progress, result).endswith("won with 3 of 4 votes (75%); solved")


def shaped(depth, branches):
    async def generator(state, ctx):
        return [Thought(f"寬い thought {state}.{n} " * 9, state + 1) for n in range(branches)]

    return Task(root=0, depth=depth, generator=generator, title="A long title " * 30)


@pytest.mark.parametrize(("depth", "branches"), [(1, 3000), (1200, 1), (8, 8)])
async def test_any_tree_fits_any_window(depth, branches):
    result = await solve(shaped(depth, branches), model=FunctionModel(str))
    progress = progress_of(result)
    for width, height in [(200, 60), (80, 23), (40, 10), (20, 4), (5, 1)]:
        for ending in (None, result):
            lines = [line.plain for line in draw_frame(progress, width, height, ending)]
            assert 1 <= len(lines) <= height
            assert max(map(cell_len, lines)) <= width
    tall = "\n".join(line.plain for line in draw_frame(progress, 100, 30, result))
    assert result.best.thought.text[:16] in tall


def test_a_frame_reads_no_more_nodes_of_a_larger_tree():
    def reads(size):
        touched = set()

        class Spied(Node):
            def __getattribute__(self, name):
                touched.add(id(self))
                return super().__getattribute__(name)

        root = Spied(0, Thought("", 0))
        progress = Progress(root, Budget())
        progress.record(events.Expanded(root))
        for number in range(1, size):
            root.children.append(Spied(number, Thought("step", 0), root, 1))
            progress.record(events.Added(root.children[-1]))
        touched.clear()
        draw_frame(progress, 80, 24, None)
        return len(touched)

    assert reads(5000) == reads(500) < 150


def test_the_tally_agrees_with_the_tree():
    result = runs.game24()
    progress = progress_of(result)
    still_open = [node for node in result.nodes if not node.dropped and not node.expansions]
    assert set(progress.frontier) == set(still_open)
    assert progress.frontier[0] is result.best
    assert progress.nodes == len(result.nodes)
    assert progress.dropped == sum(node.dropped is not None for node in result.nodes)
    assert progress.merged == sum(len(node.merged) for node in result.nodes) > 0


async def test_solve_shows_progress_and_is_not_silent_while_a_call_waits(monkeypatch, capsys):
    monkeypatch.setattr("tot.view.terminal._LINE_SECONDS", 0.01)
    monkeypatch.setattr("tot.view.terminal._LONGEST_SILENCE", 0.02)

    async def slow(request):
        written = ""
        while written.count("1 in flight") < 3:
            await anyio.sleep(0.01)
            written += capsys.readouterr().err
        return "Answer: 4"

    with anyio.fail_after(30):
        result = await solve("2 + 2?", strategy="io", model=FunctionModel(slow), progress=True)
    assert result.answer == "4"
    assert "solved" in capsys.readouterr().err


def test_a_bar_in_a_file_is_not_silent_while_nothing_ends(monkeypatch, capsys):
    monkeypatch.setattr("tot.base.progress._SECONDS_A_LINE", 0.01)
    written = threading.Semaphore(0)
    with Bar("Trials", 2, lambda done: written.release() or f"{done} of 2"):
        assert all(written.acquire(timeout=30) for _ in range(3))
    assert capsys.readouterr().err.startswith("Trials [..........] 0 of 2\n" * 2)


@pytest.mark.slow
def test_a_notebook_shows_one_picture_that_is_updated():
    from jupyter_client.manager import run_kernel

    program = (
        "from tot import *\n"
        "model = FunctionModel(lambda request: 'Answer: 4')\n"
        "_ = await solve('2 + 2?', model=model, progress=True)\n"
        "_ = solve_sync('2 + 2?', model=model, progress=True)"
    )
    messages = []
    with run_kernel() as kernel:
        kernel.execute_interactive(program, output_hook=messages.append, timeout=120)
    shown = [each for each in messages if each["msg_type"].endswith(("display_data", "error"))]
    assert [each["msg_type"] for each in shown].count("display_data") == 2
    assert shown[-1]["msg_type"] == "update_display_data"
    assert "solved" in shown[-1]["content"]["data"]["text/html"]
