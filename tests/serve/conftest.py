import asyncio
from contextlib import AsyncExitStack

import httpx
import pytest

from tot.serve import App
from tot.serve.server import Server, listen


@pytest.fixture
async def serve():
    """`await serve(app)` puts it on a loopback port of this event loop, and gives its base URL."""
    async with AsyncExitStack() as exits:

        async def start(app):
            await exits.enter_async_context(app)
            listener = exits.enter_context(listen("127.0.0.1", 0))
            server = Server(app, 0)
            serving = asyncio.create_task(server.serve([listener]))

            @exits.push_async_callback
            async def stop():
                server.should_exit = True
                await serving

            return f"http://127.0.0.1:{listener.getsockname()[1]}/v1"

        yield start


@pytest.fixture
async def connect():
    """`await connect(model, **options)` gives an HTTP client of an App, with no socket."""
    async with AsyncExitStack() as exits:

        async def start(model, **options):
            app = await exits.enter_async_context(App(model, **options))
            client = httpx.AsyncClient(
                transport=httpx.ASGITransport(app), base_url="http://localhost/v1"
            )
            client.app = app
            return await exits.enter_async_context(client)

        yield start
