import asyncio
import multiprocessing
import os
import pickle
import random
import shutil
import sqlite3
import tempfile
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import anyio
import diskcache
import psutil
import pytest

from tests.models.helpers import ask, numbered, sql, texts
from tot import Call, FunctionModel, InputError, ModelError, OpenAIModel, Request, Usage
from tot.models import database
from tot.models.cache import clear_cache, describe_cache

PROMPTS = numbered(40)
FIXTURE = Path(__file__).parents[1] / "fixtures" / "v1" / "cache"


def reply_to(prompt):
    return f"about {prompt}. " * (400 if prompt.endswith("7") else 10)  # some span several pages


REPLIES = [reply_to(prompt) for prompt in PROMPTS]


def model_on(folder, **options):
    return FunctionModel(lambda request: reply_to(request.prompt), cache_dir=folder, **options)


@pytest.fixture
async def folder():
    """A full cache, in a place that a user other than root can reach."""
    with tempfile.TemporaryDirectory() as name:
        await ask(model_on(name), *PROMPTS)
        yield Path(name)


async def test_a_rerun_sends_nothing_and_a_miss_offline_is_clear(folder):
    result = await ask(model_on(folder, offline=True), *PROMPTS)
    assert (texts(result), result.billed.calls, result.notes) == (REPLIES, 0, [])
    with pytest.raises(ModelError, match=r"offline.*does not hold.*'unheard of'"):
        await ask(model_on(folder, offline=True), "unheard of")


async def test_a_cache_of_format_1_still_opens(tmp_path):
    copy = shutil.copytree(FIXTURE, tmp_path / "cache")
    model = OpenAIModel("scripted", base_url="http://127.0.0.1:9/v1", cache_dir=copy, offline=True)
    result = await ask(
        model, "Name a colour.", n=3, system="Be brief.", temperature=0.7, stop=["."]
    )
    assert texts(result) == ["red", "grün", "青"]
    counts = {"prompt_tokens": 300, "cached_tokens": 120, "completion_tokens": 30}
    assert result.usage == Usage(calls=3, completions=3, cost=pytest.approx(0.009), **counts)
    assert model.max_samples == 1


@pytest.mark.parametrize(
    "damage",
    [
        "replace(value, 'about', 'abort')",
        "replace(value, '\"prompt_tokens\":2', '\"prompt_tokens\":3')",
        "(SELECT value FROM Cache WHERE rowid = 2)",
        "substr(value, 1, 50)",
        "CAST(x'fffe' AS TEXT)",
        "NULL",
    ],
)
async def test_a_damaged_entry_is_never_served_and_is_replaced(folder, damage):
    sql(folder, f"UPDATE Cache SET value = {damage} WHERE rowid = 1")
    with pytest.raises(ModelError, match="it is damaged"):
        await ask(model_on(folder, offline=True), *PROMPTS)
    result = await ask(model_on(folder), *PROMPTS)
    assert (texts(result), result.billed.calls) == (REPLIES, 1)
    assert "it is damaged" in result.notes[0]
    assert (await ask(model_on(folder, offline=True), *PROMPTS)).notes == []


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


async def test_a_pickled_entry_is_refused_and_no_file_that_it_names_is_touched(folder):
    (folder / "notes.txt").write_text("mine")
    values = diskcache.core.MODE_PICKLE, pickle.dumps(Touches(folder / "ran")), "notes.txt"
    sql(folder, "UPDATE Cache SET mode = ?, value = ?, filename = ? WHERE rowid = 1", *values)
    result = await ask(model_on(folder), *PROMPTS)
    assert texts(result) == REPLIES and "pickled" in result.notes[0]
    assert sorted(path.name for path in folder.iterdir()) == ["cache.db", "notes.txt"]


