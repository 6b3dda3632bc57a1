"""The prompts. What changes comes last, so that servers can cache the rest."""

import json
from collections.abc import Sequence

from tot_tasks.writing.rules import Draft, find_faults

_FORM = "Write only the passage, with a blank line between paragraphs."
# Bland on purpose: a small model borrows any name or trade from an example.
_EXAMPLE_STORY = "A man comes home late."
_EXAMPLE = {
    "The bus never came.": "He stood at the corner for an hour.",
    "The tea was cold.": "At home he sat down and reached for his cup.",
}

HEADING = "Ending: "
"""A small model first says each ending on a line of its own, or it opens the paragraph with it."""

GUIDED_PLAN_GRAMMAR = 'root ::= sentence " " sentence\nsentence ::= [^.\\n]{10,300} "."'

RATE = """\
How coherent is the passage below: does it read as one whole, each part following from the last?
Explain briefly. Then end with the line "Score: N", where N is a whole number from 1 to 10."""

COMPARE = """\
Which of the two passages below is more coherent: which reads more as one whole, each part
following from the last? Explain briefly. Then end with the line "Verdict: first",
"Verdict: second" or "Verdict: tie"."""


def plan(sentences: Sequence[str]) -> str:
    """Ask for a plan."""
    return f"""\
Plan a passage for the brief below. Find one thread that joins the endings, and give a line for
each paragraph. Write only the plan.

{_brief(sentences)}"""


def guided_plan(sentences: Sequence[str]) -> str:
    """Ask a small model for a plan. Told to give a line a paragraph, it copies the endings."""
    listed = "\n".join(sentences)
    return f"""\
Invent a story in which all of these sentences could appear:
{listed}

In two sentences of your own, in their language, say who the story is about and what happens."""


def choose_plan(sentences: Sequence[str]) -> str:
    """Say what makes a plan the best."""
    return f"Which plan would give the most coherent passage for this brief?\n\n{_brief(sentences)}"


def write(sentences: Sequence[str], draft: Draft) -> str:
    """Ask for a passage that follows a plan."""
    return f"""\
Write the passage for the brief below, following the plan. {_FORM}

{_brief(sentences)}

Plan:
{draft.plan}"""


def guided_write(sentences: Sequence[str], draft: Draft) -> str:
    """Ask a small model for a passage."""
    listed = "\n".join(sentences)
    return f"""\
The story: {draft.plan}

Lead up to each of these endings with one short sentence of your own, in their language, which does
not give it away.
{listed}"""


def guided_write_after_example(sentences: Sequence[str], draft: Draft) -> list[dict[str, str]]:
    """Ask the same after an example. Without one, a small model mostly paraphrases each ending."""
    passage = "\n\n".join(f"{HEADING}{end}\n{own} {end}" for end, own in _EXAMPLE.items())
    return [
        {"role": "user", "content": guided_write(list(_EXAMPLE), Draft(_EXAMPLE_STORY))},
        {"role": "assistant", "content": passage},
        {"role": "user", "content": guided_write(sentences, draft)},
    ]


def choose_passage(sentences: Sequence[str]) -> str:
    """Say what makes a passage the best."""
    return f"Which passage, written for this brief, is the most coherent?\n\n{_brief(sentences)}"


def revise(sentences: Sequence[str], draft: Draft) -> str:
    """Ask for a better passage, and tell what is broken in this one."""
    faults = "\n".join(f"- {fault}" for fault in find_faults(draft.passage, sentences))
    aim = f"Mend these faults:\n{faults}" if faults else "Make it more coherent; keep the endings."
    return f"""\
Revise the passage below, which was written for this brief. {_FORM}

{_brief(sentences)}

Draft:
{draft.passage}

{aim}"""


def whole_problem(sentences: Sequence[str]) -> str:
    """Put the whole task as one question."""
    return f"The answer is a passage, with a blank line between paragraphs.\n\n{_brief(sentences)}"


def passage_grammar(sentences: Sequence[str]) -> str:
    """Let a small model write one sentence of its own between each heading and its ending."""
    quoted = (json.dumps(sentence, ensure_ascii=False) for sentence in sentences)
    endings = (f'"{HEADING}" {ending} "\\n" own {ending}' for ending in quoted)
    paragraphs = ' "\\n\\n" '.join(endings)
    return f'root ::= {paragraphs}\nown ::= [^-#*0-9.\\[ \\n] [^.\\n]{{10,300}} ". "'


def _brief(sentences: Sequence[str]) -> str:
    endings = "\n".join(f"{number}. {sentence}" for number, sentence in enumerate(sentences, 1))
    count = "1 short paragraph" if len(sentences) == 1 else f"{len(sentences)} short paragraphs"
    return f"""\
Brief: one coherent passage of {count}, in the language of the endings.
Each paragraph ends with its own ending, word for word, and nothing comes after it:
{endings}"""
