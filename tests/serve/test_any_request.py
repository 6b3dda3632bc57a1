"""No body makes either route fail with a 500, or hang."""

import asyncio
import json

import httpx
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.serve.support import QUESTION, SOLUTION, scripted
from tests.serve.test_answers import PICTURE, TOOLS, calls, schema_format
from tests.serve.test_responses import FLAT_TOOLS
from tot.serve import App

SCHEMA = {
    "properties": {"a": {"$ref": "#/$defs/a"}},
    "required": ["a"],
    "$defs": {"a": {"anyOf": [{"pattern": "^a"}, {"items": {"$ref": "#"}}]}},
}
RESULT = {"role": "tool", "tool_call_id": "call_7", "content": "1"}
PARTS = {"role": "user", "content": [{"type": "text", "text": "Look."}, PICTURE]}
ITEMS = [
    {"role": "user", "content": [{"type": "input_text", "text": "Look."}]},
    {"type": "reasoning", "summary": [], "encrypted_content": "tot:eyJ0b29sX2NhbGxzIjpbMV19"},
    {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "c", "output": "1"},
]
SETTINGS = {"stream": True, "seed": 1, "temperature": 0, "top_p": 1}
# Sound requests, of which one or two parts are then spoiled. Wholly random ones get nowhere.
BODIES = [
    ("chat/completions", {"messages": QUESTION, "max_tokens": 9, **SETTINGS}),
    ("chat/completions", {"messages": [PARTS], "stop": ["x"], "n": 1, "logit_bias": {"1": 1}}),
    ("chat/completions", {"messages": QUESTION, "response_format": schema_format(SCHEMA)}),
    (
        "chat/completions",
        {
            "messages": [*QUESTION, calls("read").message | {"reasoning_content": "Hm"}, RESULT],
            "tools": TOOLS,
            "tool_choice": TOOLS[0],
        },
    ),
    ("responses", {"input": "Hi", "instructions": "Be terse.", "max_output_tokens": 9, **SETTINGS}),
    ("responses", {"input": ITEMS, "tools": FLAT_TOOLS, "tool_choice": "auto", "stream": True}),
    ("responses", {"input": QUESTION, "reasoning": {"summary": "auto"}, "stream": True}),
    (
        "responses",
        {"input": "Hi", "text": {"format": {"type": "json_schema", "name": "n", "schema": SCHEMA}}},
    ),
]

words = st.sampled_from(
    [
        *("", " ", "user", "assistant", "system", "tool", "type", "text", "content", "function"),
        *("#", "$ref", "pattern", "(", "tot:", "none", "required", "messages", "n", "logprobs"),
    ]
) | st.text(st.characters(exclude_categories=()), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)
methods = st.builds(
    "{} {}".format,
    st.sampled_from(
        ["default", "passthrough", "cot", "self_consistency", "refine", "beam", "mcts"]
    ),
    st.just("")
    | st.builds(
        "{}={}".format,
        st.sampled_from(["k", "b", "until", "calls", "seconds", "dollars", "model", "escalate"]),
        st.sampled_from(["0", "2", "-1", "0.5", "nan", "inf", "1e999", "none", "function", "'"]),
    ),
)


def places_in(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


@st.composite
def requests(draw):
    route, body = draw(st.sampled_from(BODIES))
    body = json.loads(json.dumps(body)) | {"model": draw(methods)}
    for _ in range(draw(st.integers(0, 2))):
        places = list(places_in(body))
        holder, key = places[draw(st.integers(0, len(places) - 1))]
        match draw(st.sampled_from(["replace", "replace", "delete", "add"])):
            case "delete":
                del holder[key]
            case "add" if isinstance(holder, dict):
                holder[draw(words)] = draw(values)
            case _:
                holder[key] = draw(values)
    return route, json.dumps(body)


async def post(route, body):
    model = scripted(SOLUTION, '{"a": "a"}', calls("read"), "")
    async with (
        App(model) as app,
        httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http,
        asyncio.timeout(60),
    ):
        headers = {"content-type": "application/json"}
        response = await http.post(f"/v1/{route}", content=body, headers=headers)
        if response.status_code == 200 and response.text.startswith("{"):
            assert (await http.get(response.json()["tot"]["url"])).status_code == 200
        return response


@settings(deadline=None, suppress_health_check=list(HealthCheck))
@given(requests())
def test_any_request_is_answered_or_refused(request):
    response = asyncio.run(post(*request))
    assert response.status_code in (200, 400, 404, 422), response.text
    assert "internal_error" not in response.text
