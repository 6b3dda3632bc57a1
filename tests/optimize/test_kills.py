"""A kill at any point, and then the same command."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from random import Random

import pytest

CALLS, AT_ONCE, CHECKS = 24, 2, 2


@pytest.mark.slow
@pytest.mark.parametrize("progress", [1, 7, 16])
def test_a_killed_search_resumes_to_the_same_result(progress, server, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "x.txt").write_text("0\n")
    log, numbers = tmp_path / "log", iter(Random(0).sample(range(1, 1000), 100))
    server.reply = lambda *_: str(next(numbers))
    command = [
        *(sys.executable, "-m", "tot", "solve", "optimize", "A large number.", "--start", "x.txt"),
        *("--run", f"cat x.txt >> {log}; cat x.txt", "--no-sandbox", "--json", "-q"),
        *("--max-calls", str(CALLS), "--concurrency", str(AT_ONCE), "--workers", str(AT_ONCE)),
        *("--out", tmp_path / "out"),
    ]
    options = {"cwd": project, "env": os.environ | {"OPENAI_BASE_URL": server.url}}
    log.touch()
    with subprocess.Popen(command, **options) as victim:
        while len(log.read_text().split()) < progress and victim.poll() is None:
            time.sleep(0.002)
        victim.kill()
    resumed = json.loads(subprocess.check_output(command, **options))
    runs, requests = Counter(log.read_text().split()), len(server.requests)
    assert resumed["evaluations"] == len(runs) + CHECKS == CALLS + 1 + CHECKS
    # Only what was under way at the kill may be done twice.
    assert runs.total() - len(runs) <= AT_ONCE + CHECKS
    assert requests - CALLS <= AT_ONCE

    again = json.loads(subprocess.check_output(command, **options))
    assert (again["answer"], again["steps"]) == (resumed["answer"], resumed["steps"])
    assert Counter(log.read_text().split()) - runs == {"0": 1, resumed["answer"].strip(): 1}
    assert len(server.requests) == requests
