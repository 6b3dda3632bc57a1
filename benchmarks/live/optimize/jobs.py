"""Six kinds of problem with a metric. Each problem is made from its number."""

import re
import textwrap
from collections.abc import Callable
from fnmatch import fnmatchcase
from random import Random
from typing import Any, NamedTuple

from tot import Task, optimize_task
from tot.sandbox import MontySandbox


class Job(NamedTuple):
    """The arguments of `optimize_task`."""

    goal: str
    metric: Callable[[str], Any]
    start: str | None = None
    minimize: bool = False
    target: float | None = None
    partial: bool = False
    max_tokens: int | None = None

    def task(self, run_id: str | None = None) -> Task[Any]:
        """Build the job's task."""
        return optimize_task(**self._asdict(), run_id=run_id)


_NOUNS = """anchor apple attic barrel basket beach bell bicycle blanket bottle bridge broom bucket
cabin camel candle carpet castle cellar chimney clock cloud coin compass crown desert diary doctor
dragon drum eagle engine feather fence flute forest fountain garden glove hammer harbor helmet honey
island jacket kettle kitten ladder lantern lemon letter magnet market meadow mirror monkey needle
ocean onion orchard parrot pencil piano pillow pirate pocket rabbit ribbon river rocket saddle
sailor scarf shovel spider statue storm teacher tent ticket tiger tower train tunnel umbrella violin
wagon whistle window wolf"""
_WORDS, _SENTENCES, _WORDS_A_SENTENCE, _LONGEST_SENTENCE = 12, 4, 3, 35


def story(number: int) -> Job:
    """Use many given words in a short story. A list of them, or a long sentence, earns nothing."""
    words = Random(f"story {number}").sample(_NOUNS.split(), _WORDS)

    def words_used(text: str) -> tuple[int, str]:
        missing = list(words)
        for sentence in re.findall(r"[^.!?]+[.!?]", text)[:_SENTENCES]:
            found = [word for word in missing if re.search(rf"\b{word}s?\b", sentence.lower())]
            is_list = len(found) > 2 * _WORDS_A_SENTENCE
            if len(sentence.split()) <= _LONGEST_SENTENCE and not is_list:
                missing = [word for word in missing if word not in found[:_WORDS_A_SENTENCE]]
        return _WORDS - len(missing), f"Words still to use: {', '.join(missing)}."

    goal = (
        f"Write a story of {_SENTENCES} sentences that uses these words, two or three in each "
        f"sentence: {', '.join(words)}."
    )
    return Job(goal, words_used, target=_WORDS, partial=True, max_tokens=160)


_ACROSTICS = "bath cost dish fast most path raft salt spot twig wait west"


def acrostic(number: int) -> Job:
    """Write sentences whose first letters spell a word, each with a given number of words."""
    dice = Random(f"acrostic {number}")
    topic, letters = dice.choice(_NOUNS.split()), dice.choice(_ACROSTICS.split()).upper()
    rules = [(letter, dice.randint(5, 9)) for letter in letters]
    wanted = [f"begins with the letter {letter} and has {size} words" for letter, size in rules]

    def rules_kept(text: str) -> tuple[int, str]:
        found = (re.findall(r"[A-Za-z][\w'’-]*", part) for part in re.split(r"[.!?]", text))
        sentences = [words for words in found if words]
        kept = sum(
            (words[0][0].upper() == letter) + (len(words) == size)
            for words, (letter, size) in zip(sentences, rules, strict=False)
        )
        return kept, "".join(f"The next sentence {rule}." for rule in wanted[len(sentences) :][:1])

    listed = " ".join(f"Sentence {n} {rule}." for n, rule in enumerate(wanted, 1))
    goal = f"Write a paragraph of {len(rules)} sentences about this topic: {topic}. {listed}"
    return Job(goal, rules_kept, target=2 * len(rules), partial=True, max_tokens=80)


_LONGEST_WORD, _FEWEST_WORDS = 5, 6


def short_words(number: int) -> Job:
    """Explain something to a child who is learning to read. A repeated sentence earns nothing."""
    topics = [noun for noun in _NOUNS.split() if len(noun) <= _LONGEST_WORD]
    topic = Random("short words").sample(topics, len(topics))[number % len(topics)]

    def easy_sentences(text: str) -> int:
        found = (re.findall(r"[a-z]+", part) for part in re.findall(r"[^.!?]+[.!?]", text.lower()))
        sentences = set([tuple(words) for words in found if words][:_SENTENCES])
        return sum(
            len(words) >= _FEWEST_WORDS and max(map(len, words)) <= _LONGEST_WORD
            for words in sentences
        )

    goal = (
        f"Write a paragraph of {_SENTENCES} sentences, for a child who is learning to read, about "
        f"this topic: {topic}. Each sentence has at least {_FEWEST_WORDS} words, and no word has "
        f"more than {_LONGEST_WORD} letters."
    )
    return Job(goal, easy_sentences, target=_SENTENCES, partial=True, max_tokens=100)


