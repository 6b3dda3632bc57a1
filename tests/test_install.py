"""The product as users get it: installed in a clean environment, run outside the checkout."""

import csv
import json
import os
import re
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import httpx
import pytest

from tests.players import agreeable
from tests.test_docs import ROOT, python_blocks

pytestmark = pytest.mark.slow

SERVED = r"http://127\.0\.0\.1:\d+/v1"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments):
    return run(sys.executable, "-m", "uv", *arguments)


def wheel(folder):
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    [built] = folder.glob("*.whl")
    packages = {name.split("/")[0] for name in zipfile.ZipFile(built).namelist()}
    assert {name for name in packages if "." not in name} == {
        "tot",
        "tot_tasks",
        "chameleon_adapter",
    }
    return built.as_uri()


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.fixture(scope="module", params=[wheel, git_url])
def scripts(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    uv("venv", "--python", sys.executable, folder / "env")
    source = request.param(folder / "dist")
    uv("pip", "install", "--python", folder / "env", f"tot-search[serve] @ {source}")
    return folder / "env" / ("Scripts" if os.name == "nt" else "bin")


@pytest.fixture(autouse=True)
def application(scripts, server, monkeypatch, tmp_path):
    """Work in a folder that has a `tasks` module of its own, and no way to the checkout."""
    monkeypatch.chdir(tmp_path)
    Path("tasks.py").write_text("raise SystemExit('the wrong tasks module was imported')")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PATH", str(scripts), prepend=os.pathsep)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.reply = agreeable


def test_the_readmes_program(scripts):
    assert Path(run("python", "-c", "import tot; print(tot.__file__)")).is_relative_to(
        scripts.parent
    )
    body = textwrap.indent("\n".join(python_blocks(ROOT / "README.md")), "    ")
    Path("main.py").write_text(f"import asyncio\nasync def main():\n{body}\nasyncio.run(main())")
    assert run("python", "main.py").strip().endswith("= 24 True")


def test_solve_and_view():
    printed = run("tot", "solve", "game24", "4 9 10 13", "--json", "--save", "run.json")
    assert json.loads(printed)["stop_reason"] == "solved"
    run("tot", "view", "run.json", "-o", "run.html")
    assert "<script" in Path("run.html").read_text(encoding="utf-8")


def test_bench():
    run("tot", "bench", "game24", "-m", "io,default", "--limit", "2", "--csv", "rows.csv")
    rows = csv.DictReader(Path("rows.csv").read_text(encoding="utf-8").splitlines())
    assert {row["method"]: float(row["accuracy"]) for row in rows} == {"io": 0, "default": 1}


def test_serve():
    command = ["tot", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tot:
        try:
            url = next(found[0] for line in tot.stderr if (found := re.search(SERVED, line)))
            chat = {"model": "default", "messages": [{"role": "user", "content": "6 times 7?"}]}
            reply = httpx.post(f"{url}/chat/completions", json=chat, timeout=60, trust_env=False)
        finally:
            tot.terminate()
    assert reply.json()["choices"][0]["message"]["content"].endswith("42")


def test_optimize(server):
    Path("project").mkdir()
    Path("project/number.py").write_text("print(1)\n")
    server.reply = lambda prompt, choice: "```python\nprint(7)\n```"
    printed = run(
        *("tot", "solve", "optimize", "Print a large number.", "--folder", "project"),
        *("--start", "project/number.py", "--run", "python number.py", "--target", "7"),
        *("--out", "better", "--json"),
    )
    assert (json.loads(printed)["start_value"], json.loads(printed)["value"]) == (1, 7)
    assert Path("better/number.py").read_text().strip() == "print(7)"
