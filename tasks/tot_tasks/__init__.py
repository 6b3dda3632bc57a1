"""The three tasks of Yao et al., and `Code`. All use only `tot`'s public names."""

from tot_tasks.code import Code, mend_task
from tot_tasks.crossword import Crossword
from tot_tasks.game24 import Game24
from tot_tasks.writing import CreativeWriting

__all__ = ["Code", "CreativeWriting", "Crossword", "Game24", "mend_task"]
