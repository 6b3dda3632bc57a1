"""A tiny domain for sweeps: a chain of two calls, and a model that knows some of the answers."""

from tot import Direct, Domain, FunctionModel, Price, Problem, Task, Thought
from tot.bench import read_trials

PRICE = Price(1000, 2000)


class Doubling(Domain):
    depth: int = 2

    def task(self, input):
        async def step(state, ctx):
            (reply,) = await ctx.sample(f"Step {ctx.depth} of {input}", max_tokens=4)
            return [Thought(reply, (*state, reply))]

        direct = Direct(question=f"Double {input}", max_tokens=4)
        return Task(root=(), depth=self.depth, generator=step, direct=direct)

    def examples(self):
        return problems(8)

    def failed_step(self, problem, result):
        return self.depth


def problems(count):
    return [Problem(n, id=f"p{n}", expected=2 * n) for n in range(count)]


def reply(prompt, choice=0):
    """A search fails on multiples of 4; a direct question succeeds only on those."""
    first_line = prompt.splitlines()[0]
    n = int(first_line.split()[-1])
    if first_line.startswith("Step"):
        return str(2 * n if n % 4 else -1)
    return f"Answer: {-1 if n % 4 else 2 * n}"


def model(function=lambda request: reply(request.prompt), **options):
    return FunctionModel(function, **{"price": PRICE, **options})


def outcomes(folder):
    """Every trial, without what depends on timing or the cache."""
    trials = sorted(read_trials(folder), key=lambda trial: trial.key)
    return [trial.model_dump(exclude={"seconds", "warm"}) for trial in trials]
