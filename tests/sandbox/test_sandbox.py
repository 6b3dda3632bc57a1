import socket

import anyio
import psutil
import pytest

from chameleon_adapter import Chameleon, standard_modules
from tests.chameleon.support import PROGRAM, QUERY, SOLUTION, scripted
from tot import ModelError, solve
from tot.sandbox import BubblewrapSandbox, DefaultSandbox, MontySandbox

FRACTIONS = "from fractions import Fraction\nans = Fraction(6, 8)"
ENDLESS = "while True:\n    ans = 1"


@pytest.fixture(params=[MontySandbox, pytest.param(BubblewrapSandbox, marks=pytest.mark.slow)])
def kind(request):
    return request.param


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("ans = sum(row[1] for row in table)", "3.5"),
        ("print('so')\nprint(7)", "7"),
        ("xs = [1, 2, 2]\nans = max(set(xs), key=xs.count)", "2"),
        ("d = {'a': 1, 'b': 3}\nans = max(d, key=d.get)", "b"),
        ("ans = ''.join(map(str.upper, ['a', 'é']))", "AÉ"),
        ("if __name__ == '__main__':\n    ans = 0", "0"),
        ("x = 1", None),
        ("ans = 1 +", None),
    ],
)
async def test_results(kind, code, result):
    outcome = await kind().run(code, {"table": [["a", 1], ["b", 2.5]]})
    assert outcome.result == result
    assert (outcome.error is None) == (result is not None)


@pytest.mark.parametrize(
    ("code", "seconds", "cause"),
    [
        (ENDLESS, 0.2, "stopped after 0.2 seconds"),
        ("ans = len('x' * 10**10)", 5, "stopped at 256 MB"),
        ("while True:\n    print('x' * 1000)", 0.5, "characters of output"),
        ("ans = 'x' * 10**6", 5, "characters of output"),
        ("ans = open(SECRET).read()", 5, "Error"),
    ],
)
async def test_a_bad_program_is_stopped_and_the_search_goes_on(
    kind, tmp_path, code, seconds, cause
):
    (secret := tmp_path / "secret.txt").write_text("4711")
    modules = standard_modules(sandbox=kind(seconds=seconds), repairs=0)
    model = scripted(program=code.replace("SECRET", repr(str(secret))), solution="Answer: 54")
    result = await solve(Chameleon(QUERY, modules=modules, plans=[PROGRAM, SOLUTION]), model=model)
    assert result.candidates == ["54"]
    assert any(cause in note and "program_executor" in note for note in result.notes)


async def test_no_environment_no_writing_and_no_network(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_SETTING", "4711")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for code in (
            "import os\nans = os.environ['MY_SETTING']",
            f"ans = open({str(tmp_path / 'out')!r}, 'w').write('x')",
            f"import socket\nans = socket.create_connection({listener.getsockname()})",
            "import os\nans = os.fork()",
        ):
            assert (await kind().run(code)).result is None
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_either_event_loop_runs_and_tests_programs(kind, backend):
    assert anyio.run(kind().run, "ans = 2", backend=backend).result == "2"
    [report] = anyio.run(kind().test, ["x = 1"], ["assert x", "assert not x"], backend=backend)
    assert report.passed == (True, False)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_cancelling_leaves_no_worker_running(kind, backend):
    anyio.run(_cancel_an_endless_program, kind, backend=backend)


async def _cancel_an_endless_program(kind):
    before = set(psutil.Process().children(recursive=True))
    async with anyio.create_task_group() as group:
        group.start_soon(kind(seconds=60).run, ENDLESS)
        while not (workers := set(psutil.Process().children(recursive=True)) - before):
            await anyio.sleep(0.01)
        await anyio.sleep(0.2)
        workers |= set(psutil.Process().children(recursive=True)) - before
        group.cancel_scope.cancel()
    with anyio.fail_after(20):
        while any(map(_is_alive, workers)):
            await anyio.sleep(0.01)


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
async def test_the_default_turns_to_cpython_for_what_monty_lacks(tmp_path):
    assert (await DefaultSandbox().run(FRACTIONS)).result == "3/4"
    (secret := tmp_path / "secret.txt").write_text("4711")
    outcome = await DefaultSandbox().run(f"{FRACTIONS}\nans = open({str(secret)!r}).read()")
    assert outcome.error.startswith("FileNotFoundError")


async def test_without_bubblewrap_nothing_runs_outside_a_sandbox(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: None)
    assert "fractions" in (await DefaultSandbox().run(FRACTIONS)).error
    with pytest.raises(ModelError, match="bubblewrap"):
        await BubblewrapSandbox().run("ans = 1")
