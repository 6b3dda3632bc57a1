"""Any question, searched over plain steps of reasoning."""

from tot_tasks.ask.domain import AskDomain

__all__ = ["AskDomain"]
