"""Measure cost against accuracy: does search pay for your task, and with which settings?"""

from tot.base.stats import Estimate
from tot.bench.equal_cost import Verdict
from tot.bench.report import Report
from tot.bench.sweep import Sweep
from tot.bench.tallies import Row
from tot.bench.thresholds import Promise
from tot.bench.trials import Trial, read_trials
from tot.methods import Method

__all__ = [
    "Estimate",
    "Method",
    "Promise",
    "Report",
    "Row",
    "Sweep",
    "Trial",
    "Verdict",
    "read_trials",
]
