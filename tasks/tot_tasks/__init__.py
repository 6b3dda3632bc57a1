"""The three tasks of Yao et al., built only from `tot`'s public names."""

from tot_tasks.game24 import Game24

__all__ = ["Game24"]
