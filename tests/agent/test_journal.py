import json
import os
import shutil
import stat
from pathlib import Path

import pytest

from tests.agent.players import call, one_call, scripted
from tests.agent.test_environment import Items, Outbox
from tests.fixtures.v1.agent import bills
from tot import ModelError, agent_task, solve


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(Path(bills.__file__).with_name("cache"), tmp_path / "cache")


# A run that had no id is resumed under its folder's name.
UNNAMED = {
    "native": "3711a9e4b992363d5fbafc042db21961",
    "instructed": "870bf9d9f6b5862a297b7af8db089953",
}


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("name", bills.RUNS)
def test_a_released_run_resumes_with_no_action_and_no_request(name, offline, released):
    named = {"run_id": UNNAMED[name]} if name in UNNAMED else {}
    if named and offline:  # its reads were never stored, so one run must make them
        bills.run(name, released, [], **named)
    result = bills.run(name, released, ran := [], offline, **named)
    assert (result.answer, result.billed.calls) == ("paid", 0)
    assert ran == (["balance"] if named and not offline else [])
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
    for expected in (["balance", "pay", "wire"], []):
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
    assert json.loads(entry.read_text())["version"] == 3


async def test_only_its_owner_can_read_a_journal(tmp_path):
    def pay(amount: int):
        return "paid"

    await solve(agent_task("Pay.", [pay], run_id="1"), model=one_call(call("pay", amount=10)))
    paths = [tmp_path / "actions", *(tmp_path / "actions").rglob("*")]
    assert sorted(stat.S_IMODE(each.stat().st_mode) for each in paths) == [0o600] * 2 + [0o700] * 2


def test_a_released_run_that_has_resumed_no_longer_needs_its_cache(released, tmp_path):
    bills.run("plain", released, [])
    assert bills.run("plain", tmp_path / "new", ran := [], system="Other.").answer == "paid"
    assert ran == ["balance"]


@pytest.mark.parametrize("version", ["v2", "v3"])
async def test_a_stored_journal_resumes_with_its_environment(version, tmp_path):
    written = Path(__file__).parents[1] / "fixtures" / version / "journal"
    journal = shutil.copytree(written, tmp_path / "journal")
    await (box := Outbox(Items)).run(journal, 4)
    assert box.sent == [["B"]]


async def test_a_journal_stays_put_when_a_tool_changes_the_working_directory(tmp_path, monkeypatch):
    def enter():
        Path("inner").mkdir()
        os.chdir("inner")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOT_JOURNAL_DIR", "kept")
    model = scripted(lambda seen: [call("enter") if len(seen) < 2 else "Answer: in"])
    await solve(agent_task("Enter.", [enter], run_id="1"), model=model)
    assert len(list(tmp_path.glob("kept/*/*.json"))) == 2
