"""Rules that find the answer in a solution and write it one way. They never guess."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Context as Precision
from fractions import Fraction
from typing import NamedTuple

from chameleon_adapter.state import Query
from tot import parsing
from tot.parsing import read_number

# An answer is short, so no rule looks further than this from where one should be.
_REACH = 400

_SENTENCE_END = re.compile(r"(?<![AaPp]\.[Mm])(?<!\b[A-Z][a-z])(?<!\bMrs)[.!?]\s+(?=[A-Z])|\n")
_FRAC = re.compile(r"(\d?)\\[dt]?frac\{(-?[\d.,]{1,30})\}\{([\d.,]{1,30})\}")
_MARKUP = re.compile(r"\\(?:text|mathrm|mathbf|boxed)\b|\\[()\[\],!]|\\(?=[$%])|\*\*|[`{}]")
_VULGAR = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
# Where a number stands in a sentence. `read_number` gives its value.
_NUMBER = re.compile(
    r"(?<![\w.:/])(?<!\d,)(?:(?<!\))-)?(?:[$€£¥₹] ?-?)?"
    r"(?:(?:\d+ )?\d+ ?/ ?\d+|(?:\d+(?:,\d{3})*+(?:\.\d+)?|\.\d+)(?:e[-+]?\d{1,2})?)"
    r"(?![.,:/]?\d|e[-+]?\d)(?: ?%| percent\b)?(?: (?:thousand|million|billion)\b)?"
)
_ASKS_AMOUNT = re.compile(r"\bhow (?:many|much)\b", re.IGNORECASE)
_ASKS_NAME = re.compile(r"\b(?:which|who)\b|^(?:when|where)\b", re.IGNORECASE)
_MORE = re.compile(r"\s*(?:[-+*/×÷x^,]|or|and|to)?\s*[-$]*\d")
# A number beside one of these is only part of the value.
_SYMBOLIC = re.compile(r"\\(?!approx)[a-z]{2}|[√∛π±]|[\d)]\^|\bsqrt\b|\d ?pi\b|\d[a-di-knp-rt-z]\b")
_SUPERSCRIPT = re.compile("(?<=[0-9])(?=[⁻⁰¹²³⁴-⁹])")
_THERE_ARE = re.compile(r"there (?:are|were|is|was) (no\b)?(.*)", re.IGNORECASE)
_REFUSAL = re.compile(
    r"(?:not|none|unknown|unclear|cannot|can't|n/a|nan|i (?:do not|don't|cannot|can't))\b",
    re.IGNORECASE,
)
_LETTER = re.compile(r"(?i:option |choice )?(?:\(([A-Za-z])\)|([A-Z])(?=[.):,]|$| - | because))")
_NEGATED = re.compile(r"(?:\bnot|n't|\bneither|\bnor) (?:an? |the )?$")
_TRUTH = {"true": "yes", "false": "no", "yes": "true", "no": "false"}


class _Amount(NamedTuple):
    value: Fraction
    is_fraction: bool = False
    is_percentage: bool = False


def read_answer(text: str, query: Query) -> str | None:
    """Return the answer that `text` gives: a choice, a plain number or a short phrase; or None.

    It is the answer that the text declares, as `tot.parsing.read_answer` finds it. Without one,
    the last sentence must name one choice or state one number.
    """
    if (declared := parsing.read_answer(text)) is not None:
        return _declared(declared[:_REACH], query)
    closing = _SENTENCE_END.split(_clean(text.rstrip()[-_REACH:]))[-1].strip()
    if query.choices:
        return _choice(closing, query.choices)
    amount = _stated(closing, query.question)
    return None if amount is None else _write(amount, query)


def _declared(text: str, query: Query) -> str | None:
    line = _clean(text).partition("\n")[0].strip()
    sentence = re.sub(r"(?<!\.[A-Za-z])\.$", "", _SENTENCE_END.split(line)[0].strip())
    if query.choices:
        return _exact_choice(line, query.choices) or _choice(sentence, query.choices)
    if not sentence or _REFUSAL.match(sentence):
        return None
    result = sentence.rpartition("=")[2].strip()
    if _SYMBOLIC.search(result):
        return None if query.numeric else text.partition("\n")[0]
    is_count = query.numeric or _ASKS_AMOUNT.search(query.question)
    # In "5 May" or "2nd grade", the words are no unit.
    is_name = _ASKS_NAME.search(query.question) and not _NUMBER.fullmatch(result)
    amount = _amount(result) if is_count or (_NUMBER.match(result) and not is_name) else None
    if is_count and amount is None and (match := _NUMBER.search(result)):
        amount = None if _MORE.match(result, match.end()) else _amount(match[0])
    elif amount is None and (amount := _counted(result) if is_count else None) is None:
        return None if query.numeric else sentence.strip("\"'") or None
    return None if amount is None else _write(amount, query)


def _stated(sentence: str, question: str) -> _Amount | None:
    """Find the number that a sentence arrives at, as against those that it repeats."""
    if sentence.startswith("There ") and (count := _counted(sentence)) is not None:
        return count
    result = sentence.rpartition("=")[2]
    found = [] if _SYMBOLIC.search(result) else list(_amounts(result))
    if "=" not in sentence and not re.search(r"\b(?:is|was) [-$]*[\d.,/]+$", sentence):
        asked = {amount.value for amount in _amounts(_clean(question))}
        found = [amount for amount in found if amount.value not in asked]
    elif "=" not in sentence:
        found = found[-1:]
    return found[0] if len(found) == 1 and not sentence.endswith((":", "?")) else None


def _counted(text: str) -> _Amount | None:
    """Read a count in words, as in "Three bags hold it" or "There are no such bags"."""
    if there := _THERE_ARE.match(text):
        text = "zero" if there[1] else there[2]
    opening = " ".join(text.split()[:2])
    return _amount(opening) if text[:1].isalpha() and not opening.endswith(" and") else None


def _amounts(text: str) -> Iterator[_Amount]:
    return filter(None, map(_amount, _NUMBER.findall(text)))


def _amount(text: str) -> _Amount | None:
    # A text that fills the reach may have been cut short.
    if len(text) >= _REACH or (value := read_number(text)) is None:
        return None
    is_fraction = re.search(r"\d ?/ ?\d", text) is not None
    return _Amount(value, is_fraction, re.search(r"%| percent\b", text) is not None)


def _write(amount: _Amount, query: Query) -> str:
    value, sign = amount.value, "%" if amount.is_percentage else ""
    if amount.is_fraction or value.denominator == 1:
        return f"{value}{sign}"
    near = value.limit_denominator(10_000)
    is_rounded = near == value and near.denominator > 100
    is_ratio = abs(near - value) < 1e-12 and not is_rounded and not sign
    if is_ratio and "fraction" in query.question.casefold():
        return str(near)
    # Twelve digits lose what binary floats add: 1.1 * 3 is 3.3000000000000003.
    precision = Precision(prec=max(12, len(str(int(value))) + 2))
    digits = f"{precision.divide(value.numerator, value.denominator).normalize(precision):f}"
    is_money = query.unit.startswith(("$", "€", "£")) and len(digits.partition(".")[2]) == 1
    return digits + ("0" if is_money else "") + sign


def _exact_choice(text: str, choices: Sequence[str]) -> str | None:
    """Match a whole choice. Case and marks may be all that tell two choices apart."""
    if text.startswith("(") and _LETTER.fullmatch(text.rstrip(".")):
        return None
    for form in (str, lambda each: each.rstrip("."), str.casefold, _plain):
        matches = {choice for choice in choices if form(_clean(choice)) == form(text) != ""}
        if len(matches) == 1:
            return matches.pop()
    return None


def _choice(text: str, choices: Sequence[str]) -> str | None:
    if exact := _exact_choice(text, choices):
        return exact
    if letter := _LETTER.match(text):
        position = ord((letter[1] or letter[2]).upper()) - ord("A")
        hedged = re.match(r"(?:,| or| and) \(?[A-Z]\b(?! [a-z])", text[letter.end() :])
        return choices[position] if position < len(choices) and not hedged else None
    said = _plain(text)
    if not said:
        return None
    plain = {choice: _plain(_clean(choice)) for choice in choices}
    value = read_number(text) if _NUMBER.fullmatch(text) else None
    named = [choice for choice in choices if plain[choice] and _affirms(said, plain[choice])]
    # "dark red" names that choice, and not "red" as well.
    named = [c for c in named if not any(c != d and _affirms(plain[d], plain[c]) for d in named)]
    for matches in (
        named,
        [choice for choice in choices if value is not None and read_number(choice) == value],
        [choice for choice in choices if plain[choice] == _TRUTH.get(said)],
        [choice for choice in choices if value is None and _affirms(plain[choice], said)],
    ):
        if matches:
            return matches[0] if len(set(matches)) == 1 else None
    return None


def _affirms(text: str, phrase: str) -> bool:
    found = re.finditer(rf"(?<!\S){re.escape(phrase)}(?!\S)", text)
    return any(not _NEGATED.search(text[: match.start()]) for match in found)


def _clean(text: str) -> str:
    text = unicodedata.normalize("NFKC", _VULGAR.sub(" ", _SUPERSCRIPT.sub("^", text)))
    text = re.sub(r"\^\{?\\circ\}?", "°", text).replace("{,}", ",")
    text = _FRAC.sub(lambda match: f"{match[1]} {match[2]}/{match[3]}".lstrip(), text)
    text = _MARKUP.sub("", text).translate({0x2212: "-", 0x2013: "-", 0x2044: "/", 0x2019: "'"})
    return re.sub(r"\$([^$\n]*)\$(?!\d)", r"\1", text).strip()


def _plain(text: str) -> str:
    """Keep only the words and numbers of a text, in lower case."""
    text = re.sub(r"\b([ap])\.m\b", r"\1m", text.casefold())
    return " ".join(re.findall(r"(?:(?<!\w)-(?=\d))?\w+(?:[.,:/'](?=\w)\w+)*", text))
