"""An asynchronous Tree-of-Thoughts search engine."""

from tot import events, parsing, reading
from tot.baselines import baseline
from tot.budget import Budget
from tot.domain import Domain, Grade, Problem
from tot.engine.context import Context
from tot.engine.search import Search, Strategy
from tot.errors import InputError, ModelError, TotError
from tot.evaluators import Check, Value, Vote
from tot.generators import Propose, Refine, Sample
from tot.models.base import Model
from tot.models.calls import Call, Completion, Image, Reply, Request
from tot.models.default import find_model
from tot.models.function import FunctionModel
from tot.models.local import LocalModel
from tot.models.openai import OpenAIModel
from tot.models.prices import Price
from tot.question import question_task
from tot.result import Result
from tot.run import Run, solve, solve_sync, stream
from tot.strategies import BFS, DFS, MCTS, Beam, BestFirst
from tot.task import Direct, Score, Task
from tot.tree import Node, Thought
from tot.usage import Usage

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
    "TotError",
    "Usage",
    "Value",
    "Vote",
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
