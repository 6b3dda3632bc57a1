"""How the page explains votes, agents and optimisations, in headless Chromium."""

import json
import re
from pathlib import Path
from random import Random

import pytest

from tests.export import jobs, runs
from tot import Budget, Result, Task, Thought, agent_task, answer_task, baseline, optimize_task
from tot.base.text import printable

pytestmark = pytest.mark.slow

PHONE = {"width": 390, "height": 844, "color_scheme": "dark"}


def tab_to(page, selector):
    """Press Tab until the focus is on `selector`, and then Enter."""
    target = page.locator(selector).first
    target.wait_for()
    for _ in range(30):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            page.keyboard.press("Enter")
            return
    raise AssertionError(f"the Tab key does not reach {selector}")


def part(page, title):
    return page.locator("#panel section", has=page.locator("h2", has_text=title))


def fits_sideways(page):
    return page.evaluate(
        "[document.body, byId('panel')].every((each) => each.scrollWidth <= each.clientWidth)"
    )


def test_why_a_vote_was_won_by_keyboard_on_a_phone(show, expect):
    page = show(jobs.spellings(), **PHONE)
    expect(page.locator(".card .words")).to_have_text(
        ["18Counted for 18", "17Counted for 17", "$18Counted for 18", "18.00Counted for 18"]
    )
    expect(page.locator(".why")).to_have_text(
        "It won with 3 of 4 votes (75%). The runner-up, 17, had 1."
    )
    expect(page.locator(".why")).to_be_in_viewport(ratio=1)
    page.keyboard.press("Enter")
    tab_to(page, "summary.won")
    expect(page.locator("summary.won")).to_contain_text("Written as 18 · $18 · 18.00")
    expect(page.locator(".tally .entry bdi")).to_have_text(["18", "$18", "18.00"])
    tab_to(page, ".entry:has-text('$18')")
    expect(page.locator(".why")).to_have_text("It answered $18, and counted for 18, which won.")
    own = page.locator(".box > div", has_text="This node's reply")
    expect(own).to_contain_text("Answer: $18")
    page.keyboard.press("Escape")
    expect(page.locator(".entry:has-text('$18')")).to_be_focused()
    assert fits_sideways(page)


def test_weights_add_up_and_an_unread_sample_is_marked(show, expect):
    page = show(jobs.doubts())
    expect(part(page, "Why the total is 5.01").locator(".weights > div")).to_have_text(
        [
            "VotersWeightReason",
            "31An ordinary vote.",
            "10.01It has a slip in its arithmetic.",
            "11No vote, but it adds to the total. No answer could be read from it.",
            "11No vote, but it adds to the total. It was empty.",
        ]
    )
    expect(page.locator("#item-3 [data-name=trouble]")).to_be_visible()
    page.click("summary.lost")
    expect(page.locator(".tally .entry")).to_contain_text(["No answer could", "It was empty."])
    page.click("#show-unparsed")
    expect(page.locator("#item-3")).to_have_attribute("aria-selected", "true")
    expect(page.locator(".bad")).to_contain_text("I cannot say.")

    page = show(runs.chameleon())
    expect(page.locator(".weights")).to_contain_text("A program and a solution agree on it")


def test_each_field_has_its_tally(show, expect):
    page = show(jobs.typed(), **PHONE)
    expect(page.locator(".field")).to_have_text(
        ["vendor", "total", "lines.0.item", "lines.0.count", "comment"]
    )
    expect(page.locator(".why")).to_contain_text("The closest, on vendor, was won with 2 of 3")
    expect(page.locator("summary:has-text('comment')")).to_contain_text("Free text")
    page.keyboard.press("Enter")
    tab_to(page, "summary:has-text('total')")
    expect(page.locator("[open] .tally .vote")).to_have_text(["18.02 · 67%", "81.01 · 33%"])
    tab_to(page, "[open] .tally summary:has-text('81.0')")
    tab_to(page, ".tally .entry")
    expect(page.locator("#item-2")).to_contain_text("total: 81.0Differs on 1 field")
    expect(page.locator(".fields dd").first).to_have_text("81.0 lost to 18.0")
    assert fits_sideways(page)


def test_every_item_that_was_voted_out_is_shown(show, expect):
    page = show(jobs.shopping())
    expect(page.locator("summary:has-text('left out')")).to_have_text(
        ["items postage: left out, 5 of 7", "items tax: left out, 6 of 7"]
    )
    expect(page.locator(".why")).to_contain_text("The closest, to leave out postage, was won")
    expect(page.locator("#item-4")).to_contain_text("tax: left out, 6 of 7Differs on 1 field")
    expect(page.locator(".card", has_text="Agrees with the answer")).to_have_count(4)
    page.click("#item-4")
    expect(page.locator(".fields dd").first).to_have_text("included, but voted out")
    expect(page.locator("body")).not_to_contain_text("(absent)", use_inner_text=True)


