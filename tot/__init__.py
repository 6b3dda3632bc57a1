"""An asynchronous Tree-of-Thoughts search engine."""

from tot import events, parsing, reading
from tot.agent import OutcomeUnknown, Tool, agent_task, mcp_tools
from tot.base.errors import InputError, ModelError, TotError
from tot.core.budget import Budget
from tot.core.calls import Call, Completion, Image, Reply, Request, TokenLogprob, ToolCall
from tot.core.tree import Ballot, Node, Thought, VotedPath
from tot.core.usage import Usage
from tot.engine.context import Context
from tot.engine.search import Search, Strategy
from tot.engine.task import Approach, Direct, Score, Task
from tot.engine.traits import Traits
from tot.methods import baseline
from tot.models.base import Model
from tot.models.default import find_model
from tot.models.function import FunctionModel
from tot.models.local import LocalModel
from tot.models.openai import OpenAIModel
from tot.models.prices import Price
from tot.models.sending.retries import Retries
from tot.models.shared import as_model
from tot.optimize import optimize_task
from tot.problems.domain import Domain, Grade, Problem
from tot.result import Result
from tot.run import Run, solve, solve_sync, stream
from tot.strategies import BFS, DFS, MCTS, Beam, BestFirst
from tot.thinking.confidence import Confidence
from tot.thinking.evaluators import Check, Value, Vote
from tot.thinking.generators import Combine, Continue, Propose, Refine, Sample
from tot.thinking.reward import RewardModel
from tot.thinking.testing import RunTests
from tot.vote.arithmetic import correct_arithmetic
from tot.vote.question import answer_task, question_task
from tot.vote.voting import Majority

__all__ = [
    "BFS",
    "DFS",
    "MCTS",
    "Approach",
    "Ballot",
    "Beam",
    "BestFirst",
    "Budget",
    "Call",
    "Check",
    "Combine",
    "Completion",
    "Confidence",
    "Context",
    "Continue",
    "Direct",
    "Domain",
    "FunctionModel",
    "Grade",
    "Image",
    "InputError",
    "LocalModel",
    "Majority",
    "Model",
    "ModelError",
    "Node",
    "OpenAIModel",
    "OutcomeUnknown",
    "Price",
    "Problem",
    "Propose",
    "Refine",
    "Reply",
    "Request",
    "Result",
    "Retries",
    "RewardModel",
    "Run",
    "RunTests",
    "Sample",
    "Score",
    "Search",
    "Strategy",
    "Task",
    "Thought",
    "TokenLogprob",
    "Tool",
    "ToolCall",
    "TotError",
    "Traits",
    "Usage",
    "Value",
    "Vote",
    "VotedPath",
    "agent_task",
    "answer_task",
    "as_model",
    "baseline",
    "correct_arithmetic",
    "events",
    "find_model",
    "mcp_tools",
    "optimize_task",
    "parsing",
    "question_task",
    "reading",
    "solve",
    "solve_sync",
    "stream",
]
