"""Ways to see a search. A `Result` offers the page and the graph exports as methods."""

from tot.view.terminal import watch

__all__ = ["watch"]
