"""Real searches against scripted models, for the views to show."""

import math
import re
from random import Random

from chameleon_adapter import Chameleon, Query, Table, prompts
from tests.players import perfect_game24
from tot import (
    BFS,
    DFS,
    Budget,
    Completion,
    FunctionModel,
    ModelError,
    Price,
    Score,
    Task,
    Thought,
    TokenLogprob,
    Tool,
    ToolCall,
    agent_task,
    baseline,
    solve_sync,
)
from tot.core.tree import VotedPath
from tot_tasks import Code, CreativeWriting, Crossword, Game24

HOSTILE = (
    '</script><img src=x onerror=alert(1)><!-- "]; x -> y [label="\\N &lt; ]]> `$$a$$` $data %%{x}'
    "\x1b]0;title\x07\x1b[2J\x9b31m[bold red]\u202e\x00\ud83d\uffff\\"
)

SQUARE = {
    "Centre of the chest": ["heart", "lungs"],
    "Glowing coal": ["ember", "spark"],
    "Mistreat": ["abuse", "wrong"],
    "Sticky stuff from pines": ["resin", "amber"],
    "General drift": ["trend", "tenor"],
}
ENDINGS = ["The kettle was still warm.", "Nobody had seen the ferry leave."]


def solved(task, reply, small=False, **options):
    model = FunctionModel(reply, name="scripted", price=Price(30, 60))
    model.small = small
    return solve_sync(task, model=model, **options)


def game24():
    def reply(request):
        text = perfect_game24(request.prompt)
        unsure = ["likely", "impossible", "impossible", "Let me think about that."]
        return Random(request.prompt[-20:]).choice(unsure) if text == "impossible" else text

    return solved(Game24("4 9 10 13"), reply, strategy="bfs", b=5)


def crossword():
    def reply(request):
        if "Cells:" in request.prompt:
            clue, cells = re.findall(r"Clue: (.*)\nCells: (.*) \(", request.prompt)[-1]
            fits = re.fullmatch(cells.lower().replace(" ", "").replace("_", "."), SQUARE[clue][0])
            return "sure" if fits else "maybe" if cells.count("_") > 3 else "impossible"
        waiting = re.findall(r"([hv]\d)\. (.*):", request.prompt.partition("Open:")[2])[:2]
        return "\n".join(
            f"{name}. {SQUARE[clue][1]} (high)\n{name}. {SQUARE[clue][0]} (medium)"
            for name, clue in waiting
        )

    return solved(Crossword([*SQUARE, *SQUARE], samples=2), reply)


def unfinished_crossword():
    """The search stops on a wrong word, and the answer takes its words from other branches."""

    def reply(request):
        if "Cells:" in request.prompt:
            return "maybe"
        if "Open:" in request.prompt and "h1." not in request.prompt.partition("Open:")[2]:
            return "I see nothing more."
        return "h1. lungs (high)\nv1. heart (medium)\nv2. ember (medium)\nv3. abuse (medium)"

    return solved(Crossword([*SQUARE, *SQUARE], samples=1, visits=1), reply)


def writing():
    def reply(request):
        who = ["Mara", "The harbour master", "A late traveller"][request.index % 3]
        if request.prompt.startswith("Plan a passage"):
            return f"1. {who} finds the house empty.\n2. {who} runs down to the pier, too late."
        if request.prompt.startswith("Write the passage"):
            return (
                f"{who} knocked twice and let the door swing open on an empty kitchen. {ENDINGS[0]}"
                f"\n\nDown at the pier the fog had swallowed everything. {ENDINGS[1]}"
            )
        choices = re.findall(r"Choice (\d):\n(.*)", request.prompt)
        return f"Best choice: {next(number for number, text in choices if 'Mara' in text)}"

    return solved(CreativeWriting(ENDINGS, plans=3, passages=3, votes=3), reply)


