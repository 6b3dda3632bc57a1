from aiohttp import web


def prepare(server):
    server.profile = OrdersTea()


class OrdersTea:
    """A server's profile that places the order, and then gives its number."""

    owner = "someone"

    def refuse(self, request, body):
        return None

    async def answer(self, request, body, texts):
        last = body["messages"][-1]
        message = {"content": "4711"}
        if last["role"] == "user" and "tea" in last["content"]:
            function = {"name": "order", "arguments": '{"item": "tea", "count": 8}'}
            message = {"tool_calls": [{"id": "1", "type": "function", "function": function}]}
        return web.json_response({"choices": [{"message": message} for _ in texts]})
