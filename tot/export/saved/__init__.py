"""The saved form of a whole run: plain JSON with a version, and nothing of the task's code."""

from tot.export.saved.read import load
from tot.export.saved.sharing import share
from tot.export.saved.write import draw, dump, is_media, plain_output, sources_of

__all__ = ["draw", "dump", "is_media", "load", "plain_output", "share", "sources_of"]
