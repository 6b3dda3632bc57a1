"""Tiny tasks whose every reply is a fixed function of the prompt."""

from random import Random

import anyio

from tot import FunctionModel, Task, Thought, Value


def dice(*parts):
    return Random(repr(parts))


def reply_to(prompt, index=0):
    roll = dice(prompt, index)
    if "Judge" in prompt:
        return roll.choice(["sure", "likely", "likely", "impossible", "no idea"])
    return " ".join(roll.sample("abcde", 3))


def jittery(seed, sent=None, **options):
    """A model whose replies arrive in an order that `seed` decides."""

    async def reply(request):
        if sent is not None:
            sent.append(request)
        for _ in range(dice(seed, request.prompt, request.index).randrange(40)):
            await anyio.lowlevel.checkpoint()
        return reply_to(request.prompt, request.index)

    return FunctionModel(reply, **options)


async def spell(word, ctx):
    [reply] = await ctx.sample(f"Extend {word}", max_tokens=8)
    if word.endswith("a"):  # some states take two calls, one after the other
        [reply] = await ctx.sample(f"Extend {word} after {reply}", max_tokens=8)
    return [Thought(letter, word + letter) for letter in reply.split()]


def words(**changes):
    task = Task(root="", depth=3, generator=spell, evaluator=Value("Judge {state}", max_tokens=8))
    return task.replace(**changes)


def on_map(edges, scores=None, **options):
    """A task with no model: `edges` maps a state to the letters that follow it."""

    async def generator(state, ctx):
        return [Thought(child, child) for child in edges.get(state, "")]

    async def evaluator(states, ctx):
        return [scores.get(state, 0.5) for state in states]

    options.setdefault("depth", 2)
    return Task(root="S", generator=generator, evaluator=scores and evaluator, **options)
