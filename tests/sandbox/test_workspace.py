import os
import pickle
import signal
import socket
import subprocess
import sys
import time
import uuid
import venv
from pathlib import Path

import anyio
import psutil
import pytest

from tot import InputError
from tot.base.concurrency import gather
from tot.sandbox import Workspace


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "my project").joinpath("src").mkdir(parents=True)
    (folder / "src/money.py").write_text("CENTS = 1\n")
    (folder / "main.py").write_text("from src.money import CENTS\nprint(CENTS)\n")
    return folder


@pytest.fixture(params=[pytest.param(True, marks=pytest.mark.slow), False], ids=["bwrap", "open"])
def sandbox(request):
    return request.param


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def make_venv(path, **modules):
    venv.create(path, symlinks=True)
    [packages] = path.glob("lib/*/site-packages")
    for name, text in modules.items():
        (packages / name.replace("_dot_", ".")).write_text(text)


async def test_each_run_has_a_copy_of_its_own(folder, sandbox):
    before, workspace = snapshot(folder), Workspace(folder, sandbox=sandbox)
    workspace = pickle.loads(pickle.dumps(workspace))

    async def run(cents):
        command = f"python main.py; echo é >&2; rm -r '{folder}/src'; touch new; exit 3"
        return await workspace.run(command, {"src/money.py": f"CENTS = {cents}"})

    assert await gather(run, range(4)) == [(3, f"{n}\n", "é\n", None) for n in range(4)]
    assert snapshot(folder) == before


def test_a_list_is_not_read_by_a_shell_and_trio_works(folder, sandbox):
    run = Workspace(folder, sandbox=sandbox).run
    assert anyio.run(run, ["echo", "$HOME; x"], backend="trio").stdout == "$HOME; x\n"
    assert anyio.run(run, ["no-such-program"]).status == 127


async def test_links_modes_and_long_files_are_copied(folder, sandbox, tmp_path):
    (outside := tmp_path / "outside").write_text("kept")
    (folder / "out").symlink_to(outside)
    (folder / "in").symlink_to("src")
    (folder / "long").write_bytes(b"x" * 3_000_000)
    (folder / "go").touch(0o755)
    os.mkfifo(folder / "pipe")
    files = {"go": "#!/bin/sh\ncat out in/new/a; wc -c <long", "out": "1", "in/new/a": "2"}
    result = await Workspace(folder, sandbox=sandbox).run("./go", files)
    assert (result.stdout.replace(" ", ""), outside.read_text()) == ("123000000\n", "kept")


@pytest.mark.parametrize("place", ["my project/.venv", "elsewhere"])
async def test_the_users_python_finds_its_packages_and_the_copy(
    folder, sandbox, place, monkeypatch
):
    (link := folder.parent / "link").symlink_to(folder)
    environment = folder.parent / place
    make_venv(environment, theirs_dot_py="NAME = 'theirs'", editable_dot_pth=f"{link}/src")
    if place == "elsewhere":
        monkeypatch.setenv("PATH", f"{environment}/bin:{os.environ['PATH']}")
    command = ["python", "-c", "import theirs, money; print(theirs.NAME, money.CENTS)"]
    result = await Workspace(folder, sandbox=sandbox).run(command, {"src/money.py": "CENTS = 7"})
    assert result == (0, "theirs 7\n", "", None)


@pytest.mark.slow
async def test_a_command_can_name_another_python(folder, tmp_path):
    make_venv(tmp_path / "other", theirs_dot_py="print('found')")
    result = await Workspace(folder).run(f"{tmp_path}/other/bin/python -m theirs")
    assert result.stdout == "found\n"


