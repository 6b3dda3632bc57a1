"""What a page's examples need in order to run: `own_tasks.py` here is for docs/own-tasks.md.

Such a file may define `reply(prompt, choice)`, which stands for the model; `prepare(server)`, which
runs first in the examples' empty folder; and `environment(server)`, a context manager that gives
environment variables. Without one, `tests.players.agreeable` replies.
"""
