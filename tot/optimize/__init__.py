"""Improving a text against the user's own metric."""

from tot.optimize.task import optimize_task

__all__ = ["optimize_task"]
