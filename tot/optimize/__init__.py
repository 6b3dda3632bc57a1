"""Improving a text against the user's own metric."""

from tot.optimize.prompt import prompt_task
from tot.optimize.task import optimize_task
from tot.optimize.texts import join_files, split_files

__all__ = ["join_files", "optimize_task", "prompt_task", "split_files"]
