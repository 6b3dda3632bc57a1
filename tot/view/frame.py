"""One picture of a search for a terminal: a heading, part of the tree, and the spend."""

from collections.abc import Callable
from typing import Any

from rich.text import Text

from tot.core.tree import Node
from tot.core.usage import format_dollars, plural
from tot.export.cards import Card, find_cards, gist_of, step_card
from tot.export.labels import (
    DROPPED,
    describe_answer_value,
    describe_gain,
    describe_value,
    describe_vote,
    format_value,
    one_line,
    tally_lines,
)
from tot.export.values import Metrics
from tot.result import Result
from tot.view.outline import OutlineRow, outline
from tot.view.progress import Progress

_MAX_WIDTH = 110
_SNUG_WIDTH = 72
_BESIDE_A_THOUGHT = 32
_LIVE_ROWS = 20
_FINAL_ROWS = 12
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_ACCENT = "green"

ASCII = str.maketrans("├└│─●○×✓◆━·…−→" + _SPINNER, "+`|-*ox!#=-~->" + "|/-\\|/-\\|/")
"""Stand-ins for terminals that cannot show our glyphs."""


def draw_frame(progress: Progress, width: int, height: int, result: Result | None) -> list[Text]:
    """Return at most `height` lines of at most `width` cells; with a `result`, the last picture."""
    width = min(width, _MAX_WIDTH)
    footer = [_counts(progress, result), *_spend(progress, width)]
    if result is not None and (vote := describe_vote(result)):
        tally = " · ".join(tally_lines(result, 4, 16))
        footer.insert(0, Text.assemble(f"{_how_chosen(result)} with {vote}  ", (tally, "dim")))
    if value := _best_value(progress, result):
        footer[:0] = [Text(value, f"bold {_ACCENT}"), *map(Text, _findings(result))]
    if progress.note and result is None:
        footer.append(Text(one_line(progress.note, width), "yellow"))
    gap = [Text()] if height >= len(footer) + 10 else []
    room = min(height - 1 - len(footer) - 2 * len(gap), _FINAL_ROWS if result else _LIVE_ROWS)
    rows = _rows(progress, width, room, result)
    cards = find_cards(result) if result and (result.ballots or result.measurement) else {}
    words = {row.node: _words(row.node, cards.get(row.node), width) for row in rows}
    # Scores stay near short thoughts, however wide the window is.
    longest = max((len(row.guide) + len(words[row.node]) for row in rows), default=width)
    inner = min(width, max(longest + _BESIDE_A_THOUGHT, _SNUG_WIDTH))
    tree = [_row(row, words[row.node], inner, is_top=row is rows[0]) for row in rows]
    if tree:
        tree = [*gap, *tree, *gap]
    lines = [_heading(progress, inner, result), *tree, *footer][:height]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def summarize(progress: Progress, result: Result | None) -> str:
    """Say in one plain line where a search stands."""
    parts = [plural(progress.nodes, "node"), str(progress.usage), *_call_counts(progress)]
    line = f"[{_clock(progress.seconds)}] {', '.join(parts)}"
    if value := _best_value(progress, result):
        return "; ".join([line, value, *([*_findings(result), _ending(result)] if result else [])])
    if result is not None:
        vote = describe_vote(result)
        ending = _ending(result) + " by escalating" * bool(result.escalation)
        return f"{line}; {ending}" + (f", with {vote}" if vote else "")
    for node in progress.frontier(1):
        if node.parent is not None:
            score = "" if node.score is None else f", score {node.score:.2f}"
            return f"{line}; best at depth {node.depth}{score}: {one_line(node.thought.text, 60)}"
    return line


def _how_chosen(result: Result) -> str:
    if result.escalation:
        return f"escalated to {one_line(result.answered_by or 'another model', 30)},"
    return "closest field won" if result.field_ballots else "won"


def _best_value(progress: Progress, result: Result | None) -> str:
    if result and result.value is not None:
        return f"best value {describe_answer_value(result)}"
    best = progress.best
    return "" if best is None else f"best value {describe_value(best, progress.root)}"


def _findings(result: Result | None) -> list[str]:
    """Say what an optimiser gained, and how many of its candidates failed."""
    if result is None:
        return []
    failed = len(Metrics(result).failed)
    lines = describe_gain(result), f"{plural(failed, 'candidate')} failed" if failed else None
    return list(filter(None, lines))


def _heading(progress: Progress, width: int, result: Result | None) -> Text:
    clock = _clock(progress.seconds)
    if result is None:
        mark = Text(_SPINNER[int(progress.seconds * 8) % len(_SPINNER)], _ACCENT)
    else:
        mark = Text("×", "yellow") if result.answer is None else Text("✓", _ACCENT)
        clock = f"{_ending(result)} · {clock}"
    title = one_line(progress.root.thought.text, width) or "Search"
    return _spread(Text.assemble(mark, " ", (title, "bold")), Text(clock, "dim"), width)


def _ending(result: Result) -> str:
    words = {"exhausted": "nothing left to try", "budget": "budget spent"}
    return words.get(result.stop_reason, result.stop_reason)


