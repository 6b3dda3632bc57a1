"""Writing a Python program, with tests to tell which one is right."""

from tot_tasks.code.domain import CodeDomain
from tot_tasks.code.mending import mend_task
from tot_tasks.code.task import Code

__all__ = ["Code", "CodeDomain", "mend_task"]
