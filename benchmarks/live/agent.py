"""Questions about a generated SQLite file, through an MCP server: a greedy agent, and a search."""

import sqlite3
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks.live.common import Outcome, Outcomes, graded, run_method
from tot import InputError, Model, Problem, Tool, agent_task, mcp_tools, solve
from tot_tasks.ask import AskDomain

METHODS = {"greedy": 1, "search": 4}
"""The samples that each state gets."""

_NAMES = "Ada Ben Cora Dev Eli Fay Gus Hana Ivo Jill Kai Lena Max Nia Omar Pia Raj Sue Tom Uma"
_CITIES = ("Oslo", "Lima", "Rome", "Cairo")
_ITEMS = ("lamp", "desk", "sofa", "rug")
_JOIN = "FROM orders JOIN customers ON customers.id = customer_id"

# A question, the query that gives its key, and the two values that it is asked with.
_QUESTIONS = (
    ("How many customers live in {}?", "SELECT count(*) FROM customers WHERE city = ?", _CITIES),
    ("How old is {}?", "SELECT age FROM customers WHERE name = ?", ("Gus", "Nia")),
    ("Which city does {} live in?", "SELECT city FROM customers WHERE name = ?", ("Eli", "Sue")),
    ("How many orders are for a {}?", "SELECT count(*) FROM orders WHERE item = ?", _ITEMS),
    (
        "How many orders have a price above {}?",
        "SELECT count(*) FROM orders WHERE price > ?",
        (300, 700),
    ),
    (
        "What is the lowest price paid for a {}?",
        "SELECT min(price) FROM orders WHERE item = ?",
        _ITEMS[2:],
    ),
    (
        "What is the name of the oldest customer in {}?",
        "SELECT name FROM customers WHERE city = ? ORDER BY age DESC",
        _CITIES[2:],
    ),
    ("How many orders has {} placed?", f"SELECT count(*) {_JOIN} WHERE name = ?", ("Ada", "Kai")),
    ("How much has {} spent in all?", f"SELECT sum(price) {_JOIN} WHERE name = ?", ("Ben", "Pia")),
    (
        "What is the name of the customer who paid the most for a {}?",
        f"SELECT name {_JOIN} WHERE item = ? ORDER BY price DESC",
        _ITEMS,
    ),
)


async def measure(data: Path, model: Model, count: int | None) -> Outcomes:
    """Ask 20 questions. The database is generated from a fixed seed, so `data` is not read."""
    async with shop() as (tools, problems):
        if count and count > len(problems):
            raise InputError(f"there are only {len(problems)} questions")
        return {
            name: await run_method(name, partial(attempt, tools, samples, model), problems[:count])
            for name, samples in METHODS.items()
        }


async def attempt(tools: Sequence[Tool], samples: int, model: Model, problem: Problem) -> Outcome:
    """Put one question to the agent, and grade its answer."""
    task = agent_task(problem.input, tools, samples=samples, steps=3, max_tokens=96)
    return await graded(AskDomain(), problem, await solve(task, model=model), model)


@asynccontextmanager
async def shop() -> AsyncIterator[tuple[list[Tool], list[Problem]]]:
    """Generate the database, and give its server's tools and the questions."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "shop.db")
        with closing(sqlite3.connect(path)) as database:
            _fill(database)
            problems = [
                Problem(
                    question.format(values[turn]),
                    id=f"{number}{'ab'[turn]}",
                    expected=str(database.execute(sql, [values[turn]]).fetchone()[0]),
                )
                for turn in range(2)
                for number, (question, sql, values) in enumerate(_QUESTIONS, 1)
            ]
        server = Path(__file__).with_name("sqlite_server.py")
        # -P, or this folder's code.py would hide the standard library's.
        async with mcp_tools([sys.executable, "-P", server, path]) as tools:
            yield tools, problems


def _fill(database: sqlite3.Connection) -> None:
    random, names = Random(0), _NAMES.split()
    # No two ages or prices are equal, so "the oldest" and "the most" have one answer.
    ages, prices = random.sample(range(18, 80), len(names)), random.sample(range(20, 900), 90)
    customers = [(n, name, random.choice(_CITIES), ages.pop()) for n, name in enumerate(names, 1)]
    orders = [(random.randint(1, len(names)), random.choice(_ITEMS), price) for price in prices]
    with database:
        database.execute("CREATE TABLE customers(id, name, city, age)")
        database.execute("CREATE TABLE orders(customer_id, item, price)")
        database.executemany("INSERT INTO customers VALUES (?, ?, ?, ?)", customers)
        database.executemany("INSERT INTO orders VALUES (?, ?, ?)", orders)
