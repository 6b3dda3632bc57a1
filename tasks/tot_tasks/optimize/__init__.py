"""Improving a file against what a command prints."""

from tot_tasks.optimize.domain import OptimizeDomain

__all__ = ["OptimizeDomain"]