def chameleon():
    def reply(request):
        if prompts.PLAN in request.prompt:
            program = "program_generator, program_verifier, program_executor, answer_generator"
            solution = "knowledge_retrieval, solution_generator, answer_generator"
            return f"[{solution if request.index == 1 else program}]"
        if prompts.KNOWLEDGE in request.prompt:
            return "- A total is the price times the number bought."
        if prompts.SOLUTION in request.prompt:
            return "Three pens cost 3 * 2 = 6 dollars, and a pad 5 more.\nAnswer: 11"
        return "```python\npen, pad = 2, 5\nans = 3 * pen + pad\n```"

    table = Table.parse("Item | Price\npen | $2\npad | $5")
    return solved(Chameleon(Query("What do 3 pens and a pad cost?", table=table)), reply)


def code():
    """Every sample fails a test, and a repair passes."""

    def reply(request):
        is_repair = "return" in request.prompt or request.conversation
        body = "max(a, -a)" if is_repair else ["a", "-a"][request.index % 2]
        return f"```python\ndef size(a):\n    return {body}\n```"

    tests = "assert size(2) == 2\nassert size(-3) == 3"
    return solved(Code("Write size(a), the absolute value.", tests, samples=2), reply)


def agent():
    def population(city: str) -> int:
        """Count a city's people."""
        return {"Oslo": 717_000}[city]

    def reply(request):
        last = request.messages[-1]
        if last["role"] == "tool" and "717" in last["content"]:
            return "Answer: 717000"
        city = "Olso" if request.index == 2 else "Oslo"
        return Completion("", tool_calls=(ToolCall("call_1", "population", {"city": city}),))

    tools = [Tool(population, read_only=True)]
    return solved(agent_task("How many people live in Oslo?", tools, steps=2), reply)


def self_consistency():
    answers = ["18", "17", "$18", "18 dollars", *["18"] * 36]
    task = baseline("What do the eggs bring in?", "self_consistency", k=40, until=0.95)
    return solved(task, lambda request: f"Try {request.index}.\nAnswer: {answers[request.index]}")


def refused():
    """The key stops working after the first step."""

    async def generator(state, ctx):
        return [Thought(text, text) for text in await ctx.sample(f"Go on from {state!r}", 2)]

    def reply(request):
        if "step" in request.prompt:
            raise ModelError("401: the API key was refused")
        return f"step {request.index}"

    task = Task(root="", depth=3, generator=generator, notes=["A default plan ran."], title="Steps")
    try:
        solved(task, reply)
    except ModelError as error:
        return error.result


def scored(scores, strategy, priors=None, **changes):
    """States are strings of a, b and c; those in `scores` are proposed, and get those scores."""

    def generator(state, ctx):
        states = (state + letter for letter in "abc" if state + letter in scores)
        return [Thought(each, each, prior=(priors or {}).get(each)) for each in states]

    def evaluator(states, ctx):
        return [scores[state] for state in states]

    task = Task(root="", depth=max(map(len, scores)), generator=generator, evaluator=evaluator)
    return solved(task.replace(**changes), str, strategy=strategy)


def conversation(text="Paris", picture=False):
    """One call with a history, tools, a prefill and logprobs; one of its replies is broken."""

    def get_weather(city: str) -> str:
        """Look up the weather."""

    called = Completion("", tool_calls=(ToolCall("call_1", "get_weather", {"city": text}),))
    question = [{"type": "text", "text": f"Is it warm in {text}?"}]
    question += [{"type": "image_url", "image_url": {"url": "data:;base64,UElDVFVSRQ=="}}] * picture
    turns = [
        {"role": "user", "content": question},
        called.message,
        {"role": "tool", "tool_call_id": "call_1", "content": "14 degrees, drizzle"},
        {"role": "user", "content": "And tomorrow?"},
    ]
    tokens = (TokenLogprob(" Mild", math.log(0.6), {" Mild": math.log(0.6), text: math.log(0.3)}),)
    replies = [
        Completion(" Mild", logprobs=tokens),
        Completion("", tool_calls=(ToolCall("call_2", "get_weather", {"city": text, "days": 1}),)),
        Completion("", broken_tool_calls=('get_weather({"city": "Par)',)),
    ]

    async def generator(state, ctx):
        options = {"tools": [get_weather], "prefill": "Forecast:", "logprobs": 2, "top_p": 0.9}
        first, *_ = await ctx.complete(turns, 3, **options)
        ctx.read_as(first, "A mild day")
        return [Thought(first.text, first.text)]

    task = Task(root="", depth=1, generator=generator, title="Weather")
    return solved(task, lambda request: replies[request.index])


