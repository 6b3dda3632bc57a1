"""The picture of the simulated curves."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from benchmarks.simulate.compare import Curve

_STYLES = {
    "best_first": ("#0072B2", "-"),
    "default": ("#1F2328", "-"),
    "bfs": ("#D55E00", "-"),
    "beam": ("#E69F00", "-."),
    "dfs": ("#009E73", "-"),
    "mcts": ("#CC79A7", "-"),
    "best_first_random_values": ("#0072B2", ":"),
}
_MUTED = "#656D76"
_TICKS = (5, 10, 20, 50, 100, 200)


def draw_curves(curves: Mapping[str, Curve], paper: Curve, path: Path) -> None:
    """Draw each method's curve, with the paper's method and a quarter of its cost."""
    figure = Figure(figsize=(8.4, 5.2), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        colour, line = _STYLES[name]
        axes.plot(*zip(*curve.points, strict=True), line, color=colour, label=name)
        axes.plot(*curve.end, "o", color=colour, ms=4)
    cost, solved = paper.end
    axes.plot(cost, solved, "s", color=_MUTED)
    axes.text(cost, solved - 3, "the paper's\nmethod", ha="center", va="top", color=_MUTED)
    axes.axvline(cost / 4, color=_MUTED, lw=0.8, ls="--")
    axes.text(cost / 4, 42, " a quarter of its cost", color=_MUTED)
    axes.set(xscale="log", xlim=(4, 1.5 * cost), ylim=(0, 100), ylabel="Solved")
    axes.set_xlabel("Mean completions per hand, as the limit on one search rises (log scale)")
    axes.set_xticks(_TICKS, map(str, _TICKS))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter())
    title = f"Game of 24 on a simulated model, {len(paper.outcomes):,} hands"
    axes.set_title(title, loc="left", weight="bold")
    axes.grid(color="#E8EAED")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    axes.legend(loc="lower right", frameon=False, fontsize=9)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=180)