def test_an_escalation_says_when_and_why(show, expect):
    page = show(result := jobs.escalated())
    expect(page.locator(".why")).to_contain_text(f"{result.escalation} One reply of dear then")
    expect(page.locator(".card.answer")).to_contain_text("Escalated")
    expect(page.locator("#facts")).to_contain_text("scripted, dear")
    page.keyboard.press("End")
    expect(part(page, "Where it was proposed").locator("h3")).to_have_text("dear")


def test_which_action_ran_and_who_chose_it_by_keyboard_on_a_phone(show, expect, tmp_path):
    page = show(jobs.payment(tmp_path), **PHONE)
    expect(page.locator("#troubles")).to_have_text("1 failed tool call")
    expect(part(page, "Actions").locator(".caption")).to_have_text("Ran once · 2 of 3 votes")
    page.keyboard.press("Enter")
    tab_to(page, ".entry:has(.action)")
    expect(page.locator(".card.action")).to_be_in_viewport()
    expect(part(page, "Vote on this step").locator(".vote")).to_have_text(
        [
            'pay({"dollars": 40, "name": "Ada"})2 of 3Chosen by replies 1 and 3',
            'pay({"dollars": 400, "name": "Ada"})1 of 3',
        ]
    )
    voted = page.locator(".box .row", has_text="A vote for this step")
    expect(voted.locator(".quiet")).to_have_text(["Reply 1", "Reply 3"])
    assert fits_sideways(page)


def test_failed_replayed_and_unknown_calls_are_marked(show, expect, tmp_path):
    jobs.payment(tmp_path)
    page = show(jobs.payment(tmp_path))
    expect(page.locator(".card.action")).to_contain_text("Replayed · 2 of 3 votes")
    page.click("#show-tool")
    expect(page.locator("[aria-selected=true]")).to_contain_text("Failed · 1 of 3 votes")
    expect(page.locator(".vote.won")).to_have_text(['bill({"name": "Ada"})2 of 3'])
    page = show(jobs.payment(tmp_path / "other", hangs=True))
    page.get_by_role("button", name="1 unknown outcome").click()
    expect(page.locator(".why")).to_contain_text("it may have taken effect")


@pytest.mark.parametrize("width", [1280, 390])
def test_an_agents_answer_opens_in_view(show, expect, width):
    page = show(runs.reading(steps=8, length=100), width=width, height=720)
    expect(page.locator(".card.answer")).to_be_in_viewport(ratio=0.99)


def test_which_change_improved_a_program_by_keyboard_on_a_phone(show, expect):
    page = show(result := jobs.improvement(), **PHONE)
    best, parent = result.best, result.best.parent
    expect(part(page, "Best value")).to_contain_text(f"{result.value:g} from 106.5 at the start")
    expect(part(page, "Best value")).to_contain_text("lower is better")
    expect(page.locator("figcaption")).to_contain_text(f"${result.usage.cost:.2f}")
    page.keyboard.press("Enter")
    tab_to(page, "section:has(h2:text('latest first')) .entry")
    expect(page.locator(".status")).to_contain_text(f"{best.thought.kind.title()} · new best")
    changed = part(page, "What changed")
    new, old = best.state.splitlines(), parent.state.splitlines()
    expect(changed.locator("ins")).to_have_text([line for line in new if line not in old])
    expect(changed.locator("del")).to_have_text([line for line in old if line not in new])
    expect(changed.locator("ins b").first).to_have_text(new[5].split()[-1])
    expect(part(page, "Feedback on it").first).to_contain_text(best.verdicts[0])
    expect(part(page, "Feedback on its parent")).to_contain_text(parent.verdicts[0])
    tab_to(page, ".diff .gap")
    expect(changed).to_contain_text("def price(eggs):")
    assert fits_sideways(page)


def measured(*values):
    """An optimisation whose candidates have these values in turn. None is a crash."""
    task = optimize_task("Pick.", lambda text: +values[int(text)], "0")
    budget = Budget(calls=len(values) - 1)
    return runs.solved(task, lambda request: str(request.index + 1), budget=budget)


def test_each_rise_shows_its_difference(show, expect):
    page = show(measured(1, 1.1, 4.5, 2, 5))
    expect(part(page, "latest first").locator(".entry b")).to_have_text(["+0.5", "+3.4", "+0.1"])
    expect(part(page, "Largest improvement")).to_contain_text("from 1.1 to 4.5")


