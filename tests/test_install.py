"""The product as users get it: installed in a clean environment, run outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest

from tests.players import agreeable
from tests.test_docs import ROOT, python_blocks

pytestmark = pytest.mark.slow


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
    return built


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_runs_beside_an_applications_own_tasks_module(source, server, tmp_path):
    uv("venv", "--python", sys.executable, tmp_path / "env")
    uv("pip", "install", "--python", tmp_path / "env", source(tmp_path / "dist"))
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    python, tot = (shutil.which(name, path=scripts) for name in ("python", "tot"))
    app = tmp_path / "app"
    app.mkdir()
    (app / "tasks.py").write_text("raise SystemExit('the wrong tasks module was imported')")
    server.reply = agreeable
    there = {"cwd": app, "env": {**os.environ, "OPENAI_BASE_URL": server.url}}

    printed = run(tot, "solve", "game24", "4 9 10 13", "--json", "--save", "run.json", **there)
    assert json.loads(printed)["stop_reason"] == "solved"
    run(tot, "view", "run.json", "-o", "run.html", **there)
    assert "<script" in Path(app, "run.html").read_text(encoding="utf-8")

    body = textwrap.indent("\n".join(python_blocks(ROOT / "README.md")), "    ")
    (app / "main.py").write_text(f"import asyncio\nasync def main():\n{body}\nasyncio.run(main())")
    assert "= 24" in run(python, "main.py", **there)
