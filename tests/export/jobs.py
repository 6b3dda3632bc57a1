"""Votes, agents and optimisations against scripted models, for the views to explain."""

import json
from random import Random

import anyio
from pydantic import BaseModel

from tests.export.runs import solved
from tot import (
    BFS,
    Budget,
    Combine,
    Completion,
    FunctionModel,
    Price,
    Sample,
    Task,
    Tool,
    ToolCall,
    agent_task,
    answer_task,
    baseline,
    optimize_task,
)

QUESTION = "Nine eggs sell at $2 each. What do they bring in?"
OPENING = "Let us work through this step by step, and begin with what we know of the eggs."
START = """def price(eggs):
  # What a basket of eggs sells for.
  if eggs < 0:
    raise ValueError(eggs)
  total = 0
  total += eggs * 1
  total -= 9
  return total
"""


def _samples(*answers):
    return lambda request: f"{OPENING}\n{answers[request.index]}"


def spellings():
    task = baseline(QUESTION, "self_consistency", k=4)
    return solved(task, _samples("Answer: 17", "Answer: 18", "Answer: $18", "Answer: 18.00"))


def doubts():
    """A small model slips in one sample, names no answer in another, and leaves one empty."""
    texts = ["Answer: 18", "9 * 2 = 17\nAnswer: 17", "I cannot say.", "Answer: 18", "Answer: 16"]
    reply = _samples(*texts)
    task = answer_task(QUESTION, k=6, until=1)
    return solved(task, lambda request: reply(request) if request.index < 5 else "", small=True)


def escalated():
    dear = FunctionModel(lambda request: "Answer: 18", name="dear", price=Price(300, 600))
    return solved(answer_task(QUESTION, k=3, escalate=dear), _samples("Answer: 17", "Answer: 16"))


class Line(BaseModel):
    item: str
    count: int


class Invoice(BaseModel):
    vendor: str
    total: float
    lines: list[Line]
    comment: str


class Order(BaseModel):
    items: list[str]


def typed():
    """Each sample has another field wrong, so the answer is none of them."""

    def reply(request):
        record = {
            "vendor": "Acne" if request.index == 0 else "Acme",
            "total": 81 if request.index == 1 else 18,
            "lines": [{"item": "eggs", "count": 6 if request.index == 2 else 9}],
            "comment": f"it is to be paid {['soon', 'shortly', 'before long'][request.index]}",
        }
        return json.dumps(record)

    return solved(answer_task("Acme: 9 eggs, $18.", output=Invoice, k=3, until=1), reply)


def calling(tool, /, **arguments):
    return Completion("", tool_calls=(ToolCall("c", tool, arguments),))


def payment(journal, hangs=False):
    """One lookup fails. Then two samples pay $40 and one $400, and all three answer alike."""

    def bill(name: str) -> int:
        """Look up what is owed."""
        return {"Ada": 40}[name]

    async def pay(name: str, dollars: int) -> str:
        """Send money."""
        await anyio.sleep(60 * hangs)
        return "sent"

    def reply(request):
        results = [turn["content"] for turn in request.messages if turn["role"] == "tool"]
        is_odd = request.index == 1
        if not results:
            return calling("bill", name="Adda" if is_odd else "Ada")
        if results == ["40"]:
            return calling("pay", name="Ada", dollars=400 if is_odd else 40)
        return calling("bill", name="Ada") if len(results) == 1 else "Answer: Ada has been paid"

    tools = [Tool(bill, read_only=True), Tool(pay, timeout=0.01 if hangs else None)]
    return solved(agent_task("Pay Ada's bill.", tools, run_id="march", journal=journal), reply)


def improvement(calls=24):
    """The error of a program's two numbers falls. Some candidates have no numbers, and fail."""

    def numbers(text):
        lines = text.split("\n")
        return int(lines[5].split()[-1]), int(lines[6].split()[-1])

    def error(text):
        rate, discount = numbers(text)
        return abs(rate - 40) * 2.5 + abs(discount), f"The rate is off by {40 - rate}."

    def reply(request):
        random = Random(request.index)
        shown = request.prompt.rpartition("version:\n```\n")[2]
        rate, discount = numbers(START if "many" in shown else shown)
        rate = "many" if request.index % 7 == 2 else rate + random.randint(-3, 9)
        text = START.replace("* 1", f"* {rate}").replace(
            "-= 9", f"-= {discount - request.index % 2}"
        )
        return f"```\n{text}```"

    task = optimize_task("Price the eggs.", error, START, minimize=True)
    return solved(task, reply, budget=Budget(calls=calls))


def climb(candidates):
    """Nearly every candidate is the best so far."""
    task = optimize_task("Count up.", lambda text: int(text.split()[-1]), START + "# 0")
    budget = Budget(calls=candidates)
    return solved(task, lambda request: f"{START}# {request.index + 1}", budget=budget)


def merge():
    """Three drafts, of which two are combined."""
    generator = Combine("Merge these.", first=Sample("Write a draft.", k=3), of=2)
    task = Task(root="", depth=2, generator=generator)
    return solved(task, lambda request: f"{request.prompt[:5]} {request.index}", strategy=BFS(b=3))


def shopping():
    """The vote ends after seven samples of pens and ink. Two add postage, and one adds tax."""
    extras = {0: ["postage"], 1: ["postage"], 3: ["tax"]}

    def reply(request):
        return json.dumps({"items": ["pens", "ink", *extras.get(request.index, [])]})

    return solved(answer_task("What was bought?", output=Order, k=9, until=1), reply)


def tuning():
    """A text is right on the examples below its number, so a higher one is truly better."""
    numbers = [20, 5, "many", 60, 10, 90, 30]
    task = optimize_task(
        "Cover more.", lambda text, row: float(row % 100 < int(text)), "30", examples=range(200)
    )
    return solved(
        task,
        lambda request: str(numbers[request.index % 7]),
        budget=Budget(calls=12, evaluations=900),
    )