@pytest.mark.slow
async def test_nothing_outside_the_copy_can_be_reached(folder, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    (home / "notes").write_text("4711")
    (folder / "link").symlink_to(home / "notes")
    make_venv(folder / ".venv")
    for name, value in {"HOME": home, "PYTHONPATH": home, "MY_KEY": 4711}.items():
        monkeypatch.setenv(name, str(value))
    before, workspace = snapshot(tmp_path), Workspace(folder)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"import socket; socket.create_connection({listener.getsockname()})"
        for command in (
            *("cat ~/notes", "cat link", "env | grep MY_KEY", "grep -q MY_KEY /proc/*/environ"),
            *("touch .venv/new", "touch /new", ["python", "-c", connect]),
        ):
            assert (await workspace.run(command)).status > 0, command
    assert (await workspace.run(f"touch {tmp_path}/new")).status == 0  # in its own /tmp
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("command", "limits", "words"),
    [
        ("sleep 60", {"seconds": 0.2}, "0.2 seconds"),
        ("yes", {}, "16 MB of output"),
        ("python -c 'b\"x\" * 80_000_000'", {"megabytes": 50}, "50 MB of memory"),
        pytest.param(
            "for n in 1 2 3; do python -c 'import time; x = b\"x\" * 30_000_000; time.sleep(60)' &"
            " done; wait",
            {"megabytes": 70},
            "70 MB of memory",
            marks=pytest.mark.slow,
        ),
    ],
)
async def test_a_limit_is_named(folder, sandbox, command, limits, words):
    result = await Workspace(folder, sandbox=sandbox, **limits).run(command)
    assert result.status and words in result.limit and len(result.stdout) <= 100_000


@pytest.mark.slow
async def test_written_files_count_as_memory(folder):
    result = await Workspace(folder, megabytes=20).run("head -c 30000000 /dev/zero >big")
    assert "20 MB" in result.limit


def sleepers(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", mark]]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("end", ["exit", "time", "cancel", "kill"])
def test_nothing_is_left_behind(folder, sandbox, end, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    mark = f"600.{uuid.uuid4().int % 10**9}"
    command = f"(setsid sleep {mark} &); sleep {0.1 if end == 'exit' else mark}"
    workspace = Workspace(folder, seconds=0.3 if end == "time" else 600, sandbox=sandbox)

    async def cancel():
        async with anyio.create_task_group() as group:
            group.start_soon(workspace.run, command)
            await anyio.to_thread.run_sync(wait_until, lambda: len(sleepers(mark)) == 2)
            group.cancel_scope.cancel()

    if end == "kill":
        code = "import anyio, pickle, sys; anyio.run(*pickle.load(sys.stdin.buffer))"
        with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as caller:
            with caller.stdin:
                pickle.dump((workspace.run, command), caller.stdin)
            wait_until(lambda: len(sleepers(mark)) == 2)
            caller.send_signal(signal.SIGKILL)
    else:
        anyio.run(*([cancel] if end == "cancel" else [workspace.run, command]))
    wait_until(lambda: not sleepers(mark) and not any(scratch.iterdir()))


def test_the_digest_follows_the_files_that_matter(folder):
    workspace = Workspace(folder, sandbox=False)
    first = workspace.digest()
    for name in ("src/__pycache__/a.pyc", ".git/HEAD", "env/pyvenv.cfg", "out/best.py"):
        (folder / name).parent.mkdir()
        (folder / name).write_text("x")
    assert workspace.digest(["out"]) == workspace.digest([folder / "out/best.py"]) == first
    assert workspace.digest() != first
    (folder / "main.py").rename(folder / "other.py")
    renamed = workspace.digest(["out"])
    (folder / "other.py").write_text("changed")
    assert len({first, renamed, workspace.digest(["out"])}) == 3


def test_the_digest_follows_the_installed_packages(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    before = Workspace(None, sandbox=False).digest()
    (tmp_path / "numpy-9.0.dist-info").mkdir()
    assert Workspace(None, sandbox=False).digest() != before


async def test_bad_input_is_refused_by_name(folder, tmp_path, monkeypatch):
    (folder / "up").symlink_to(tmp_path)
    workspace = Workspace(folder, sandbox=False)
    for name in ("../x", "/x", "up/x", "src", ""):
        with pytest.raises(InputError, match="not the path of a file in"):
            await workspace.run("true", {name: ""})
    with pytest.raises(InputError, match="no command"):
        await workspace.run("")
    with (folder / "data.bin").open("wb") as file:
        file.truncate(2**30)
    for path, cause in [
        (folder, r"more than 256 MB \(reached at data.bin\)"),
        (folder / "main.py", "not a folder"),
        (Path.home(), "home folder"),
    ]:
        with pytest.raises(InputError, match=cause):
            Workspace(path, sandbox=False)
    monkeypatch.setattr("tot.sandbox.folder.MOST_FILES", 0)
    with pytest.raises(InputError, match="more than 0 files"):
        Workspace(folder / "src", sandbox=False)


@pytest.mark.parametrize("bwrap", [None, "#!/bin/sh\necho no namespaces >&2; exit 1"])
def test_without_bubblewrap_the_way_out_is_named(folder, tmp_path, monkeypatch, bwrap):
    if bwrap:
        (tmp_path / "bwrap").write_text(bwrap)
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"apt install bubblewrap.*AppArmor.*sandbox=False"):
        Workspace(folder)


SECRET = "made-up-Pa55word-7731"


@pytest.mark.parametrize(
    "name",
    [
        *(".env", ".env.production", "deploy/prod.env", ".envrc", ".netrc", ".npmrc", "id_ed25519"),
        *(".aws/config", ".streamlit/secrets.toml", "config/master.key", "client_secret_1.json"),
        *("credentials.json", "secrets/db", "api_key.txt", ".git-credentials", "terraform.tfstate"),
    ],
)
async def test_a_file_of_secrets_is_not_copied(folder, name):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(SECRET)
    ran = await Workspace(folder, sandbox=False).run(["cat", name])
    assert ran.status and not ran.stdout


async def test_files_that_only_sound_secret_are_copied(folder):
    names = [".env.example", "src/secrets.py", "src/token/a.py", "tokens.json", "tests/server.key"]
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("x")
    assert (await Workspace(folder, sandbox=False).run(["cat", *names])).stdout == "xxxxx"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "DATABASE_URL=postgres://app:{}@db/shop"),
        ("config.yaml", "db:\n  password: {}\n  sort_key: created_at"),
        ("local_settings.py", "SECRET_KEY = '{}'\npassword = settings.password"),
        ("app.json", '{{"apiKey": "{}", "port": 8080}}'),
    ],
)
async def test_secrets_that_a_command_can_read_are_masked_in_its_output(folder, name, text):
    (folder / name).write_text(text.format(SECRET))
    command = f"cat {name}; echo {SECRET[:9]}... ...{SECRET[-9:]} sk-{'a1' * 12} >&2"
    ran = await Workspace(folder, sandbox=False, include=[name]).run(command)
    assert (ran.stdout, ran.stderr.split()) == (text.format("[secret]"), ["[secret]"] * 3)


