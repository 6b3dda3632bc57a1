"""The application on a port of its own."""

import socket

import uvicorn

from tot.base.errors import InputError
from tot.serve.app import App

_BACKLOG = 2_048
# A load balancer must close an idle connection first, or a request may race with our closing it.
_IDLE_SECONDS = 3_600
_SECONDS_TO_ANSWER = 5  # after the grace, for the stopped searches' answers to go out


def listen(host: str, port: int) -> socket.socket:
    """Open a listening socket, or raise `InputError`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=_BACKLOG)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from None
    # asyncio sets this only on sockets that it made. Without it a reply can wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    """Uvicorn, which on SIGTERM or Ctrl-C has the searches answer before it closes connections."""

    def __init__(self, app: App, grace_seconds: int) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            backlog=_BACKLOG,
            timeout_keep_alive=_IDLE_SECONDS,
            log_level="warning",
            access_log=False,
            timeout_graceful_shutdown=grace_seconds + _SECONDS_TO_ANSWER,
        )
        super().__init__(config)
        self._app = app
        self._grace_seconds = grace_seconds

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Start the grace, and wait for the connections to close."""
        self._app.stop(self._grace_seconds)
        await super().shutdown(sockets)
