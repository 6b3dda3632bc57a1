"""Creative writing: a coherent passage whose paragraphs end with given sentences."""

from tot_tasks.writing.domain import WritingDomain
from tot_tasks.writing.judges import judge_coherence, judge_pair
from tot_tasks.writing.task import CreativeWriting

__all__ = ["CreativeWriting", "WritingDomain", "judge_coherence", "judge_pair"]
