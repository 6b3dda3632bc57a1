"""Measure cost against accuracy."""

from tot.bench.plotting import Point, plot
from tot.bench.stats import Estimate, wilson

__all__ = ["Estimate", "Point", "plot", "wilson"]
