import json
import re

from aiohttp import web

from tests.players import agreeable

DRAFTS = ["Rain falls.", "Rain drums on the roof.", "It is wet.", "Gutters sing.", "Grey water."]
MEDIAN = "s = sorted(n)\n    return (s[len(s) // 2] + s[~(len(s) // 2)]) / 2"


def prepare(server):
    server.reply = reply
    server.profile = CallsTheTool()


def reply(prompt, choice):
    if "Norway" in prompt:
        city = "Bergen" if "Oslo" in prompt else "Oslo"
        return json.dumps({"thoughts": [{"city": city, "nights": 2}]})
    if "right so far" in prompt:
        return "yes"
    if "most vivid" in prompt:
        best = re.search(r"Choice (\d+):\nRain drums", prompt)
        return f"Best choice: {best[1] if best else 1}"
    if "Merge" in prompt:
        return "Rain drums on the roof, and the gutters sing."
    if "Describe rain" in prompt:
        return DRAFTS[choice]
    if "minutes" in prompt:
        return f"{['7 * 1440', '168 * 60', '7 * 24 * 60'][choice]} minutes.\nAnswer: 10080"
    if "median" in prompt:
        body = MEDIAN if "This attempt fails" in prompt else "return sorted(n)[len(n) // 2]"
        return f"Sure:\n```python\ndef median(n):\n    {body}\n```"
    if "slogan" in prompt:
        best = re.search(r"Choice (\d+):\nSlogan 7", prompt)
        return f"Best choice: {best[1]}" if best else f"Slogan {choice}"
    if "Count up" in prompt:
        return f"Answer: {4 + choice}"
    return agreeable(prompt) if "Numbers " in prompt else " a raincoat"


class CallsTheTool:
    """A server's profile that calls any tool on offer."""

    owner = "someone"

    def refuse(self, request, body):
        return None

    async def answer(self, request, body, texts):
        function = {"name": "weather", "arguments": '{"city": "Oslo"}'}
        call = {"tool_calls": [{"id": "1", "type": "function", "function": function}]}
        messages = [call if body.get("tools") else {"content": text} for text in texts]
        return web.json_response({"choices": [{"message": message} for message in messages]})
