"""What only a real process shows: imports, signals, pipes and encodings."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tot import Result

TOT = [sys.executable, "-m", "tot"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def test_help_version_and_a_cached_run_never_import_openai(tot):
    Path("tasks.py").write_text("raise SystemExit('the folder’s own tasks.py was imported')")
    commands = ["--help", "--version", "solve game24 4 6"]
    assert tot(commands[-1]).status == 0
    script = (
        "import sys; from tot.cli import main\n"
        f"print([main(command.split()) for command in {commands}], 'openai' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], **PIPES)
    assert done.stdout.endswith("[0, 0, 0] False\n"), done.stderr


def test_help_loads_no_part_of_the_engine_and_dir_still_sees_it():
    script = (
        "import sys, tot; from tot.cli import main; main(['--help'])\n"
        "print('solve' in dir(tot), {'tot.engine', 'pydantic', 'rich'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], **PIPES)
    assert done.stdout.endswith("True set()\n"), done.stderr


@pytest.mark.slow
def test_any_public_name_can_be_the_first_that_is_imported():
    script = (
        "import sys, tot\n"
        "for name in tot.__all__:\n"
        "    for module in [each for each in sys.modules if each.partition('.')[0] == 'tot']:\n"
        "        del sys.modules[module]\n"
        "    getattr(__import__('tot'), name)"
    )
    done = subprocess.run([sys.executable, "-c", script], **PIPES)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("problem", ["4 9 10 13", "--file hands.txt"])
def test_ctrl_c_prints_the_best_so_far_and_the_same_command_resumes(tot, server, problem):
    Path("hands.txt").write_text("4 9 10 13\n4 6\n")
    stalled = threading.Event()

    def delay(prompt):
        label, _, numbers = prompt.splitlines()[-1].partition(": ")
        if label == "Numbers left" and len(numbers.split()) == 3:
            stalled.set()
            return 3600
        return 0

    server.delay = delay
    command = f"solve game24 {problem} --save run.json"
    # A shell's background job would pass on that it ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([*TOT, *command.split()], **PIPES)
    signal.signal(signal.SIGINT, before)
    try:
        assert stalled.wait(120)
        process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 130
    assert "(left: " in out
    assert "The same command resumes" in err
    assert "Traceback" not in err
    saved = Result.load(min(Path().glob("run*.json")))
    assert saved.stop_reason == "interrupted"

    server.delay = lambda prompt: 0
    resumed = tot(command, "--json").objects[0]
    assert resumed["stop_reason"] == "solved"
    received = sum(bool(call.completions) for call in saved.calls)
    assert resumed["usage"]["calls"] - resumed["billed"]["calls"] == received > 0


@pytest.mark.slow
def test_an_ascii_terminal_and_a_closed_pipe(tot, server, monkeypatch):
    server.reply = lambda prompt, choice: "sure\nAnswer: 四 ×"
    command = ["solve", "ask", "Où?", "--save", "run.json"]
    tot("", *command)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = subprocess.run([*TOT, *command], **PIPES)
    assert done.returncode == 0
    assert "Answer: \\u56db \\xd7" in done.stdout

    Path("run.json").unlink()
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*TOT, *command, "-q"], **{**PIPES, "stdout": writer})
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")
    assert Result.load("run.json").answer == "四 ×"


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with ulimit")
@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "more than 67,108,864 bytes"), ("[", "nested more than"), ("[],", "5,000,000 values")],
)
def test_oversized_input_is_refused_under_a_cap_on_memory(content, cause, tmp_path):
    file = Path("/dev/zero") if content is None else tmp_path / "hands.json"
    if content is not None:
        file.write_text("[" + content * 3_000_000)
    capped = ["sh", "-c", 'ulimit -v 600000 && exec "$@"', "sh"]
    done = subprocess.run([*capped, *TOT, "solve", "game24", "--file", file, "--dry-run"], **PIPES)
    assert done.returncode == 2
    assert cause in done.stderr
