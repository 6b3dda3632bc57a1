"""Crosswords: the paper's 5x5 minis, and any other grid."""

from tot_tasks.crossword.domain import CrosswordDomain
from tot_tasks.crossword.task import Crossword

__all__ = ["Crossword", "CrosswordDomain"]
