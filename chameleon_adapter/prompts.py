"""What the modules ask. The fixed part of each prompt comes first, so that servers can cache it."""

from string import ascii_uppercase

from chameleon_adapter.state import Query, State
from chameleon_adapter.tables import stem_and_leaf

SMALL_SOLUTION_TOKENS = 256

PLAN = (
    "Plan how to answer the question with the modules below. They run in order, and each sees "
    "what the earlier ones found. Use only those that help. Reply with one list of module names."
)

KNOWLEDGE = (
    "List the facts, definitions or rules that someone needs for the question below: at most "
    "five short lines. Do not answer the question."
)

SEARCH_QUERY = (
    "Write the few keywords that would find, in an encyclopedia, what the question below turns "
    "on. Reply with the keywords alone, on one line."
)

ROWS = (
    "Which rows of the table does the question need? Reply with their numbers alone, such as "
    '"2, 5-7", or with "all".'
)

COLUMNS = (
    "Which columns of the table does the question need? Reply with their numbers alone, such as "
    '"1, 3", or with "all".'
)

VERBALIZE = (
    "Say in a few plain sentences what the table shows, with the figures that bear on the "
    "question. Do not answer the question."
)

CAPTION = "Describe this picture in a few sentences: what it shows, and any labels in it."

SOLUTION = (
    'Answer the question below. Work it out in a few short steps. Then write "Answer:" and only '
    "the answer."
)

PROGRAM = """\
Write a short Python program that works out the answer to the last question and stores it in \
`ans`. With choices, `ans` is the text of one. Use only the standard library, and no files.

Table:
kettle | $21.50
mug | $4.25
tray | $9.00
Question: Ines has $40. How much is left after she buys a kettle and 2 mugs?
```python
kettle = 21.50
mug = 4.25
ans = 40 - (kettle + 2 * mug)
```

Table:
Pier | Boats
North | 14
East | 9
South | 17
Question: Is the mean number of boats above 12?
Choices: (A) yes (B) no
```python
boats = [14, 9, 17]
mean = sum(boats) / len(boats)
ans = "yes" if mean > 12 else "no"
```"""

# A small model has worked examples, and follows an instruction best when it comes last.
SOLUTION_CUE = 'Work it out step by step. Then write "Answer:" and only the answer.'
PROGRAM_CUE = "Write a short Python program that stores the answer in `ans`."

REPAIR = "Write one that works."

TABLE_VARIABLE = (
    "The variable `table` holds all rows as lists, the first row included. In it a number is an "
    "int or a float without its currency or % sign, and an empty cell is None."
)

# Cache keys that only the modules read. They are left out of prompts.
_WORKING_KEYS = frozenset({"query", "table", "program", "error", "check"})


def question(query: Query) -> str:
    """Write out the question, with its unit and choices."""
    lines = [f"Question: {query.question}"]
    if query.unit:
        lines.append(f"Unit: {query.unit}")
    if query.choices:
        lettered = zip(ascii_uppercase, query.choices, strict=False)
        lines.append("Choices: " + " ".join(f"({letter}) {text}" for letter, text in lettered))
    return "\n".join(lines)


def problem(source: Query | State, *, max_rows: int | None = None) -> str:
    """Write out a query; from a state, with what its modules have found."""
    query, cache = (source, ()) if isinstance(source, Query) else (source.query, source.cache)
    parts = [f"Context: {query.context}"] if query.context else []
    if query.table:
        parts.append(f"Table: {query.table.title}".rstrip() + f"\n{query.table.show(max_rows)}")
        if values := stem_and_leaf(query.table):
            parts.append(f"This plot stands for the numbers {', '.join(values)}.")
    found = dict.fromkeys((each.key, each.text) for each in cache if each.key not in _WORKING_KEYS)
    parts += [f"{key.replace('_', ' ').capitalize()}:\n{text}" for key, text in found]
    return "\n".join([*parts, question(query)])
