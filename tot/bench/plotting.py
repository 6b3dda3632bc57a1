"""The cost-accuracy plot."""

from __future__ import annotations

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tot.base.errors import InputError, missing_extra
from tot.base.stats import Estimate
from tot.base.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, with shapes, so that groups stay apart in grey too.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_SHAPES = "osD^vP"
_INK, _MUTED, _FAINT = "#1F2328", "#656D76", "#E8EAED"
_MARKER: dict[str, Any] = {"ms": 7.5, "mec": "white", "zorder": 4, "clip_on": False}
_LEGEND: dict[str, Any] = {"frameon": False, "fontsize": 9, "labelcolor": _MUTED}
_LONGEST_LABEL = 48
_PANEL_INCHES = 5

Line: TypeAlias = list[tuple[float, float]]


@dataclass(frozen=True)
class Point:
    """One method on the plot.

    Attributes:
        label: Its name.
        cost: What it costs, above 0.
        accuracy: From 0 to 1, with its interval; `wilson(solved, count)` makes one.
        group: Points of one group share a colour and an entry in the legend.
    """

    label: str
    cost: float
    accuracy: Estimate
    group: str = ""


def pareto_front(points: Sequence[Point]) -> list[Point]:
    """Return the points that nothing beats on both cost and accuracy, cheapest first."""
    front: list[Point] = []
    for point in sorted(points, key=lambda point: (point.cost, -point.accuracy.value)):
        if not front or point.accuracy.value > front[-1].accuracy.value:
            front.append(point)
    return front


def can_plot() -> bool:
    """Tell whether the `plot` extra is installed."""
    return all(map(find_spec, ("matplotlib", "textalloc")))


def check_plot(path: str | PathLike[str]) -> None:
    """Raise `InputError` unless a plot can be drawn to a file of this name."""
    if Path(path).suffix.lower() not in (".png", ".svg"):
        raise InputError(f"a plot's name must end in .png or .svg, not {str(path)!r}")
    if not can_plot():
        raise InputError(missing_extra("plot", "Plotting"))


def render(figure: Figure, path: str | PathLike[str]) -> bytes:
    """Return a figure as PNG or SVG, whichever the name of `path` asks for."""
    import matplotlib

    data, kind = io.BytesIO(), Path(path).suffix.lower()[1:]
    with matplotlib.rc_context({"svg.hashsalt": "tot"}):  # the same points give the same bytes
        figure.savefig(data, format=kind, dpi=180, metadata={"Date": None})
    return data.getvalue()


def draw(
    points: Sequence[Point],
    title: str,
    subtitle: str,
    cost_label: str,
    accuracy_label: str = "Solved",
    curves: Mapping[str, Line] | None = None,
) -> Figure:
    """Draw accuracy against log cost, with intervals and the Pareto front.

    `curves` has, by method, pairs of the part answered and its accuracy, for a second panel.
    """
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    if not points or not all(0 < point.cost < math.inf for point in points):
        raise InputError("a plot needs at least one point, and every cost must be above 0")
    zoom = max(1, math.sqrt(len(points) / 16))
    widths = [8.4 * zoom, _PANEL_INCHES] if curves else [8.4 * zoom]
    figure = Figure(figsize=(sum(widths), 5.2 * zoom), dpi=72, layout="constrained")
    FigureCanvasAgg(figure)
    figure.suptitle(_tidy(title, 80), x=0.01, ha="left", size=13, weight="bold", color=_INK)
    ((axes, *panel),) = figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)
    axes.set_title(textwrap.fill(_tidy(subtitle, 300), 100), loc="left", size=9.5, color=_MUTED)
    _draw_axes(axes, points, cost_label, accuracy_label)
    lines = _draw_points(axes, points)
    figure.legend(loc="outside lower center", ncols=5, **_LEGEND)
    if curves:
        _draw_curves(panel[0], curves)
    figure.draw_without_rendering()  # labels are placed on axes that no longer move
    figure.set_layout_engine("none")
    _draw_labels(axes, points, lines)
    return figure