def combined(sources=(1, 2, 3)):
    """Three drafts become one thought, which then wins a vote."""

    def generator(state, ctx):
        if not state:
            return [Thought(f"draft {letter}", letter) for letter in "abc"]
        return [Thought("all three", "abc", sources=sources)] if state == "a" else []

    def choose(nodes):
        return VotedPath(nodes[-1].path, {"all three": 3, "neither": 1}, ["Stopped after 4."])

    task = Task(root="", depth=2, generator=generator, choose=choose, title="Drafts")
    return solved(task, str, strategy=BFS(b=3))


def hostile_task(text=HOSTILE, **changes):
    """A search that puts `text` in every place where a task or a model can put text."""

    async def generator(state, ctx):
        (reply,) = await ctx.sample(text, system=text)
        ctx.unparsed(reply)
        ctx.note(text)
        return [Thought(f"{text}{step}", state + step % 2) for step in range(3)]

    async def evaluator(states, ctx):
        return [Score(0.5, (text,)) for _ in states]

    drawings = [text, [[text, "#"]], {text: text}]
    task = Task(
        root=0,
        depth=2,
        generator=generator,
        evaluator=evaluator,
        key=True,
        draw=drawings.__getitem__,
        title=text,
    )
    return task.replace(**changes), FunctionModel(lambda request: text, name=text)


def hostile(text=HOSTILE, **changes):
    task, model = hostile_task(text, **changes)
    return solve_sync(task, model=model)


def backtracking():
    """Depth-first: a -> aa is a dead end, so the search goes back to b and finds bb."""
    scores = {"a": 0.9, "b": 0.6, "c": 0.3, "aa": 0.8, "bb": 0.7, "bbb": 1.0}

    async def generator(state, ctx):
        return [Thought(state + letter, state + letter) for letter in "abc"]

    async def evaluator(states, ctx):
        return [scores.get(state, 0.0) for state in states]

    task = Task(root="", depth=3, generator=generator, evaluator=evaluator, title="Letters")
    return solved(task, str, strategy=DFS(b=3))


def reading(steps=12, length=2_000, samples=1):
    """An agent that reads a page at every step. Each sample wants another one."""

    def page(number: int) -> str:
        """Read a page."""
        return f"Page {number} 😀 " + "".join(Random(number).choices("abcdefgh\n", k=length))

    def reply(request):
        done = sum(turn["role"] == "tool" for turn in request.messages)
        wanted = ToolCall("c", "page", {"number": samples * done + request.index})
        return Completion("", tool_calls=(wanted,)) if done < steps else "Answer: 1"

    task = agent_task("Read.", [Tool(page, read_only=True)], steps=steps, samples=samples)
    return solve_sync(task, model=FunctionModel(reply), budget=Budget(calls=1_000))


def growing(steps):
    """A text that gains a sentence at every step, all on one line."""

    async def go_on(text, ctx):
        [more] = await ctx.sample(f"Go on with this story:\n{text}\nWrite one sentence.")
        return [Thought(more, text + more)]

    model = FunctionModel(lambda request: Random(request.prompt).randbytes(1_000).hex())
    return solve_sync(Task(root="", depth=steps, generator=go_on), model=model)
