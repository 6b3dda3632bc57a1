"""What the page's panel tells, in headless Chromium."""

import pytest

from tests.export import runs
from tot import BFS, Result, Score, Task, Thought
from tot.base.text import printable
from tot.events import Added

pytestmark = pytest.mark.slow


def pick(page, node):
    """Select a node, even one that is folded away or off the screen."""
    if page.inner_text("#fold") == "Unfold all":
        page.click("#fold")
    page.dispatch_event(f"#item-{node.id} .label", "click")
    page.get_by_text(f"Node {node.id} ·").wait_for()


def step_of(result, node):
    return list(result.events).index(Added(node)) + 1


@pytest.mark.parametrize("make", [runs.game24, runs.writing, runs.chameleon])
def test_the_panel_follows_the_replay(show, expect, make):
    page = show(result := make())
    for node in result.best.lineage[:-1]:
        page.fill("#slider", str(step_of(result, node)))
        top = page.locator("#panel section").first
        expect(top).to_contain_text(f"Node {node.id} ·")
        expect(top.locator(".tag")).to_have_text("Unexpanded")
    page.fill("#slider", str(len(result.events)))
    expect(page.locator("#tab-run")).to_have_attribute("aria-pressed", "true")


def test_the_grid_follows_play(show, expect):
    page = show(result := runs.crossword())
    page.clock.install()
    page.clock.pause_at(2**31)
    pick(page, result.nodes[2])
    page.fill("#slider", "0")
    expect(page.locator(".grid td")).to_have_text([""] * 25)
    page.click("#play")
    page.clock.run_for(400)  # two steps: the root is expanded, and a word is proposed
    expect(page.locator(".grid td")).to_have_text([*"LUNGS", *[""] * 20])
    expect(page.locator(".grid")).to_be_in_viewport(ratio=1)


def test_a_path_entry_stays_in_the_replay(show, expect):
    page = show(result := runs.game24())
    node = result.best.lineage[1]
    page.fill("#slider", "1")
    page.click("#tab-run")
    page.locator(".entry", has_text=node.thought.text).click()
    expect(page.locator("#panel")).to_contain_text(f"Node {node.id} ·")
    expect(page.locator("#slider")).to_have_value(str(step_of(result, node)))


def test_a_crossword_lists_the_answers_own_words(show, expect):
    page = show(result := runs.unfinished_crossword())
    words = [step.text for step in result.path]
    assert result.best.thought.text not in words
    expect(page.locator(".entry bdi")).to_have_text(words)
    expect(page.locator(".card.path .label")).to_have_text(words)
    expect(page.locator("body")).not_to_contain_text("Best path")
    expect(page.locator(".note")).to_contain_text("Of the 4 words offered anywhere")


def test_a_threshold_is_named_and_a_reused_verdict_links_to_its_call(show, expect):
    page = show(result := runs.crossword(), height=2400)
    panel = page.locator("#panel")
    pick(page, next(node for node in result.nodes if node.dropped == "threshold"))
    expect(page.locator(".why")).to_have_text("Its score was below the threshold, 0.05.")

    first, second = result.best.lineage[:2]
    pick(page, second)
    page.get_by_role("button", name="h1 HEART: sure reused").click()
    expect(panel).to_contain_text(f"Node {first.id} ·")
    expect(page.locator(".box.sought")).to_contain_text("Cells: H E A R T")


def test_each_ballot_shows_what_it_chose(show, expect):
    page = show(result := runs.writing())
    plan, passage = result.best.lineage
    assert len({call.completions[0].text for call in plan.calls if call.readings}) == 3
    pick(page, plan)
    expect(page.locator(".verdicts")).to_have_text("3 of 3 votes")
    expect(page.locator(".reading")).to_have_text(["A vote for this node"] * 3)

    pick(page, next(node for node in plan.children if node is not passage))
    expect(page.locator(".verdicts")).to_contain_text("0 of 3 votes")
    expect(page.locator(".verdicts")).to_contain_text("keeps the rule on endings: 0.50 for that")
    page.locator(".reading .link").first.click()
    expect(page.locator("#panel")).to_contain_text(f"Node {passage.id} ·")


def test_a_lost_tie_is_called_a_tie(show, expect):
    page = show(result := runs.scored({"a": 0.5, "b": 0.5, "aa": 1.0}, BFS(b=1)))
    pick(page, result.nodes[2])
    expect(page.locator(".why")).to_contain_text("The tie went to the one proposed first.")
    page.click(".rival .link")
    expect(page.locator(".why")).to_contain_text("It was kept. It tied")


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (390, 844)])
def test_an_error_and_the_notes_are_in_view(show, expect, width, height):
    page = show(runs.refused(), width=width, height=height)
    expect(page.locator("#facts")).to_contain_text("Interrupted by an error")
    for text in ("401: the API key was refused", "A default plan ran."):
        expect(page.locator(".note", has_text=text).first).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("make", [runs.self_consistency, runs.chameleon])
def test_a_vote_shows_its_tally(show, expect, make):
    page = show(result := make())
    assert result.tally
    expect(page.locator(".vote > :first-child")).to_have_text(list(result.tally))
    expect(page.locator(".vote").first).to_contain_text(f"{result.share:.0%}")
    expect(page.locator(".why")).to_contain_text("It won with")
    expect(page.locator(".note")).to_have_text(list(result.notes))