@pytest.mark.parametrize("size", [0, 400])
async def test_only_a_snapshot_misses_later_changes(folder, sandbox, size):
    for number in range(size):
        (folder / f"{number}.txt").touch()
    (folder / ".env").write_text(SECRET)
    make_venv(folder / ".venv")
    live = Workspace(folder, sandbox=sandbox)
    frozen, digest = live.snapshot(), live.digest()
    command = "test ! -e .env && python main.py && rm -r src"
    assert (await live.run(command)).stdout == "1\n"
    (folder / "src/money.py").write_text("CENTS = 2\n")
    assert [(await each.run(command)).stdout for each in (frozen, live)] == ["1\n", "2\n"]
    assert frozen.digest() == digest != live.digest()
    assert (await frozen.run(command, {"src/money.py": b"CENTS = 3"})).stdout == "3\n"


@pytest.mark.slow
async def test_a_link_out_of_the_folder_is_named_and_can_be_included(folder, tmp_path):
    (store := tmp_path / "store").mkdir()
    (store / "x.csv").write_text("1")
    (folder / "data").symlink_to(store)
    assert "data is a link out of the folder" in (await Workspace(folder).run("cat data/*")).stderr
    ran = await Workspace(folder, include=["data"]).run("cat data/*; touch data/new")
    assert ran.stdout == "1" and "Read-only" in ran.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has affinities")
def test_only_the_cores_that_may_be_used_count():
    code = (
        "import os; os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})\n"
        "from tot.sandbox.base import CORES; print(CORES)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b"1\n"
