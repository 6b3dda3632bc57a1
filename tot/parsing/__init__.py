"""What a reply says, and whether two answers are the same.

Every reader takes time in line with the length of its text.
"""

from tot.parsing.answers import read_answer
from tot.parsing.code import free_names, parse_python, read_code
from tot.parsing.judgements import read_choice, read_score, read_verdict
from tot.parsing.markup import read_lines
from tot.parsing.quantities import read_number
from tot.parsing.sameness import same_answer

__all__ = [
    "free_names",
    "parse_python",
    "read_answer",
    "read_choice",
    "read_code",
    "read_lines",
    "read_number",
    "read_score",
    "read_verdict",
    "same_answer",
]
