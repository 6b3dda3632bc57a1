"""Tools as text, for chat templates that have none."""

import pytest

from tot import Completion, Request
from tot.core.calls import ToolCall
from tot.models.text_tools import read_calls, write_tools

TOOLS = [{"type": "function", "function": {"name": "look", "description": "Look at a thing."}}]
CALL = '{"name": "look", "arguments": {"at": "é"}}'
LOOK = ToolCall("call_0", "look", {"at": "é"})


def test_tools_calls_and_results_become_text():
    called = Completion("Wait.", tool_calls=(ToolCall("a", "look", {}), ToolCall("b", "look", {})))
    results = [{"role": "tool", "tool_call_id": id, "content": id.upper()} for id in "ab"]
    chat = [{"role": "user", "content": "Hi"}, called.message, *results]
    request = Request("Hi", system="Be brief.", conversation=chat, tools=TOOLS)
    system, _, assistant, user = write_tools(request).messages
    assert system["content"].startswith("Be brief.")
    assert "Look at a thing." in system["content"]
    call = '<tool_call>{"name": "look", "arguments": {}}</tool_call>'
    assert assistant == {"role": "assistant", "content": f"Wait.\n{call}\n{call}"}
    both = "<tool_response>A</tool_response>\n<tool_response>B</tool_response>"
    assert user == {"role": "user", "content": both}
    next_call = read_calls(Completion(call), request).tool_calls[0]
    assert next_call.id == "call_2"


@pytest.mark.parametrize(
    ("written", "text", "whole", "broken"),
    [
        (f"No call: {CALL} ", f"No call: {CALL} ", 0, 0),
        (f"Let me see.\n<tool_call>\n{CALL}\n</tool_call> It is red.", "Let me see.", 1, 0),
        (f"<tool_call>[{CALL}, {CALL}]</tool_call>", "", 2, 0),
        (f"<tool_call>{CALL}<tool_call>{CALL}", "", 2, 0),
        (f"<tool_call>{CALL}</tool_call><tool_call>{CALL[:-5]}", "", 1, 1),
        ('<tool_call>{"name": "look", "arguments": 3}</tool_call>', "", 0, 1),
        (f"<tool_call>{CALL}</tool_call><tool_response>red<tool_call>{CALL}", "", 1, 0),
        ("<tool_call>[]</tool_call>Nothing fits.", "Nothing fits.", 0, 0),
    ],
)
def test_calls_are_read_from_a_reply(written, text, whole, broken):
    reply = read_calls(Completion(written), Request("Hi", tools=TOOLS))
    assert (reply.text, len(reply.tool_calls), len(reply.broken_tool_calls)) == (
        text,
        whole,
        broken,
    )
    assert reply.tool_calls[:1] == (LOOK,) * bool(whole)


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "look"}}])
def test_a_call_that_is_demanded_is_begun_for_the_model(choice):
    request = Request("Hi", tools=TOOLS, extra={"tool_choice": choice})
    start = write_tools(request).prefill
    assert start.startswith('<tool_call>{"name":')
    rest = f"<tool_call>{CALL}".removeprefix(start)
    assert read_calls(Completion(rest), request).tool_calls == (LOOK,)


def test_with_tool_choice_none_no_tool_is_offered():
    assert write_tools(Request("Hi", tools=TOOLS, extra={"tool_choice": "none"})).system is None
