"""TabMWP (Lu et al., arXiv:2209.14610): word problems about tables, and your own."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from chameleon_adapter.domain import ChameleonDomain, read_key, text_of
from chameleon_adapter.inventory import Module
from chameleon_adapter.modules import standard_modules
from chameleon_adapter.state import Query
from chameleon_adapter.tables import Table, padded
from tot import Grade, InputError, Model, Problem
from tot.parsing import read_number

_FERRIES = "Ferry | Adults | Children\nHeron | 42 | 11\nOtter | 35 | 19\nPuffin | 58 | 6"
_PRICES = "compass | $12.75\nlantern | $18.40\nrope | $6.15"
_EXAMPLES = (
    {"table": _FERRIES, "question": "How many people were on the Otter?", "answer": "54"},
    {"table": _FERRIES, "question": "What is the mean number of adults?", "answer": "45"},
    {"table": _PRICES, "question": "What do a lantern and 2 ropes cost?", "answer": "30.70"},
    {
        "table": _PRICES,
        "question": "Is $30 enough for a compass and a lantern?",
        "choices": ["yes", "no"],
        "answer": "no",
    },
)


class TabMWPDomain(ChameleonDomain):
    """Answer questions about a table, by plans of modules."""

    table: Path | None = None
    """The table: pipe text, Markdown, CSV, TSV or xlsx."""

    decimal: Literal["point", "comma"] | None = None
    """The table's decimal mark, where a number such as 1,200 leaves a doubt."""

    unit: str = ""
    """What the answer is counted in, such as $."""

    def parse_record(self, value: Any) -> Problem:
        """Understand a problem of the data set, or a question about `table`."""
        if not isinstance(value, dict):
            return super().parse_record(value)
        asked = self._question(value)
        table = self._table_of(value)
        input = {
            **asked,
            "table": [list(row) for row in table.rows],
            "title": text_of(value, "table_title") or table.title,
            "unit": text_of(value, "unit") or self.unit,
            "numeric": text_of(value, "ans_type").endswith("_number"),
        }
        if table.doubts:
            input["notes"] = list(table.doubts)
        return Problem(input, expected=text_of(value, "answer") or None)

    def query(self, input: Any) -> Query:
        """Make the query that a `Problem.input` stands for."""
        return Query(
            input["question"],
            choices=tuple(input["choices"]),
            table=Table(tuple(map(tuple, input["table"])), input["title"]),
            unit=input["unit"],
            numeric=input["numeric"],
        )

    def modules(self) -> Sequence[Module]:
        """Return the standard modules but web search: the table holds the facts."""
        return standard_modules(search=False, sandbox=self._sandbox(), repairs=self.repairs)

    def examples(self) -> Iterable[Problem]:
        """Give four questions about two small tables."""
        plain = TabMWPDomain()
        return [replace(plain.parse_record(x), id=str(n)) for n, x in enumerate(_EXAMPLES, 1)]

    async def grade(self, problem: Problem, answer: str, model: Model) -> Grade:
        """Compare with the key. A number may be off by neither 0.0005 nor 1%."""
        query = self.query(problem.input)
        if problem.expected is None:
            return await super().grade(problem, answer, model)
        if query.choices:
            return Grade(answer == read_key(problem.expected, query))
        key = str(problem.expected)
        given, wanted = read_number(answer), read_number(key)
        if given is None or wanted is None:
            return await super().grade(problem, answer, model)
        return Grade(abs(given - wanted) <= min(Fraction(1, 2000), abs(wanted) / 100))

    @cached_property
    def _own_table(self) -> Table:
        if self.table is None:
            raise InputError("the question has no table; name its file with --table")
        return Table.read(self.table, decimal=self.decimal)

    def _table_of(self, record: dict[str, Any]) -> Table:
        given = record.get("table")
        if isinstance(given, list) and all(isinstance(row, list) for row in given):
            return Table.from_rows(given, decimal=self.decimal)
        if not (text := text_of(record, "table")):
            return self._own_table
        if "ques_type" not in record:
            return Table.parse(text, decimal=self.decimal)
        # The data set's own tables are clean, and its choices quote their cells as they stand.
        rows = [[cell.strip() for cell in line.split("|")] for line in text.split("\n")]
        return Table(padded(rows))
