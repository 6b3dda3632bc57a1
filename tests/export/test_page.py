"""What can be told about the page without a browser; test_browser.py does the rest."""

import json
from functools import reduce
from html.parser import HTMLParser

from tests.export import runs
from tot import Result
from tot.export import page


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_a_runs_text_adds_no_element_to_the_page():
    hostile, harmless = Parsed(runs.hostile().to_html()), Parsed(runs.hostile("a").to_html())
    assert hostile.tags == harmless.tags
    data = json.loads(next(text for text in hostile.texts if text.startswith('{"summary"')))
    assert data["labels"][1].startswith("</script><img src=x onerror=alert(1)>")


def test_the_page_refers_to_nothing_outside_and_forbids_it():
    tags = Parsed(runs.game24().to_html()).tags
    addresses = [each[name] for _, each in tags for name in ("src", "href") if name in each]
    assert addresses == ["data:,"]
    (policy,) = (each["content"] for _, each in tags if "http-equiv" in each)
    assert policy.startswith("default-src 'none'; script-src 'sha256-")
    assert "unsafe" not in policy


def test_a_saved_run_gives_the_same_views(tmp_path):
    for make in (
        *(runs.game24, runs.crossword, runs.writing, runs.chameleon),
        *(runs.conversation, runs.combined, runs.unfinished_crossword, runs.refused),
    ):
        result = make()
        result.save(tmp_path / "run.json")
        loaded = Result.load(tmp_path / "run.json")
        for view in ("to_html", "to_mermaid", "to_dot", "to_graphml"):
            assert getattr(loaded, view)() == getattr(result, view)(), (make, view)


def test_a_notebook_gets_the_page_in_a_sandbox():
    result = runs.hostile()
    parsed = Parsed(result._repr_html_())
    assert [tag for tag, _ in parsed.tags] == ["p", "code", "iframe"]
    assert parsed.tags[-1][1]["sandbox"] == "allow-scripts"
    assert parsed.tags[-1][1]["srcdoc"] == result.to_html()
    assert parsed.texts == [repr(result)]


def test_a_notebook_is_spared_a_huge_run(monkeypatch):
    monkeypatch.setattr(page, "_MAX_NOTEBOOK_CHARACTERS", 10_000)
    shown = runs.game24()._repr_html_()
    assert "iframe" not in shown
    assert 'save("run.html")' in shown


def test_repr_is_one_short_line():
    shown = repr(runs.hostile("long\n" * 1000))
    assert len(shown) < 160
    assert "\n" not in shown


def test_arguments_too_deep_to_write_out_do_not_cost_the_page():
    result = runs.conversation()
    deep = reduce(lambda inner, _: [inner], range(20_000), [])
    result.calls[0].completions[1].tool_calls[0].arguments["days"] = deep
    assert "Weather" in result.to_html()
