"""Game of 24: reach a target with + - * /, using each number once."""

from tot_tasks.game24.domain import Game24Domain
from tot_tasks.game24.task import Game24

__all__ = ["Game24", "Game24Domain"]