def _draw_axes(axes: Axes, points: Sequence[Point], cost_label: str, accuracy_label: str) -> None:
    from matplotlib import ticker

    cheapest, costliest = min(p.cost for p in points), max(p.cost for p in points)
    decades = math.log10(costliest / cheapest)
    margin = 10 ** max(0.14 * decades, 0.6 - decades / 2, 0.2)
    axes.set_xscale("log")
    axes.set_xlim(cheapest / margin, costliest * margin)
    top = min(1.0, math.ceil(max(p.accuracy.high for p in points) * 10 + 0.3) / 10)
    # Methods often tie at none, and their labels then need room below the scale.
    below = sum(point.accuracy.value < 0.04 * top for point in points)
    axes.set_ylim(-(0.04 + 0.03 * min(max(below - 2, 0), 5)) * top, top)
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades < 2.6 else (1,)))
    axes.xaxis.set_major_formatter(lambda cost, _: f"{cost:,.12f}".rstrip("0").rstrip("."))
    axes.xaxis.set_minor_locator(ticker.NullLocator())
    _style(axes, f"{cost_label} (log scale)", accuracy_label)


def _draw_curves(axes: Axes, curves: Mapping[str, Line]) -> None:
    for index, (method, curve) in enumerate(curves.items()):
        name = " " + _tidy(method)  # a legend hides what starts with _
        style = _SHAPES[index % len(_SHAPES)] + "-"
        colour = _COLOURS[-1 - index % len(_COLOURS)]
        xs, ys = zip(*curve, strict=True)
        axes.plot(xs, ys, style, color=colour, ms=4.5, lw=1.3, label=name, clip_on=False)
    low, high = axes.get_ylim()
    axes.set(xlim=(0, 1), ylim=(max(low, 0), min(high, 1)))
    axes.xaxis.set_major_formatter("{x:.0%}")
    axes.legend(**_LEGEND)
    _style(axes, "Answered, the highest shares first", "Right, of those answered")


def _style(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set_xlabel(x_label, color=_INK, labelpad=7, parse_math=False)
    axes.set_ylabel(y_label, color=_INK, labelpad=7, parse_math=False)
    axes.locator_params(axis="y", nbins=7, steps=[1, 2, 5, 10])
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:z.4g}%" if share >= 0 else "")
    axes.tick_params(length=0, pad=5, labelsize=9, labelcolor=_MUTED)
    axes.grid(color=_FAINT, linewidth=0.8)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)


def _draw_points(axes: Axes, points: Sequence[Point]) -> list[Line]:
    """Draw markers, intervals and the front, and return where the lines lie."""
    for index, group in enumerate(dict.fromkeys(point.group for point in points)):
        members = [point for point in points if point.group == group]
        costs = [point.cost for point in members]
        values, lows, highs = zip(*(point.accuracy for point in members), strict=True)
        colour, shape = _COLOURS[index % len(_COLOURS)], _SHAPES[index % len(_SHAPES)]
        axes.vlines(costs, lows, highs, color=colour, alpha=0.4, linewidth=1.5)
        axes.plot(costs, values, shape, color=colour, label=_tidy(group), **_MARKER)
    axes.plot([], [], "|", color=_MUTED, alpha=0.6, ms=11, mew=1.5, label="95% interval")
    front = [(point.cost, point.accuracy.value) for point in pareto_front(points)]
    if len(front) > 1:
        axes.plot(*zip(*front, strict=True), "--", color=_MUTED, lw=0.9, label="Pareto front")
    return [[(point.cost, end) for end in point.accuracy[1:]] for point in points] + [
        list(ends) for ends in pairwise(front)
    ]


def _draw_labels(axes: Axes, points: Sequence[Point], lines: Sequence[Line]) -> None:
    import textalloc

    front = pareto_front(points)
    costs, values = [p.cost for p in points], [p.accuracy.value for p in points]
    bottom, top = axes.get_ylim()
    textalloc.allocate(
        axes,
        costs,
        values,
        [_tidy(point.label) for point in points],
        x_scatter=costs,
        y_scatter=values,
        x_lines=[[x for x, _ in line] for line in lines],
        y_lines=[[y for _, y in line] for line in lines],
        textsize=9,
        textcolor=[_INK if point in front else _MUTED for point in points],
        linecolor=_MUTED,
        linewidth=0.8,
        plot_kwargs={"linestyle": ":"},  # or an upright one would pass for an interval
        ylims=(bottom + (top - bottom) / 60, top),  # it leaves no room for descenders
        max_distance=0.4,
        nbr_candidates=800,
    )


def _tidy(label: str, longest: int = _LONGEST_LABEL) -> str:
    line = " ".join(printable(label).split())
    if len(line) > longest:
        line = f"{line[: longest // 2]}…{line[1 - longest // 2 :]}"
    return line.replace("$", r"\$")
