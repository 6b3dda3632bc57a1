"""Improving a text against the user's own metric."""

from tot.optimize.task import optimize_task
from tot.optimize.texts import join_files, split_files

__all__ = ["join_files", "optimize_task", "split_files"]
