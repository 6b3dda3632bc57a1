import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tot.cli import main
from tot.problems.datasets import DataSet, File, catalogue

NOT_FETCHED = ("cruxeval", "entities")  # docs/reference/sweeps.md says how these are made


@pytest.fixture
def mirror(tmp_path, monkeypatch, capsys):
    class Mirror(BaseHTTPRequestHandler):
        def do_GET(self):
            fetch.asked.append(self.path)
            body = fetch.files.get(self.path[1:])
            self.send_response(404 if body is None else 200)
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    def fetch(*names):
        url = f"http://127.0.0.1:{server.server_port}"
        status = main(["data", "fetch", *names, "--mirror", url, "-o", str(tmp_path)])
        return status, *capsys.readouterr()

    fetch.files, fetch.asked = {}, []
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield fetch
        server.shutdown()


@pytest.fixture
def tiny(monkeypatch):
    file = File(
        path="a/b.txt", sources=["o/r/1/b", "o/r/2/b"], sha256=hashlib.sha256(b"x").hexdigest()
    )
    only = DataSet(name="tiny", holds="", credit="Its authors", licence="MIT", files=[file])
    monkeypatch.setattr("tot.cli.data.catalogue", lambda: [only])


def test_a_file_is_fetched_once_and_mended(mirror, tiny, tmp_path):
    mirror.files["o/r/1/b"] = b"x"
    status, out, _ = mirror()
    assert status == 0 and "Credit: Its authors" in out and "Licence: MIT" in out
    assert "0 downloaded" in mirror()[1] and len(mirror.asked) == 1
    (tmp_path / "a/b.txt").write_text("damaged")
    assert mirror()[0] == 0 and (tmp_path / "a/b.txt").read_text() == "x"


def test_a_wrong_file_is_never_kept(mirror, tiny, tmp_path):
    mirror.files["o/r/1/b"] = b"changed"
    status, _, err = mirror()
    assert status == 3 and "does not match its pinned hash" in err and "status 404" in err
    assert not (tmp_path / "a").exists()
    mirror.files["o/r/2/b"] = b"x"
    assert mirror()[0] == 0


def test_an_unknown_name(mirror):
    assert (mirror("nothing")[0], mirror.asked) == (2, [])


def as_the_authors_keep_it(file, data):
    """Put a cut-down file back into its source's layout, with more than the cut takes."""
    if file.cut in (None, "whole", "rows"):
        return data
    if file.cut in ("first_660_rows", "first_1000_rows"):
        return data + b'{"question": "one more"}\n'
    if file.cut == "qwen_replies":
        return data.replace(b'{"question"', b'{"idx": 0, "question"') + b"{}\n"
    if file.cut == "codex_programs":
        return b'{"id": "other"}\n' + data
    rows = json.loads(data)
    spelled = {
        id: row["output"].replace("\n", "\\n") for id, row in rows.items() if "output" in row
    }
    match file.cut:
        case "tabmwp_solutions":
            results = {
                id: {"output": spelled[id], "true_false": row["correct"]}
                for id, row in rows.items()
            }
            whole = {"results": {"other": {}, **results}}
        case "scienceqa_solutions":
            whole = {"results": {id: row["choice"] for id, row in rows.items()}, "outputs": spelled}
        case "picture_texts":
            whole = {"texts": {id: repr([([], t, 1) for t in row]) for id, row in rows.items()}}
        case "first_test_problems":
            tests = {id: {**row, "lecture": "", "solution": ""} for id, row in rows.items()}
            whole = {"first": {"split": "train"}, **tests, "last": {"split": "test"}}
    return json.dumps(whole).encode()


def test_the_catalogue_rebuilds_the_folder_that_replays_read(mirror, data, tmp_path):
    files = [file for each in catalogue() for file in each.files]
    for file in files:
        mirror.files[file.sources[0]] = as_the_authors_keep_it(
            file, (data / file.path).read_bytes()
        )
    assert mirror()[0] == 0
    expected = {path.relative_to(data) for path in data.glob("*/**/*") if path.is_file()}
    expected = {path for path in expected if path.parts[0] not in NOT_FETCHED}
    assert {p.relative_to(tmp_path) for p in tmp_path.rglob("*") if p.is_file()} == expected
    for file in files:
        ours, theirs = ((folder / file.path).read_bytes() for folder in (tmp_path, data))
        assert file.load(ours) == file.load(theirs) if file.cut else ours == theirs
