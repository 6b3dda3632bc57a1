"""The three tasks of Yao et al., built only from `tot`'s public names."""

from tot_tasks.crossword import Crossword
from tot_tasks.game24 import Game24
from tot_tasks.writing import CreativeWriting

__all__ = ["CreativeWriting", "Crossword", "Game24"]
