"""What the command says of an optimiser's measurements."""

import itertools
import sys
from pathlib import Path

SOURCE = """
from tot import optimize_task

def metric(text, example):
    return float(example % 10 < int(text)) + example / 1000

task = optimize_task("A larger digit", metric, "2", examples=list(range(200)))
"""


def test_the_gain_its_interval_the_examples_and_the_failures(tot, server, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("digits.py").write_text(SOURCE)
    texts = itertools.cycle(["9", "many", "1"])
    server.reply = lambda *_: f"```\n{next(texts)}\n```"
    command = "solve digits.py:task --max-calls 3 -q"
    [found] = tot(command, "--json").objects
    gain = found["gain"]
    assert (found["answer"].strip(), found["failed_candidates"]) == ("9", 1)
    assert 0 < gain["low"] < gain["value"] < gain["high"]
    assert abs(found["value"] - found["start_value"] - gain["value"]) < 1e-9
    out = tot(command).out
    assert f"Gain: {gain['value']:+.3g} (95%: {gain['low']:+.3g} to {gain['high']:+.3g})" in out
    assert "Candidates: 3, of which 1 failed." in out
    assert "\nExamples: " in out and " examples)\n" in out
