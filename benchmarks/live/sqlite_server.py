"""An MCP server on stdio with one tool, which reads the SQLite file that it is given."""

import sqlite3
import sys
from contextlib import closing

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)
_MOST_ROWS = 5


def serve(path: str) -> None:
    """Serve until the client hangs up."""
    with closing(sqlite3.connect(path)) as database:
        tables = [sql for (sql,) in database.execute("SELECT sql FROM sqlite_master")]
    description = "Run one SQLite query. Tables: " + "; ".join(
        table.removeprefix("CREATE TABLE ") for table in tables
    )
    server = MCPServer("sqlite", log_level="CRITICAL")

    @server.tool(description=description, annotations=ToolAnnotations(read_only_hint=True))
    def query(sql: str) -> str:
        with closing(sqlite3.connect(path)) as database:
            # The model writes the SQL, so SQLite itself refuses all but reading.
            database.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY
            )
            try:
                rows = database.execute(sql).fetchmany(_MOST_ROWS + 1)
            except sqlite3.Error as error:
                raise ToolError(str(error)) from None
        lines = [", ".join(map(str, row)) for row in rows[:_MOST_ROWS]]
        return "\n".join(lines + ["and more rows"] * (len(rows) > _MOST_ROWS)) or "no rows"

    server.run()


if __name__ == "__main__":
    serve(sys.argv[1])
