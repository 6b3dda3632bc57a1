"""An MCP server on stdio, with one tool that reads and one that writes to the file it is given."""

import os
import sys
from pathlib import Path

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="CRITICAL")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def price(item: str) -> int:
    """Look up a price."""
    return {"tea": 3}[item]


@server.tool()
def order(item: str) -> str:
    """Order an item."""
    with Path(sys.argv[1]).open("a") as orders:
        orders.write(f"{item}\n")
    if item == "crash":
        os._exit(1)
    return "ordered"


server.run()
