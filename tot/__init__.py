"""An asynchronous Tree-of-Thoughts search engine."""

from tot import events, parsing, reading
from tot._moved import keep_old_paths
from tot.base.errors import InputError, ModelError, TotError
from tot.core.budget import Budget
from tot.core.calls import Call, Completion, Image, Reply, Request, TokenLogprob, ToolCall
from tot.core.tree import Node, Thought, VotedPath
from tot.core.usage import Usage
from tot.engine.context import Context
from tot.engine.search import Search, Strategy
from tot.engine.task import Direct, Score, Task
from tot.models.base import Model
from tot.models.default import find_model
from tot.models.function import FunctionModel
from tot.models.local import LocalModel
from tot.models.openai import OpenAIModel
from tot.models.prices import Price
from tot.problems.domain import Domain, Grade, Problem
from tot.result import Result
from tot.run import Run, solve, solve_sync, stream
from tot.strategies import BFS, DFS, MCTS, Beam, BestFirst
from tot.thinking.baselines import baseline
from tot.thinking.evaluators import Check, Value, Vote
from tot.thinking.generators import Propose, Refine, Sample
from tot.thinking.question import question_task

__all__ = [
    "BFS",
    "DFS",
    "MCTS",
    "Beam",
    "BestFirst",
    "Budget",
    "Call",
    "Check",
    "Completion",
    "Context",
    "Direct",
    "Domain",
    "FunctionModel",
    "Grade",
    "Image",
    "InputError",
    "LocalModel",
    "Model",
    "ModelError",
    "Node",
    "OpenAIModel",
    "Price",
    "Problem",
    "Propose",
    "Refine",
    "Reply",
    "Request",
    "Result",
    "Run",
    "Sample",
    "Score",
    "Search",
    "Strategy",
    "Task",
    "Thought",
    "TokenLogprob",
    "ToolCall",
    "TotError",
    "Usage",
    "Value",
    "Vote",
    "VotedPath",
    "baseline",
    "events",
    "find_model",
    "parsing",
    "question_task",
    "reading",
    "solve",
    "solve_sync",
    "stream",
]

keep_old_paths(__name__)
del keep_old_paths