_SUMS = 6
_SUM = re.compile(r"(?<!\d)([2-9]) ?[*x×] ?([2-9])\)? ?\+ ?([2-9]) ?= ?(\d+)")


def worksheet(number: int) -> Job:
    """Write exercises that have given answers. Lines with no plus sign are passed over."""
    answers = Random(f"worksheet {number}").sample(range(12, 70), _SUMS)

    def answers_met(text: str) -> tuple[int, str]:
        lines = [line for line in text.split("\n") if "+" in line][:_SUMS]
        sums = (map(int, found.groups()) for line in lines if (found := _SUM.search(line)))
        met = {answer for a, b, c, answer in sums if a * b + c == answer}
        missing = [str(answer) for answer in answers if answer not in met]
        return _SUMS - len(missing), f"Answers still to do: {', '.join(missing)}."

    goal = (
        f"Write a worksheet of {_SUMS} lines. Each line is a true equation a * b + c = answer, "
        "where a, b and c are whole numbers from 2 to 9. Write one line for each of these "
        f"answers: {', '.join(map(str, answers))}."
    )
    return Job(goal, answers_met, target=_SUMS, partial=True, max_tokens=140)


_FIRST_RULE = "priority = -duration\n"
_SIMULATION = """
def total_fine(jobs):
    now = total = 0
    for duration, deadline, fine in sorted(jobs, key=lambda job: -rank(*job)):
        now += duration
        total += fine * max(0, now - deadline)
    return total

ans = sum(total_fine(jobs) for jobs in days) / len(days)
"""


def schedule(number: int) -> Job:
    """Write the rule by which one machine picks its next job, for the least weighted tardiness."""
    dice = Random(f"schedule {number}")
    horizon = dice.randint(50, 110)
    days = [
        [[dice.randint(1, 10), dice.randint(5, horizon), dice.randint(1, 9)] for _ in range(20)]
        for _ in range(12)
    ]

    async def mean_fine(program: str) -> float:
        call = "(duration, deadline, fine)" * ("def priority" in program)
        body = textwrap.indent(f"{program}\nreturn priority{call}", "    ")
        source = f"def rank(duration, deadline, fine):\n{body}\n{_SIMULATION}"
        outcome = await MontySandbox().run(source, {"days": days})
        if outcome.result is None:
            raise ValueError(outcome.error)
        return round(float(outcome.result), 1)

    goal = (
        "A machine does jobs one by one, the highest priority first. A job that ends after its "
        "deadline costs fine * hours late. Write one line of Python that computes priority, "
        "using only the variables duration, deadline and fine, so that the total cost is low."
    )
    return Job(goal, mean_fine, _FIRST_RULE, minimize=True, max_tokens=40)


_STEMS = "app build cache core data debug draft export index main notes report run server test"
_SUFFIXES = """bin class csv dat db dll dump exe gz idx iso jar lock log map o obj orig out pid pyc
so swp tar tmp wav zip"""
_KINDS, _LINES = 8, 9


def patterns(number: int) -> Job:
    """Ignore sixteen files of eight kinds in a few lines. Each file wrongly ignored costs two."""
    dice = Random(f"patterns {number}")
    suffixes, stems = dice.sample(_SUFFIXES.split(), _KINDS), _STEMS.split()
    unwanted = [f"{stem}.{suffix}" for suffix in suffixes for stem in dice.sample(stems, 2)]
    dice.shuffle(unwanted)
    sources = [f"{stem}.{suffix}" for stem in stems for suffix in ("py", "md")]

    def files_ignored(text: str) -> tuple[int, str]:
        lines = [line.strip().removeprefix("**/") for line in text.split("\n")]
        globs = [line for line in lines if line and not line.startswith("#")][:_LINES]
        ignored = {name for name in unwanted + sources if any(fnmatchcase(name, g) for g in globs)}
        left = [name for name in unwanted if name not in ignored]
        value = len(unwanted) - len(left) - 2 * len(ignored.intersection(sources))
        return value, f"Not ignored yet: {' '.join(left)}"

    goal = (
        f"Write a .gitignore of at most {_LINES} lines, with wildcards, that ignores these files "
        f"and no .py or .md file: {' '.join(unwanted)}"
    )
    return Job(goal, files_ignored, "*.bak\n", target=len(unwanted), partial=True, max_tokens=80)


JOBS = {job.__name__: job for job in (story, acrostic, short_words, worksheet, schedule, patterns)}
