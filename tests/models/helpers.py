"""Small searches and responses for the tests of models."""

import sqlite3
from contextlib import closing

from aiohttp import web

from tot import Task, Thought, solve


def sampling_task(prompts=("Say something.",), n=1, **sampling):
    """One step that asks for `n` samples of each prompt, all at once."""

    async def generator(state, ctx):
        sampled = await ctx.gather(lambda prompt: ctx.sample(prompt, n, **sampling), prompts)
        return [Thought(text, text) for texts in sampled for text in texts]

    return Task(root="", depth=1, generator=generator)


async def ask(model, *prompts, n=1, budget=None, **sampling):
    task = sampling_task(prompts or ("Say something.",), n, **sampling)
    return await solve(task, model=model, widen=False, budget=budget)


async def converse(model, talk):
    """Run `talk(ctx)` as a search's one step. Return what it returned, and the result."""
    returned = []

    async def generator(state, ctx):
        returned.append(await talk(ctx))
        return [Thought("done", "done")]

    result = await solve(Task(root="", depth=1, generator=generator), model=model, widen=False)
    return returned[0] if returned else None, result


def replies(result):
    return [each for call in result.calls for each in call.completions]


def texts(result):
    return [each.text for each in replies(result)]


def numbered(count):
    return [f"prompt {number}" for number in range(count)]


def error(status, message="Something went wrong.", headers=None, **fields):
    body = {"error": {"message": message, **fields}}
    return web.json_response(body, status=status, headers=headers)


def completion(*contents, usage=None, finish="stop", top=(), **message):
    choices = [{"message": {"content": c, **message}, "finish_reason": finish} for c in contents]
    return web.json_response({"choices": choices, "usage": usage, **dict(top)})


def sql(folder, statement, *values):
    with closing(sqlite3.connect(folder / "cache.db")) as connection, connection:
        return connection.execute(statement, values).fetchall()
