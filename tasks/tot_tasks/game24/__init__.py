"""Game of 24: reach a target with + - * /, using each number once."""

from tot_tasks.game24.task import Game24

__all__ = ["Game24"]