def test_a_saved_run_shows_its_gain_and_each_candidates_examples(show, expect, tmp_path):
    (result := jobs.tuning()).save(tmp_path / "run.json")
    page = show(Result.load(tmp_path / "run.json"))
    value, low, high = result.gain
    expect(page.locator(".gain")).to_have_text(
        f"Gain: {value:+.3g} (95%: {low:+.3g} to {high:+.3g}) on 50 held-out examples"
    )
    expect(part(page, "Best value").locator(".lead")).to_have_text(f"{result.value:g}")
    expect(page.locator("#troubles")).to_have_text("1 failed candidate")
    for node in result.nodes:
        expect(page.locator(f"#item-{node.id}")).to_contain_text(f"{node.evaluations} examples")


def test_failed_candidates_are_counted_marked_and_found(show, expect):
    page = show(measured(1, None, 2, None, 3))
    expect(page.locator("#troubles")).to_have_text("2 failed candidates")
    page.click("#show-candidate")
    expect(page.locator("#tab-found")).to_have_text("Found 1 of 2")
    expect(page.locator("[aria-selected=true] .caption.warn")).to_contain_text("failed")
    expect(page.locator("#panel")).to_contain_text("TypeError")
    page.fill("#search", "failed")
    expect(page.locator(".entry", has_text="Card: ")).to_have_count(2)


def test_search_finds_every_word_on_the_page(show, expect, tmp_path):
    page = show(result := jobs.payment(tmp_path))
    action = next(node.id for node in result.nodes if node.thought.kind == "action")
    for query in ("ran once", "scripted"):
        page.fill("#search", query)
        expect(page.locator(".entry mark").first).to_have_text(query, ignore_case=True)
        page.keyboard.press("Escape")
    expect(page.locator("#panel")).to_contain_text("Totals")
    words = page.inner_text("body").split()
    page.click(f"#item-{action}")
    expect(page.locator("#panel")).to_contain_text("Vote on this step")
    words += page.inner_text("#panel").split()
    missing = page.evaluate(
        """async ([words, item]) => {
          const run = new Run(JSON.parse(byId("data").textContent));
          const find = (word) => findHits(run, patternFor(word), item);
          const hits = await Promise.all(words.map(find));
          return words.filter((_, place) => !hits[place].length);
        }""",
        [sorted({word for word in words if re.fullmatch("[A-Z]?[a-z]+|[A-Z]+", word)}), action],
    )
    assert missing == []


def test_a_card_with_a_warning_keeps_its_word(show):
    async def generator(state, ctx):
        ctx.unparsed(*await ctx.sample("Go on."))
        return [Thought(f"h{state + 1}. {word}", state + 1) for word in ("mommy", "wowee")]

    task = Task(
        root=0, depth=3, generator=generator, evaluator=lambda states, ctx: [0.5] * len(states)
    )
    labels = show(runs.solved(task, str, b=1)).locator(".card:has([data-name=trouble]) .label")
    assert labels.count() > 1
    assert labels.evaluate_all("(all) => all.every((one) => one.scrollHeight === one.clientHeight)")


def test_a_click_on_a_rise_opens_its_candidate(show, expect):
    page = show(result := jobs.improvement())
    for place in (0, 2, -1):
        mark = page.locator(".rise").nth(place)
        value = mark.get_attribute("aria-label").split()[0]
        mark.click()
        expect(page.locator("[aria-selected=true] .score")).to_have_text(value)
        page.click("#tab-run")
    assert float(value) == result.value
    page.locator(".plot").click(position={"x": 0, "y": 1})  # beside the start, which has no mark
    expect(page.locator(".why")).to_contain_text("The search started from it")


def test_the_starts_value_fits_its_card(show):
    task = optimize_task("Pick.", lambda text: -1234567.5, "start")
    page = show(runs.solved(task, str, budget=Budget(calls=1)))
    card, value = (page.locator(each).bounding_box() for each in ("#item-0", "#item-0 .score"))
    assert value["x"] + value["width"] < card["x"] + card["width"]


def test_a_repair_is_a_diff(show, expect):
    page = show(runs.code())
    expect(page.locator("#item-1 .warn")).to_have_text("Failed the check · passes 1 of 2 tests")
    page.keyboard.press("End")
    expect(page.locator(".diff ins")).to_have_text("return max(a, -a)")
    expect(part(page, "Feedback on its parent")).to_contain_text("size(-3)")


