"""Why each node was kept or dropped, and why the answer won, worked out from a run's record.

A record has no field for this, so runs that were saved long ago are explained as well.
"""

from tot.export.explain.answer import explain_answer, find_error, path_is_answer
from tot.export.explain.nodes import describe_strategy, explain_nodes

__all__ = ["describe_strategy", "explain_answer", "explain_nodes", "find_error", "path_is_answer"]
