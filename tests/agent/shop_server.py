"""An MCP server with one tool that reads, and one that writes to the file that it is given.

It serves on stdio; or given a listening socket's descriptor too, by streamable HTTP.
"""

import os
import socket
import sys
from pathlib import Path

import uvicorn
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


if sys.argv[2:]:
    listening = socket.socket(fileno=int(sys.argv[2]))
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run(
        [listening]
    )
else:
    server.run()
