"""One picture of a search for a terminal: a heading, part of the tree, and the spend."""

from collections.abc import Callable, Iterator
from itertools import chain, takewhile, zip_longest
from typing import Any

from rich.text import Text

from tot.core.tree import Node, rank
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
from tot.view.progress import Progress

_MAX_WIDTH = 110
_SNUG_WIDTH = 72
_BESIDE_A_THOUGHT = 32
_LIVE_ROWS = 20
_FINAL_ROWS = 12
# Of a node with more children than this, only the newest compete for spare rows.
_SIBLINGS_WEIGHED = 64
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_ACCENT = "green"

ASCII = str.maketrans("├└│─●○×✓◆━·…−→" + _SPINNER, "+`|-*ox!#=-~->" + "|/-\\|/-\\|/")
"""Stand-ins for terminals that cannot show our glyphs."""

_Row = tuple[Text, Text]  # what stands at its left end, and at its right


def draw_frame(progress: Progress, width: int, height: int, result: Result | None) -> list[Text]:
    """Return at most `height` lines of at most `width` cells; with a `result`, the last picture."""
    width = min(width, _MAX_WIDTH)
    footer = [Text(line, f"bold {_ACCENT}") for line in _findings(progress, result)]
    if result and describe_vote(result):
        footer[-1].append("  " + " · ".join(tally_lines(result, 4, 16)), "dim not bold")
    footer += _counts(progress, result), *_spend(progress, width)
    if progress.note and result is None:
        footer.append(Text(one_line(progress.note, width), "yellow"))
    gap = [Text()] if height >= len(footer) + 10 else []
    room = min(height - 1 - len(footer) - 2 * len(gap), _FINAL_ROWS if result else _LIVE_ROWS)
    rows = _tree(progress, width, room, result) if room > 0 and progress.nodes > 1 else []
    # Scores stay near short thoughts, however wide the window is.
    longest = max((left.cell_len for left, _ in rows), default=width)
    inner = min(width, max(longest + _BESIDE_A_THOUGHT, _SNUG_WIDTH))
    tree = [*gap, *(_spread(*row, inner) for row in rows), *gap] if rows else []
    lines = [_heading(progress, inner, result), *tree, *footer][:height]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def summarize(progress: Progress, result: Result | None) -> str:
    """Say in one plain line where a search stands."""
    totals = [plural(progress.nodes, "node"), str(progress.usage), *_call_counts(progress)]
    parts = [f"[{_clock(progress.seconds)}] {', '.join(totals)}", *_findings(progress, result)]
    if result is not None:
        parts.append(_ending(result))
    elif not progress.best and progress.frontier and (node := progress.frontier[0]).parent:
        score = "" if node.score is None else f", score {node.score:.2f}"
        parts.append(f"best at depth {node.depth}{score}: {one_line(node.thought.text, 60)}")
    return "; ".join(parts)


def _findings(progress: Progress, result: Result | None) -> Iterator[str]:
    """Say what an optimiser has found, and last of all how a vote went."""
    if result and result.value is not None:
        yield f"best value {describe_answer_value(result)}"
    elif progress.best:
        yield f"best value {describe_value(progress.best, progress.root)}"
    if result is None:
        return
    if gain := describe_gain(result):
        yield gain
    if progress.best and (failed := Metrics(result).failed):
        yield f"{plural(len(failed), 'candidate')} failed"
    if (vote := describe_vote(result)) and result.escalation:
        yield f"escalated to {one_line(result.answered_by or 'another model', 30)}, with {vote}"
    elif vote:
        yield f"{'closest field won' if result.field_ballots else 'won'} with {vote}"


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


def _tree(progress: Progress, width: int, room: int, result: Result | None) -> list[_Row]:
    """Draw at most `room` nodes. The time that this takes depends on `room` alone."""
    frontier = [] if result else progress.frontier[: max(room // 3, 1)]
    tip = result.best if result else progress.best or next(iter(frontier), progress.last_expanded)
    path = _upwards(tip, min(room, max(2, min(room * 2 // 3, width // 6))))
    shown = sorted(_choose(path, frontier, room), key=lambda node: (node not in path, rank(node)))
    cards = find_cards(result) if result and (result.ballots or result.measurement) else {}

    def walk(node: Node[Any], guide: str, below: str) -> Iterator[_Row]:
        children = [each for each in shown if each.parent is node]
        style = f"bold {_ACCENT}" if node in path else "dim" if node.dropped else ""
        words = _words(node, cards.get(node), width)
        if node is path[-1] and node.parent is not None:
            words = f"… step {node.depth:,}: {words}"
        left = Text.assemble((guide, "dim"), (f"{_mark(node)} {words}", style))
        yield left, _standing(node, len(node.children) - len(children), style, wide=width >= 60)
        for child in children:
            fork, stem = ("└─", "  ") if child is children[-1] else ("├─", "│ ")
            yield from walk(child, below + fork, below + stem)

    return list(walk(path[-1], "", ""))


def _choose(path: list[Node[Any]], frontier: list[Node[Any]], room: int) -> set[Node[Any]]:
    """Take the path, then the branches to the frontier, then the path's rivals, while they fit."""
    shown = set(path)
    for node in frontier:
        branch = list(takewhile(lambda each: each not in shown, _upwards(node, room)))
        if branch and branch[-1].parent in shown and len(shown) + len(branch) <= room:
            shown.update(branch)
    newest = ([c for c in node.children[-_SIBLINGS_WEIGHED:] if c.parent is node] for node in path)
    for rival in chain(*zip_longest(*(sorted(children, key=rank) for children in newest))):
        if rival is not None and len(shown) < room:
            shown.add(rival)
    return shown


def _upwards(node: Node[Any], count: int) -> list[Node[Any]]:
    """Return a node and its nearest ancestors, at most `count` in all."""
    nodes = [node]
    while (parent := nodes[-1].parent) is not None and len(nodes) < count:
        nodes.append(parent)
    return nodes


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


def _mark(node: Node[Any]) -> str:
    if node.dropped:
        return "×"
    if node.final:
        return "✓" if node.verified else "◆"
    return "●" if node.expansions else "○"


def _standing(node: Node[Any], hidden: int, style: str, *, wide: bool) -> Text:
    """Give a node's score; if `wide`, also why it was dropped, or how many children it hides."""
    if node.score is None:
        score = Text(" " * (10 if wide else 4))
    elif node.metric is not None:
        score = Text(f"{format_value(node.metric):>10}", style)
    else:
        bar = _bar(node.score, 5, style).append(" ") if wide else Text()
        score = Text.assemble(bar, (f"{node.score:.2f}", style))
    remark = DROPPED[node.dropped] if node.dropped else f"+{hidden:,} more" if hidden else ""
    return Text.assemble((f"{remark}  ", "dim"), score) if wide else score


def _counts(progress: Progress, result: Result | None) -> Text:
    counts = {
        "open": len(progress.frontier) if result is None else 0,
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
