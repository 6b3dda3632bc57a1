"""Tuning a prompt from the command line."""

from tot_tasks.prompt.domain import PromptDomain

__all__ = ["PromptDomain"]