def test_search_finds_the_answer_verdicts_reasons_and_notes(show, expect):
    def evaluator(states, ctx):
        return [Score(0.9, ("splendid",)) if state == "a" else 0.1 for state in states]

    changes = {"evaluator": evaluator, "answer": lambda path: "xyzzy", "notes": ["Mind the gap."]}
    page = show(runs.scored({"a": 0, "b": 0}, BFS(b=1), **changes))
    for query, hit in {
        "splendid": "Verdict: splendid",
        "outranked": "Why: Pruned: outranked",
        "last node kept": "Why: ",
        "the gap": "Note: Mind the gap.",
        "xyzzy": "Answer: xyzzy",
    }.items():
        page.fill("#search", query)
        expect(page.locator(".entry mark")).to_have_text([query])
        expect(page.locator(".entry small")).to_contain_text(hit)
    page.keyboard.press("Enter")
    expect(page.locator(".lead mark")).to_have_text("xyzzy")


@pytest.mark.parametrize("city", ["Paris", runs.HOSTILE], ids=["plain", "hostile"])
def test_a_conversation_with_tools_and_logprobs(show, expect, tmp_path, city):
    runs.conversation(city).save(tmp_path / "run.json")
    page = show(Result.load(tmp_path / "run.json"))
    expect(page.locator("#troubles")).to_have_text("1 unparsed")  # a tool call is not empty
    page.fill("#search", "drizzle")
    page.keyboard.press("Enter")
    turns = page.locator("details[open] .turn")
    expect(turns.locator(".quiet")).to_have_text(["user", "assistant", "tool", "user"])
    expect(turns.first).to_contain_text(printable(city))
    expect(turns.nth(1)).to_contain_text('get_weather({"city": ')
    panel = page.locator("#panel")
    for text in ("Look up the weather.", "Forecast: Mild", '"days": 1})', "Read as: A mild day"):
        expect(panel).to_contain_text(text)
    expect(page.locator(".bad")).to_contain_text('Broken tool callget_weather({"city": "Par)')
    expect(page.locator(".tokens span")).to_contain_text(["' Mild'", "60.0%", "30.0%"])
    assert page.locator("img").count() == 0


def test_a_combined_thought_links_to_its_sources(show, expect):
    page = show(result := runs.combined())
    expect(page.get_by_text("Combined from")).to_be_visible()
    pick(page, result.best)
    sources = page.locator("dt:text-is('Combines') + dd .link")
    expect(sources).to_have_text(["draft a", "draft b", "draft c"])
    sources.last.click()
    expect(page.locator("dt:text-is('Combined into') + dd")).to_have_text("all three")


def test_a_program_shows_its_failing_tests(show, expect):
    page = show(result := runs.code())
    expect(page.locator("#panel pre").first).to_have_text(result.answer)
    page.fill("#search", "size(-3) == 3")
    page.keyboard.press("Enter")
    expect(page.locator(".verdicts .long")).to_contain_text("assert size(-3) == 3")


def test_an_agents_step_shows_the_call_and_its_result(show, expect):
    page = show(result := runs.agent())
    pick(page, result.best.lineage[0])
    page.get_by_text("Conversation", exact=True).click()
    turns = page.locator("details[open] .turn")
    expect(turns).to_contain_text(["Oslo?", 'population({"city": "Oslo"})', "717000"])


def test_a_long_conversation_is_shown_whole_from_its_shared_texts(show, expect):
    page = show(result := runs.reading(steps=4, length=7_000))
    assert '"shared":null' not in result.to_html()
    pick(page, result.best)
    page.get_by_text("Conversation", exact=True).click()
    results = [turn["content"] for turn in result.state.messages if turn["role"] == "tool"]
    shown = page.locator("details[open] .turn pre").all_text_contents()
    assert [text for text in shown if text.startswith("Page")] == results
    expect(page.locator("pre", has_text="User: Read.")).to_contain_text("Page 3 😀")


def test_the_grid_stays_in_place_through_a_replay(show):
    page = show(result := runs.crossword(), width=1100)
    tops = set()
    for step in range(1, min(len(result.events), 16)):
        page.evaluate("byId('panel').replaceChildren()")
        page.fill("#slider", str(step))
        tops.add(page.locator(".grid").bounding_box()["y"])
    assert len(tops) == 1


def test_a_piece_of_the_answer_leads_to_the_proposal_that_counted(show, expect):
    def generator(state, ctx):
        words = {"": {"x": 0.1, "y": 0.5}, "y": {"x": 0.9}}.get(state, {})
        return [Thought(word, state + word, prior=prior) for word, prior in words.items()]

    pieces = [Thought("x", "x", prior=0.9), Thought("z", "xz")]
    task = Task(root="", depth=2, generator=generator, choose=lambda nodes: pieces)
    page = show(runs.solved(task, str))
    page.locator(".entry", has_text="prior 0.9").click()
    expect(page.locator("dt:text-is('Prior') + dd")).to_have_text("0.9")