def overwrite(folder, offset, data):
    with (folder / "cache.db").open("r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.mark.parametrize(
    ("part", "most_lost"), [("page", 12), ("tail", 12), ("header", 40), ("index", 40)]
)
async def test_a_damaged_database_is_set_aside_and_what_it_gives_is_kept(folder, part, most_lost):
    if part == "header":
        overwrite(folder, 0, b"not a database at all")
    elif part == "index":
        [(page,)] = sql(folder, "SELECT rootpage FROM sqlite_master WHERE name = 'Cache_key_raw'")
        overwrite(folder, (page - 1) * 4096, b"\xff" * 4096)
    elif part == "tail":
        os.truncate(folder / "cache.db", (folder / "cache.db").stat().st_size - 4096)
    else:
        page = (folder / "cache.db").read_bytes().rindex(b"about prompt 20.") // 4096
        overwrite(folder, page * 4096, b"\xff" * 4096)
    damaged = (folder / "cache.db").read_bytes()
    result = await ask(model_on(folder), *PROMPTS)
    assert texts(result) == REPLIES and 0 < result.billed.calls <= most_lost
    assert any("database" in note and "damaged" in note for note in result.notes)
    assert (await ask(model_on(folder, offline=True), *PROMPTS)).notes == []
    [aside] = folder.glob("salvaged-*/cache.db")
    assert aside.read_bytes().count(b"about prompt") == damaged.count(b"about prompt")
    clear_cache(folder)
    assert not list(folder.iterdir())


async def test_a_rebuild_that_was_killed_is_finished(folder):
    (folder / "damaged-1").mkdir()
    (folder / "cache.db").rename(folder / "damaged-1" / "cache.db")
    assert texts(await ask(model_on(folder, offline=True), *PROMPTS)) == REPLIES


async def test_random_bit_flips_never_give_a_wrong_reply(folder, tmp_path):
    for seed in range(6):
        dice, data = random.Random(seed), bytearray((folder / "cache.db").read_bytes())
        for _ in range(dice.choice([5, 50, 500])):
            data[dice.randrange(len(data))] ^= 1 << dice.randrange(8)
        (copy := tmp_path / str(seed)).mkdir()
        (copy / "cache.db").write_bytes(data)
        assert texts(await ask(model_on(copy), *PROMPTS)) == REPLIES


@contextmanager
def read_only(folder):
    for path in (*folder.iterdir(), folder):
        path.chmod(0o555)
    is_root = os.geteuid() == 0  # whom permissions do not bind
    if is_root:
        os.seteuid(65534)
    try:
        yield
    finally:
        if is_root:
            os.seteuid(0)
        folder.chmod(0o755)


@pytest.mark.parametrize("left_by_a_kill", [(), ("-wal",), ("-wal", "-shm")])
async def test_a_read_only_folder_serves_its_entries(folder, left_by_a_kill):
    copy = folder / "copy"
    copy.mkdir()
    folder.chmod(0o755)
    async with model_on(folder) as model:
        await ask(model, "only in the log")
        for suffix in ("", *left_by_a_kill):
            shutil.copy(folder / f"cache.db{suffix}", copy)
    cached = PROMPTS + ["only in the log"] * bool(left_by_a_kill)
    with read_only(copy):
        async with model_on(copy) as model:
            result = await ask(model, *cached, "new")
            assert (await ask(model, "new")).billed.calls == 0
    assert (texts(result), result.billed.calls) == ([*map(reply_to, [*cached, "new"])], 1)
    assert "read-only" in result.notes[0]


async def test_a_full_disk_is_named_and_its_replies_are_written_once_there_is_room(folder):
    # SQLite reports its own cap on size just as it does a full disk.
    [(pages,)] = sql(folder, "PRAGMA page_count")
    sql(folder, "INSERT INTO Settings VALUES ('sqlite_max_page_count', ?)", pages)
    async with model_on(folder) as model:
        result = await ask(model, *PROMPTS, "long 7")
        assert result.billed.calls == 1 and "the disk is full" in result.notes[0]
        sql(folder, "DELETE FROM Settings WHERE key = 'sqlite_max_page_count'")
    assert texts(await ask(model_on(folder, offline=True), "long 7")) == [reply_to("long 7")]


async def test_a_nearly_full_disk_keeps_what_fits(folder):
    [(pages,)] = sql(folder, "PRAGMA page_count")
    sql(folder, "INSERT INTO Settings VALUES ('sqlite_max_page_count', ?)", pages + 6)
    await ask(model_on(folder), *(f"more {prompt} 7" for prompt in PROMPTS))
    assert 40 < describe_cache(folder).entries < 80


