"""The page's tree and controls, in headless Chromium."""

import re

import pytest

from benchmarks.viewer.large import large_search
from tests.export import runs
from tot import Budget, FunctionModel, Task, Thought, solve_sync
from tot.base.text import printable

pytestmark = pytest.mark.slow


def cards(page, kind=""):
    return page.locator(f".card{kind}")


@pytest.mark.parametrize("make", [runs.game24, runs.crossword, runs.writing, runs.chameleon])
def test_click_a_node_and_move_the_slider(show, expect, make):
    result = make()
    page = show(result)
    assert result.stop_reason == "solved"
    node = result.best.lineage[0]
    page.click(f"#item-{node.id} .label")
    panel = page.locator("#panel")
    expect(panel).to_contain_text(f"Node {node.id} · depth 1")
    expect(panel).to_contain_text(node.thought.text)
    for call in (*node.calls, *result.nodes[0].calls):
        expect(panel).to_contain_text(call.request.prompt)
        expect(panel).to_contain_text(call.completions[0].text)
        expect(panel).to_contain_text(f"{call.usage.prompt_tokens:,} in")

    page.fill("#slider", "0")
    expect(cards(page)).to_have_count(1)
    page.fill("#slider", "3")  # the root is expanded, and two thoughts are proposed
    expect(cards(page)).to_have_count(3)
    page.fill("#slider", str(len(result.events)))
    expect(page.locator(f"#item-{result.best.id}.path")).to_be_visible()


def test_tasks_draw_their_states(show, expect):
    page = show(result := runs.crossword())
    expect(page.locator(".grid td")).to_have_text(list("HEARTEMBERABUSERESINTREND"))
    page.click(f"#item-{result.best.lineage[1].id} .label")
    expect(page.locator(".grid td.changed")).to_have_text(list("EMBER"))

    page = show(result := runs.chameleon())
    page.click(f"#item-{result.best.id} .label")
    drawing = result.draw(result.state)
    expect(page.locator("#panel .box").first.locator("h3")).to_have_text(list(drawing))
    expect(page.locator("#panel")).to_contain_text(drawing["program_generator"])


def test_kinds_differ_by_more_than_colour(show, expect):
    page = show(runs.game24(), height=3200)  # room for every card, in any font
    shape = """(card) => {
        const style = getComputedStyle(card);
        return [style.borderTopStyle, style.borderTopWidth, style.borderRadius].join()
    }"""
    kinds = [".path", ".expanded:not(.path)", ".open", ".dropped", ".merged"]
    assert len({cards(page, kind).first.evaluate(shape) for kind in kinds}) == len(kinds)
    cards(page, ".dropped").first.click()
    expect(page.locator("#panel")).to_contain_text("Pruned: outranked")
    cards(page, ".merged").first.click()
    expect(page.locator("#panel")).to_contain_text("Same state as")


def test_totals_by_purpose(show, expect):
    page = show(result := runs.game24())
    for purpose, usage in result.usage_by_purpose.items():
        figures = [f"{n:,}" for n in (usage.calls, usage.prompt_tokens, usage.completion_tokens)]
        expect(page.locator(f"tr.{purpose} td")).to_have_text([*figures, f"${usage.cost:.4f}"])


def test_unparsed_replies_are_one_click_away(show, expect):
    page = show(result := runs.game24())
    page.get_by_role("button", name=f"{result.unparsed} unparsed").click()
    expect(page.locator("#panel .bad").first).to_contain_text("Let me think about that.")
    page.click("#tab-found")
    expect(page.locator(".entry")).to_have_count(result.unparsed)


def test_search_looks_in_thoughts_and_replies(show, expect):
    page = show(result := runs.game24())
    page.keyboard.type("/THINK about")
    expect(page.locator("#tab-found")).to_have_text(f"Found {result.unparsed}")
    page.fill("#search", "(left: 24)")
    page.keyboard.press("Enter")
    expect(page.locator(f"#item-{result.best.id}.found")).to_have_attribute("aria-selected", "true")
    page.keyboard.press("Escape")
    expect(cards(page, ".found")).to_have_count(0)


