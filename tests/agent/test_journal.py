import json
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests.agent.players import call, one_call
from tests.agent.test_environment import Items, Outbox
from tests.fixtures.v1.agent import bills
from tot import ModelError, agent_task, solve


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(Path(bills.__file__).with_name("cache"), tmp_path / "cache")


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("name", bills.RUNS)
def test_a_released_run_resumes_with_no_action_and_no_request(name, offline, released):
    has_id = "run_id" in bills.RUNS[name]
    with nullcontext() if has_id else pytest.warns(match="no run_id"):
        result = bills.run(name, released, ran := [], offline)
    assert (result.answer, result.billed.calls, ran) == ("paid", 0, [] if has_id else ["balance"])
    _, failed, paid, unknown = (m["content"] for m in result.state.messages if m["role"] == "tool")
    assert (failed, paid) == ("Error: ValueError: nothing to pay", "paid 10")
    assert "unknown whether it took effect" in unknown


@pytest.mark.parametrize("version", [99, "2.0"])
@pytest.mark.parametrize("entry", ["0001.json", "0003.json"])
def test_a_newer_journal_stops_the_run_before_any_action(entry, version, released):
    for path in released.glob("actions/*/*.json"):
        if path.name == entry:
            path.write_text(json.dumps({"version": version, "actions": ["pay", "pay", "wire"]}))
        else:
            path.unlink()
    with pytest.raises(ModelError, match=f"format version {version}.*Upgrade"):
        bills.run("small", released, ran := [])
    assert ran == []


def test_a_released_run_with_a_system_goes_on_from_its_last_action(released):
    for path in released.glob("actions/*/000[23].json"):
        path.unlink()
    for expected in (["pay", "wire"], []):
        assert bills.run("plain", released, ran := []).answer == "paid"
        assert ran == expected


async def test_a_call_is_on_disk_before_its_tool_starts(tmp_path, monkeypatch):
    synced, fsync = {}, os.fsync

    def record(descriptor):
        status = os.fstat(descriptor)
        synced[status.st_ino] = status.st_size
        fsync(descriptor)

    def pay(amount: int):
        [entry] = tmp_path.glob("*/*.json")
        assert json.loads(entry.read_text())["call"]["arguments"] == {"amount": amount}
        assert synced[entry.stat().st_ino] == entry.stat().st_size
        assert {entry.parent.stat().st_ino, tmp_path.stat().st_ino} <= synced.keys()
        return "durable"

    monkeypatch.setattr(os, "fsync", record)
    task = agent_task("Pay.", [pay], journal=tmp_path, run_id="1")
    assert (await solve(task, model=one_call(call("pay", amount=10)))).answer == "durable"
    [entry] = tmp_path.glob("*/*.json")
    assert synced[entry.stat().st_ino] == entry.stat().st_size
    assert json.loads(entry.read_text())["version"] == 2


async def test_a_journal_of_version_2_resumes_with_its_environment(tmp_path):
    written = Path(__file__).parents[1] / "fixtures" / "v2" / "journal"
    journal = shutil.copytree(written, tmp_path / "journal")
    await (box := Outbox(Items)).run(journal, 4)
    assert box.sent == [["B"]]
