"""An agent with tools as a search, after LATS (Zhou et al., arXiv:2310.04406)."""

from tot.agent.calling import NoEffect, OutcomeUnknown
from tot.agent.mcp import mcp_tools
from tot.agent.task import agent_task
from tot.agent.tool import Tool

__all__ = ["NoEffect", "OutcomeUnknown", "Tool", "agent_task", "mcp_tools"]
