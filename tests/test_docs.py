"""The README and the docs: their examples run and print what is shown, and their links work.

A page's Python blocks run in order, in one namespace. An `output` block holds what the block before
it prints, with `...` for whatever varies; a `sh` block runs only if one follows it. A block whose
first line is a comment that names a file, such as `# sums.py`, is also saved as that file.
To bring a page up to date: `TOT_REWRITE_DOCS=1 pytest tests/test_docs.py -k agents.md`.
"""

import ast
import contextlib
import doctest
import importlib
import inspect
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import reference
from tests.players import agreeable

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
SLOW = {"docs/reference/servers.md"}  # its example needs pydantic-ai and LangChain
BLOCK = re.compile(
    r"^```(?P<language>\w*)\n(?P<code>.*?)^```\n(?:\n*```output\n(?P<output>.*?)^```$)?",
    re.M | re.S,
)


def text_of(page):
    return page.read_text(encoding="utf-8")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def python_blocks(page):
    return [b["code"] for b in BLOCK.finditer(text_of(page)) if b["language"] == "python"]


def blocks_that_run(page):
    blocks = BLOCK.finditer(text_of(page))
    return [b["code"] for b in blocks if b["language"] == "python" or b["output"] is not None]


def script_of(page):
    name = name_of(page).removeprefix("docs/").removesuffix(".md").replace("-", "_")
    if (ROOT / "tests" / "guides" / f"{name}.py").exists():
        return importlib.import_module(f"tests.guides.{name.replace('/', '.')}")
    return None


def as_case(page):
    marks = [pytest.mark.slow] if name_of(page) in SLOW else []
    return pytest.param(page, marks=marks, id=name_of(page))


async def run_python(code, namespace):
    compiled = compile(code, "<example>", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if inspect.iscoroutine(pending := eval(compiled, namespace)):
            await pending
    return printed.getvalue()


def run_shell(code):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "COLUMNS": "100"}
    done = subprocess.run(["sh", "-ec", code], env=env, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def trimmed(text):
    return "".join(f"{line.rstrip()}\n" for line in text.strip("\n").splitlines())


@pytest.fixture
def prepared(page, server, monkeypatch, tmp_path):
    """Give a page an empty folder to work in, and its script for a model."""
    script = script_of(page)
    server.reply = getattr(script, "reply", agreeable)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    if hasattr(script, "prepare"):
        script.prepare(server)
    with getattr(script, "environment", lambda _: contextlib.nullcontext({}))(server) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield


@pytest.mark.parametrize("page", [as_case(page) for page in PAGES if blocks_that_run(page)])
async def test_the_examples_run_and_print_what_is_shown(page, prepared):
    if "--start" in "".join(blocks_that_run(page)) and not shutil.which("bwrap"):
        pytest.skip("a project's files are run in bubblewrap, which is not installed")
    text, namespace, stale = text_of(page), {"__name__": __name__}, []
    for block in BLOCK.finditer(text):
        language, code, shown = block.groups()
        if file := re.match(r"# (\w+\.\w+)\n", code):
            Path(file[1]).write_text(code, encoding="utf-8")
        assert language != "py", "write `python`, so that the block is run"
        if language == "python":
            printed = trimmed(await run_python(code, namespace))
        elif language == "sh" and shown is not None:
            printed = trimmed(run_shell(code))
        else:
            assert language != "output" and shown is None, f"nothing prints this:\n{block[0]}"
        checker = doctest.OutputChecker()
        if shown is not None and not checker.check_output(shown, printed, doctest.ELLIPSIS):
            stale.append((block, printed))

    for block, printed in reversed(stale):
        if not os.environ.get("TOT_REWRITE_DOCS"):
            assert block["output"] == printed, "TOT_REWRITE_DOCS=1 brings the page up to date"
        text = text[: block.start("output")] + printed + text[block.end("output") :]
        page.write_text(text, encoding="utf-8")


def prose_of(page):
    return BLOCK.sub("", text_of(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_commands_use_flags_that_exist(page):
    known = set(re.findall(r"--[\w-]+", text_of(reference.FOLDER / "cli.md"))) | {"--help"}
    text = re.sub(r'"[^"\n]*"', "", text_of(page).replace("\\\n", ""))
    commands = re.findall(r"\btot (?:solve|view|bench|serve|data|cache)\b[^`|#\n]*", text)
    built_in = " ".join(command for command in commands if ".py:" not in command)
    assert set(re.findall(r"--[\w-]+", built_in)) <= known


def test_every_page_can_be_reached_from_the_readme():
    links = re.findall(r"\]\(([^)#]+)", text_of(ROOT / "README.md"))
    assert {name_of(page) for page in PAGES[1:]} <= set(links)


def test_the_reference_is_up_to_date():
    for path, text in reference.pages().items():
        assert text_of(path) == text, "run `python -m tests.reference`"