def test_the_replay_shows_backtracking(show, expect):
    page = show(result := runs.backtracking())
    page.fill("#slider", "0")
    captions = []
    for _ in result.events:
        page.keyboard.press("]")
        captions.append(page.inner_text("#caption"))
    assert [caption for caption in captions if "xpanded" in caption] == [
        "Expanded · Start",
        "Expanded · a",
        "Expanded · aa",
        "Backtracked and expanded · b",
        "Expanded · bb",
    ]
    assert "Pruned: below threshold · ab" in captions
    page.click("#play")
    expect(page.locator("#caption")).not_to_contain_text("End of the search")
    expect(page.locator("#caption")).to_contain_text("End of the search")


def test_keyboard_folding_panning_and_zooming(show, expect):
    page = show(result := runs.backtracking())
    expect(cards(page)).to_have_count(len(result.nodes))
    for key in ("Home", "ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator('[aria-selected="true"] .label')).to_have_text("a")
    page.keyboard.press("Space")
    expect(cards(page)).to_have_count(len(result.nodes) - 6)
    page.click('[aria-selected="true"] .knob')
    expect(cards(page)).to_have_count(len(result.nodes))

    def root():
        page.evaluate("new Promise(requestAnimationFrame)")
        return page.locator("#item-0").bounding_box()

    before = root()
    page.mouse.move(700, 600)
    page.mouse.down()
    page.mouse.move(760, 640, steps=3)
    page.mouse.up()
    assert (root()["x"], root()["y"]) == (before["x"] + 60, before["y"] + 40)
    page.keyboard.press("-")
    assert root()["width"] < before["width"]


def test_text_stays_text(show, expect):
    page = show(result := runs.hostile())
    for node in result.nodes:
        page.click(f"#item-{node.id} .label")
        expect(page.locator("#panel")).to_contain_text(f"Node {node.id} ")
        expect(page.locator("#panel")).to_contain_text(printable(node.thought.text))
    page.fill("#search", "<img src=x")
    expect(page.locator("mark").first).to_have_text("<img src=x")
    assert page.locator("img").count() == 0
    assert page.title().startswith("</script><img")


def test_themes_and_a_narrow_window(show):
    page = show(runs.game24(), width=360, height=740, color_scheme="dark")
    red = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])"
    assert page.evaluate(red) < 50
    page.click("#theme")
    assert page.evaluate(red) > 200
    page.reload()
    assert page.evaluate(red) > 200
    for part in ("#search", "#stage", "#slider", "#panel", "#fit"):
        box = page.locator(part).bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 360
        assert 0 <= box["y"] < box["y"] + box["height"] <= 740


@pytest.mark.parametrize(("width", "height"), [(390, 844), (320, 568), (667, 375)])
def test_on_a_phone_the_panel_has_room_and_can_grow(show, expect, width, height):
    page = show(runs.game24(), width=width, height=height)
    panel = page.locator("#panel")
    before = panel.bounding_box()
    assert before["height"] > 180
    page.click("#enlarge")
    after = panel.bounding_box()
    assert after["width"] * after["height"] > 1.2 * before["width"] * before["height"]
    assert after["y"] + after["height"] <= height
    page.click("#enlarge")
    assert panel.bounding_box() == before
    expect(page.locator("#item-0")).to_be_in_viewport()


def test_the_found_list_keeps_its_place(show, expect):
    task, options = large_search(300)
    page = show(solve_sync(task, **options))
    page.fill("#search", "move to")
    page.get_by_role("button", name="Show more").click()
    page.locator(".entry").nth(150).scroll_into_view_if_needed()
    place = page.locator("#panel").evaluate("panel => panel.scrollTop")
    page.locator(".entry").nth(150).click()
    expect(page.locator("#tab-found")).to_contain_text("Found 151 of")
    page.click("#tab-found")
    expect(page.locator(".entry").nth(150)).to_have_attribute("aria-current", "true")
    assert page.locator("#panel").evaluate("panel => panel.scrollTop") == place > 0
    page.keyboard.press("Home")
    page.keyboard.press("n")
    expect(page.locator("#tab-found")).to_contain_text("Found 152 of")


