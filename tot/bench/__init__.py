"""Measure cost against accuracy: does search pay for your task, and with which settings?"""

from tot.bench.methods import Method
from tot.bench.plotting import Point, plot
from tot.bench.report import Report, Row
from tot.bench.stats import Estimate, wilson
from tot.bench.sweep import Sweep
from tot.bench.trials import Trial, read_trials

__all__ = [
    "Estimate",
    "Method",
    "Point",
    "Report",
    "Row",
    "Sweep",
    "Trial",
    "plot",
    "read_trials",
    "wilson",
]