def test_a_diff_is_shortest_and_gives_both_texts_back(show):
    def common(a, b):
        row = [0] * (len(b) + 1)
        for x in a:
            above, row = row, [0]
            for n, y in enumerate(b):
                row.append(above[n] + 1 if x == y else max(above[n + 1], row[n]))
        return row[-1]

    random = Random(0)
    pairs = [[random.choices("abc", k=random.randrange(12)) for _ in "ab"] for _ in range(200)]
    unrelated = [[f"{side}{n}" for n in range(900)] for side in "ab"]
    found = show(jobs.merge()).evaluate(
        "(text) => JSON.stringify(JSON.parse(text).map(([a, b]) => diff(a, b)))",
        json.dumps([*pairs, unrelated]),
    )
    for (a, b), parts in zip([*pairs, unrelated], json.loads(found), strict=True):
        for side, whole in {"removed": a, "added": b}.items():
            assert [each for run in parts for each in run.get("same") or run[side]] == whole
        assert sum(len(run.get("same", ())) for run in parts) == common(a, b)


def test_code_is_told_from_prose_whatever_its_indent(show):
    code = [
        "def f(x):\n return x",
        "if (x) {\n  y();\n}",
        "import os\nprint(os.sep)",
        "def f(x): return x",
        "SELECT a\nFROM b;",
        '{"a": 1}',
    ]
    prose = [
        "18",
        "4 + 9 = 13 (left: 10 13 13)",
        "The kettle was warm.\n\nNobody saw the ferry (it had left).",
        "Steps:\n1. Boil it.\n2. Wait.",
        " Mild",
    ]
    found = show(jobs.merge()).evaluate("(texts) => texts.filter(looksLikeCode)", code + prose)
    assert found == code


@pytest.mark.parametrize("in_notebook", [False, True])
def test_copy(show, expect, in_notebook):
    result = jobs.improvement(calls=4)
    html = f'<meta charset="utf-8">{result._repr_html_()}' if in_notebook else None
    page = show(result, html=html)
    frame = page.frames[-1]
    frame.click(".copy")
    expect(frame.locator(".copy")).to_have_text("Copied")
    page.evaluate("document.body.prepend(document.createElement('textarea'))")
    page.focus("textarea")
    page.keyboard.press("ControlOrMeta+v")
    expect(page.locator("textarea")).to_have_value(result.answer)


def test_the_enlarged_panel_shows_a_text_whole(show, expect):
    program = "def f():\n" + "  step()\n" * 80
    task = Task(root="", depth=1, generator=lambda state, ctx: [Thought(program, program)])
    page = show(runs.solved(task, str))
    is_whole = "(box) => box.scrollHeight === box.clientHeight"
    assert not page.locator("#panel pre").evaluate(is_whole)
    page.keyboard.press("w")
    assert page.locator("#panel pre").evaluate(is_whole)


def test_five_thousand_candidates_make_few_elements(show, expect):
    page = show(result := jobs.climb(5_000))
    expect(page.locator(".lead").first).to_have_text("5,000")
    assert page.locator("body *").count() < 1_000
    page.fill("#search", "what a basket")
    page.keyboard.press("Shift+Enter")
    hits = len(result.nodes) + 1  # and the answer
    expect(page.locator("#tab-found")).to_have_text(f"Found {hits:,} of {hits:,}")
    page.click("#tab-found")
    expect(page.locator(".entry")).to_have_count(hits % 100)
    page.get_by_role("button", name="Show earlier").click()
    expect(page.locator(".entry")).to_have_count(100)


def test_answers_and_results_stay_text(show, expect, tmp_path):
    def say() -> str:
        """Say something."""
        return runs.HOSTILE

    def reply(request):
        return jobs.calling("say") if len(request.messages) < 3 else f"Answer: {runs.HOSTILE}"

    for result in (
        runs.solved(agent_task("Speak.", [say], run_id="1", journal=tmp_path), reply),
        runs.solved(baseline("Speak.", "self_consistency", k=2), lambda _: "Answer: <img src=x>"),
        runs.solved(
            answer_task("Speak.", output=dict[str, str], k=2),
            lambda _: json.dumps({"<img src=x>\x1b": "<img src=x>"}),
        ),
    ):
        page = show(result)
        page.click("summary.vote")
        expect(page.locator("[open] > div")).to_contain_text("<img src=x")
        page.keyboard.press("Escape")
        page.keyboard.press("End")
        expect(page.locator(".status")).to_be_visible()
        assert page.locator("img").count() == 0
        assert page.text_content("body") == printable(page.text_content("body"))


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_runs_of_earlier_releases_open(show, expect, version):
    result = Result.load(Path(__file__).parents[1] / "fixtures" / version / "run.json")
    page = show(result)
    expect(page.locator(".vote > :first-child")).to_have_text(list(result.tally))
    page.keyboard.press("End")
    expect(page.locator(".status")).to_contain_text(f"Node {result.best.id} ·")