def test_ten_thousand_nodes_make_few_elements_and_all_are_in_reach(show, expect):
    task, options = large_search(10_000)
    page = show(result := solve_sync(task, **options))
    page.get_by_role("button", name="Unfold all").click()
    last = result.nodes[-1]
    page.fill("#search", last.thought.text)
    page.locator(".entry", has_text=last.thought.text).filter(has=page.locator("bdi mark")).click()
    expect(page.locator(f"#item-{last.id}")).to_be_in_viewport()
    assert cards(page).count() < 300
    page.click("#fit")
    expect(cards(page)).to_have_count(0)
    page.mouse.click(500, 400)
    expect(page.locator('[aria-selected="true"]')).to_be_in_viewport()


@pytest.mark.parametrize(
    ("depth", "branches", "nodes"), [(3000, 1, 3001), (1, 3000, 3001), (1, 1, 1)]
)
def test_extreme_shapes(show, expect, depth, branches, nodes):
    async def generator(state, ctx):
        return [Thought(f"step {state}.{n}", state + 1) for n in range(branches)]

    task = Task(root=0, depth=depth, generator=generator)
    result = solve_sync(task, model=FunctionModel(str), budget=Budget(nodes=nodes))
    page = show(result)
    page.keyboard.press("End")
    expect(page.locator(f"#item-{result.best.id}")).to_be_in_viewport()
    expect(page.locator("#panel")).to_contain_text(re.compile(rf"depth {result.best.depth}(?!\d)"))


def test_it_works_in_a_notebooks_frame(show, expect):
    result = runs.game24()
    frame = show(result, html=f'<meta charset="utf-8">{result._repr_html_()}').frames[-1]
    frame.click(f"#item-{result.best.id} .label")
    expect(frame.locator("#panel")).to_contain_text("Verified")
    frame.click("#theme")  # the frame may not use storage
    expect(frame.locator("html")).to_have_attribute("data-theme", "dark")


def test_escape_and_folding_keep_the_selection(show, expect):
    page = show(result := runs.game24(), width=1280, height=500)
    selected = page.locator("[aria-selected=true]")
    page.fill("#search", result.nodes[-1].thought.text)
    page.keyboard.press("Shift+Enter")
    name = selected.get_attribute("id")
    for key, tab in [("Escape", "node"), ("f", "node"), ("f", "node"), ("Escape", "run")]:
        page.keyboard.press(key)
        page.evaluate("new Promise(requestAnimationFrame)")
        expect(selected).to_have_id(name)
        expect(selected).to_be_in_viewport()
        expect(page.locator(f"#tab-{tab}")).to_have_attribute("aria-pressed", "true")


def test_f_folds_and_unfolds_with_a_node_selected_off_the_path(show, expect):
    page = show(result := runs.game24(), height=3200)
    node = next(n for n in result.nodes if n.depth == 2 and n.parent not in result.best.lineage)
    page.click(f"#item-{node.id} .label")
    for words in ("Unfold all", "Fold to path"):
        page.keyboard.press("f")
        expect(page.locator("#fold")).to_have_text(words)
        expect(page.locator(f"#item-{node.id}")).to_be_in_viewport()


def test_the_replay_has_speeds(show, expect):
    page = show(runs.backtracking())
    page.clock.install()
    page.clock.pause_at(2**31)
    page.keyboard.press("p")
    for keys, step in [("", 6), (">", 18), ("<<", 21)]:
        page.keyboard.type(keys)
        page.clock.run_for(1040 if step == 6 else 1000)
        expect(page.locator("#slider")).to_have_value(str(step))
    expect(page.locator("#speed")).to_have_value("0.5")
