"""Steps as the engine's thoughts."""

from tot import Thought
from tot_tasks.game24.rules import Numbers, Operation, show


def thought_of(step: Operation, numbers: Numbers) -> Thought[Numbers]:
    """Take a step, and word it with what remains."""
    left = step.apply(numbers)
    return Thought(f"{step} (left: {show(left)})", left)