def _rows(progress: Progress, width: int, room: int, result: Result | None) -> list[OutlineRow]:
    if room < 1 or progress.nodes == 1:
        return []
    frontier = progress.frontier(room)
    tip = result.best if result else progress.best or next(iter(frontier), progress.last_expanded)
    levels = max(2, min(room * 2 // 3, width // 6))
    return outline(tip, [] if result else frontier, room, levels)


def _words(node: Node[Any], card: Card | None, width: int) -> str:
    """Say what a node is. What matters most goes first, as the line may be cut."""
    thought = node.thought
    if node.parent is None:
        return "start"
    if card := card or step_card(node):
        return one_line(f"[{card.caption}] {card.label}", width)
    if node.metric is not None and thought.kind:
        old = node.parent.state
        gist = gist_of(old, str(thought.text)) if isinstance(old, str) else ""
        return one_line(f"[{thought.kind}] {gist or thought.text}", width)
    combines = f"[combines {len(thought.sources):,}] " if thought.sources else ""
    return combines + one_line(thought.text, width)


def _row(row: OutlineRow, words: str, width: int, *, is_top: bool) -> Text:
    node = row.node
    if node.dropped:
        mark = "×"
    elif node.final:
        mark = "✓" if node.verified else "◆"
    else:
        mark = "●" if node.expansions else "○"
    style = f"bold {_ACCENT}" if row.on_path else "dim" if node.dropped else ""
    if is_top and node.parent is not None:
        words = f"… step {node.depth:,}: {words}"
    left = Text.assemble((row.guide, "dim"), (f"{mark} {words}", style))

    right = Text()
    if width >= 60:
        more = f"+{row.hidden:,} more" if row.hidden else ""
        right.append((DROPPED[node.dropped] if node.dropped else more) + "  ", "dim")
    if node.score is None:
        right.append(" " * (10 if width >= 60 else 4))
        return _spread(left, right, width)
    if node.metric is not None:
        return _spread(left, right.append(f"{format_value(node.metric):>10}", style), width)
    if width >= 60:
        right.append_text(_bar(node.score, 5, style)).append(" ")
    return _spread(left, right.append(f"{node.score:.2f}", style), width)


def _counts(progress: Progress, result: Result | None) -> Text:
    counts = {
        "open": progress.open if result is None else 0,
        "dropped": progress.dropped,
        "merged": progress.merged,
    }
    parts = [f"{count:,} {name}" for name, count in counts.items() if count]
    return Text.assemble(plural(progress.nodes, "node"), *((f" · {part}", "dim") for part in parts))


def _call_counts(progress: Progress) -> list[str]:
    counts = {"in flight": progress.in_flight, "cached": progress.cached, "failed": progress.failed}
    return [f"{count:,} {name}" for name, count in counts.items() if count]


def _spend(progress: Progress, width: int) -> list[Text]:
    usage, billed = progress.usage, progress.billed
    about = "about " if usage.estimated else ""
    money = "cost unknown" if usage.cost is None else about + format_dollars(usage.cost)
    if billed.cost is not None and billed.cost != usage.cost:
        money += f" ({format_dollars(billed.cost)} billed)"
    calls = [plural(usage.calls, "call"), *_call_counts(progress)]
    totals = [*calls, about + plural(usage.tokens, "token"), money]
    lines = [" · ".join(totals)]
    if len(lines[0]) > width:
        lines = [" · ".join(calls), " · ".join(totals[-2:])]
    return [*map(Text, lines), *_nearest_limit(progress, width)]


def _nearest_limit(progress: Progress, width: int) -> list[Text]:
    """Draw the limit that the search is closest to, if there is one."""
    usage, budget = progress.usage, progress.budget
    limits: list[tuple[float, float | None, Callable[[float], str], str]] = [
        (usage.cost or 0.0, budget.dollars, format_dollars, ""),
        (usage.calls, budget.calls, "{:,.0f}".format, " calls"),
        (usage.tokens, budget.tokens, "{:,.0f}".format, " tokens"),
        (progress.seconds, budget.seconds, _clock, ""),
        (progress.nodes if progress.nodes > 1 else 0, budget.nodes, "{:,.0f}".format, " nodes"),
    ]
    gauges = [
        (min(used / limit, 1.0), f"{show(used)} of {show(limit)}{unit}")
        for used, limit, show, unit in limits
        if limit
    ]
    if not gauges:
        return []
    share, words = max(gauges, key=lambda gauge: gauge[0])
    bar = _bar(share, min(24, width // 4), "yellow" if share >= 0.8 else _ACCENT)
    return [Text.assemble(("budget ", "dim"), bar, " ", (words, "dim"))]


def _bar(share: float, cells: int, style: str) -> Text:
    filled = round(share * cells)
    return Text.assemble(("━" * filled, style), ("·" * (cells - filled), "dim"))


def _spread(left: Text, right: Text, width: int) -> Text:
    """Put two texts at the ends of one line; the left one gives way."""
    left.truncate(max(width - right.cell_len - 1, 1), overflow="ellipsis", pad=True)
    return Text.assemble(left, " ", right)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}:{rest:02}"