async def test_a_locked_database_is_named_and_written_later(folder, monkeypatch):
    monkeypatch.setattr(database, "LOCK_TIMEOUT", 0.01)
    async with model_on(folder) as model:
        await ask(model, "before")
        with closing(sqlite3.connect(folder / "cache.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            assert "locked" in (await ask(model, "during")).notes[0]
    assert (await ask(model_on(folder), "during")).billed.calls == 0


async def test_a_file_in_the_folders_place_is_named(tmp_path):
    (file := tmp_path / "file").write_text("mine")
    result = await ask(model_on(file), "hello")
    assert result.answer and "a file stands where" in result.notes[0]
    with pytest.raises(InputError, match="is a file"):
        clear_cache(file)


async def test_native_cancellation_during_a_write_loses_nothing(folder, monkeypatch):
    writing, go_on, write = threading.Event(), threading.Event(), database.Database.write

    def slow_write(*args, **options):
        writing.set()
        go_on.wait()
        return write(*args, **options)

    monkeypatch.setattr(database.Database, "write", slow_write)
    search = asyncio.create_task(ask(model := model_on(folder), "one", "two"))
    await asyncio.to_thread(writing.wait)
    while len(model.open_clients.current.cache._unwritten) < 2:  # one waits behind the other
        await asyncio.sleep(0.001)
    while not search.done():  # again and again, which gets past any shield
        search.cancel()
        await asyncio.sleep(0.001)
    go_on.set()
    for thread in threading.enumerate():
        if thread.name.startswith("tot-cache"):
            thread.join()
    assert (await ask(model_on(folder), "one", "two")).billed.calls == 0


def search_with_own_replies(folder, start, runs):
    model = FunctionModel(lambda request: f"from {os.getpid()}", cache_dir=folder, concurrency=2)
    start.wait()
    result = anyio.run(ask, model, *PROMPTS, *(f"{os.getpid()} {prompt}" for prompt in PROMPTS))
    runs.put((texts(result), result.notes))


def test_four_processes_lose_nothing_and_agree_on_every_reply(tmp_path):
    forks = multiprocessing.get_context("fork")
    args = tmp_path / "new", forks.Barrier(4), (queue := forks.Queue())
    processes = [forks.Process(target=search_with_own_replies, args=args) for _ in range(4)]
    for process in processes:
        process.start()
    runs = [queue.get(timeout=120) for _ in processes]
    for process in processes:
        process.join()
    assert [notes for _, notes in runs] == [[]] * 4
    assert len({tuple(replies[:40]) for replies, _ in runs}) == 1
    assert describe_cache(tmp_path / "new").entries == 5 * 40


async def test_a_reply_that_arrives_while_a_call_waits_at_its_gate_is_not_fetched_again(folder):
    first, second = (Call(purpose="generate", model="m", request=Request("new")) for _ in "12")
    async with model_on(folder) as model:
        await (client := model.open_clients.current).open()
        await client.answer(second, lambda: client.answer(first, anyio.lowlevel.checkpoint))
    assert (first.billed.calls, second.billed.calls, second.cached) == (1, 0, True)


async def test_every_connection_is_closed(folder):
    await ask(model_on(folder), "more")
    describe_cache(folder)
    assert not [file for file in psutil.Process().open_files() if str(folder) in file.path]
    assert [path.name for path in folder.iterdir()] == ["cache.db"]


async def test_clearing_spares_other_files_and_a_run_under_way(folder):
    (folder / "notes.txt").write_text("mine")
    async with model_on(folder) as model:
        await ask(model, "before")
        assert clear_cache(folder).entries == 41
        assert [path.name for path in folder.iterdir()] == ["notes.txt"]
        await ask(model, "after")
    assert describe_cache(folder).entries == 1


def modes(folder):
    return {path.name: path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())}


async def test_only_its_owner_can_read_a_new_cache(tmp_path):
    async with model_on(tmp_path / "new") as model:
        await ask(model)
        files = dict.fromkeys(database.FILES, 0o600)
        assert modes(tmp_path / "new") == {"new": 0o700, **files}


@pytest.mark.parametrize(("before", "after"), [(0o644, 0o600), (0o660, 0o660), (0o640, 0o640)])
async def test_an_open_cache_is_closed_to_others_unless_its_mode_was_chosen(folder, before, after):
    (folder / "cache.db").chmod(before)
    await ask(model_on(folder))
    assert modes(folder)["cache.db"] == after


def test_describing_a_missing_or_damaged_cache(tmp_path):
    assert describe_cache(tmp_path / "missing").entries == 0
    assert not (tmp_path / "missing").exists()
    (tmp_path / "cache.db").write_text("junk" * 100)
    assert describe_cache(tmp_path).problem == "file is not a database"
    assert (clear_cache(tmp_path).bytes, describe_cache(tmp_path).bytes) == (400, 0)
