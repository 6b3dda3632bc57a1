"""Any question, put to a vote or searched over steps of reasoning."""

from tot_tasks.ask.domain import AskDomain

__all__ = ["AskDomain"]
