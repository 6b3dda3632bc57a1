"""The saved form of a whole run: plain JSON with a version, and nothing of the task's code."""

from tot.export.saved.read import load
from tot.export.saved.sharing import share
from tot.export.saved.write import draw, dump, is_media, sources_of

__all__ = ["draw", "dump", "is_media", "load", "share", "sources_of"]
