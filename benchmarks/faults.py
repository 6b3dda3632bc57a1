"""The ways in which a server fails a request, each as an aiohttp handler."""

import asyncio

from aiohttp import web


async def too_many_requests(request: web.Request) -> web.StreamResponse:
    """Answer 429."""
    return web.json_response({"error": "Slow down."}, status=429, headers={"retry-after-ms": "20"})


async def server_error(request: web.Request) -> web.StreamResponse:
    """Answer 500."""
    return web.json_response({"error": {"message": "Something broke."}}, status=500)


async def unavailable(request: web.Request) -> web.StreamResponse:
    """Answer 503, as a proxy would."""
    return web.Response(status=503, text="<h1>Service Unavailable</h1>", content_type="text/html")


async def reset(request: web.Request) -> web.StreamResponse:
    """Drop the connection before answering."""
    assert request.transport is not None
    request.transport.abort()
    return web.Response()


async def reset_midway(request: web.Request) -> web.StreamResponse:
    """Drop the connection in the middle of a 200."""
    response = web.StreamResponse(headers={"Content-Length": "1000"})
    await response.prepare(request)
    await response.write(b'{"choices": [')
    await reset(request)
    return response


async def stall(request: web.Request) -> web.StreamResponse:
    """Never answer."""
    return await asyncio.Future[web.StreamResponse]()


async def drip(request: web.Request) -> web.StreamResponse:
    """Send blank lines for ever."""
    response = web.StreamResponse()
    await response.prepare(request)
    while True:
        await response.write(b"\n")
        await asyncio.sleep(0.1)


async def error_in_a_200(request: web.Request) -> web.StreamResponse:
    """Report a failure as a success."""
    return web.json_response({"error": {"code": 502, "message": "The provider failed."}})


async def html_in_a_200(request: web.Request) -> web.StreamResponse:
    """Answer with a page."""
    return web.Response(text="<html><h1>Back soon</h1></html>", content_type="text/html")


FAULTS = (
    *(too_many_requests, server_error, unavailable, reset, reset_midway),
    *(stall, drip, error_in_a_200, html_in_a_200),
)
