"""Scripted agents."""

from tot import Completion, FunctionModel, ToolCall

STRATEGIES = ["bfs", "beam", "dfs", "best_first", "mcts"]


def call(tool, /, **arguments):
    return Completion("", tool_calls=(ToolCall("id", tool, arguments),))


def results(request):
    return tuple(each["content"] for each in request.messages if each["role"] == "tool")


def scripted(script, **options):
    """`script` maps the results so far to the replies, which the samples take in turn."""

    async def reply(request):
        replies = script(results(request)) if callable(script) else script[results(request)]
        return replies[request.index % len(replies)]

    return FunctionModel(reply, **options)


def one_call(reply, **options):
    """Make one call, and answer with its result."""
    return scripted(lambda seen: [f"Answer: {seen[0]}"] if seen else [reply], **options)
