"""Rules that find the answer in a solution and write it one way. They never guess."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Context as Precision
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from chameleon_adapter.state import Query
from tot import parsing

# An answer is short, so no rule looks further than this from where one should be.
_REACH = 400

_SENTENCE_END = re.compile(r"(?<![AaPp]\.[Mm])(?<!\b[A-Z][a-z])(?<!\bMrs)[.!?]\s+(?=[A-Z])|\n")
_FRAC = re.compile(r"(\d?)\\[dt]?frac\{(-?[\d.,]{1,30})\}\{([\d.,]{1,30})\}")
_MARKUP = re.compile(r"\\(?:text|mathrm|mathbf|boxed)\b|\\[()\[\],!]|\\(?=[$%])|\*\*|[`{}]")
_VULGAR = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_NUMBER = re.compile(
    r"(?<![\w.:/])(?<!\d,)(?P<sign>(?<!\))-)?(?:[$€£¥₹] ?)?(?P<inner_sign>(?<=[$€£¥₹])-)?"
    r"(?:(?:(?P<whole>\d{1,30}) )?(?P<over>\d{1,30}) ?/ ?(?P<under>\d{1,30})"
    r"|(?P<digits>(?:(?:\d{1,3}(?:,\d{3}){1,10}|\d{1,60})(?:\.\d{1,60})?|\.\d{1,60})"
    r"(?:e[-+]?\d{1,2})?))"
    r"(?![.,:/]?\d|e[-+]?\d)(?P<percent> ?%| percent\b)?"
    r"(?: (?P<scale>thousand|million|billion)\b)?"
)
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9}
_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_COUNT_IN_WORDS = re.compile(
    rf"(?:there (?:are|were|is|was) )?((?<=(?:are|ere) )no|{'|'.join(_WORDS)})"
    r"(?![\w-]| (?:and|dozen|hundred|thousand|million|half|third|quarter|\w+ths?\b))"
)
_ASKS_AMOUNT = re.compile(r"\bhow (?:many|much)\b", re.IGNORECASE)
_ASKS_NAME = re.compile(r"\b(?:which|who)\b|^(?:when|where)\b", re.IGNORECASE)
_MORE = re.compile(r"\s*(?:[-+*/×÷x^,]|or|and|to)?\s*[-$]*\d")
# A number beside one of these is only part of the value.
_SYMBOLIC = re.compile(r"\\(?!approx)[a-z]{2}|[√∛π±]|[\d)]\^|\bsqrt\b|\d ?pi\b|\d[a-di-knp-rt-z]\b")
_SUPERSCRIPT = re.compile("(?<=[0-9])(?=[⁻⁰¹²³⁴-⁹])")
_SPACED_THOUSANDS = re.compile(r"(?<![\d.,:/])\d{1,3}(?: \d{3}){1,10}(?![\d/,:])")
_UNIT = re.compile(r"(?: ?°?[^\W\d]+(?:[/ ][^\W\d]+){0,3})?")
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


def read_number(text: str) -> Fraction | None:
    """Return the value of a text that is one number, with or without a unit."""
    text = _clean(text[:_REACH]).rstrip(".")
    match = _NUMBER.match(text)
    amount = _amount(match) if match and _UNIT.fullmatch(text, match.end()) else None
    return None if amount is None else amount.value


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
    if _SPACED_THOUSANDS.match(result.lstrip("-$€£")):
        result = _SPACED_THOUSANDS.sub(lambda number: number[0].replace(" ", ""), result, count=1)
    match = _NUMBER.search(result)
    is_count = query.numeric or _ASKS_AMOUNT.search(query.question)
    # In "5 May" or "2nd grade", the words are no unit.
    is_name = _ASKS_NAME.search(query.question) and not _NUMBER.fullmatch(result)
    if match and (is_count or (read_number(result) is not None and not is_name)):
        amount = None if _MORE.match(result, match.end()) else _amount(match)
    elif not is_count or ((amount := _in_words(result)) is None and not query.numeric):
        return sentence.strip("\"'") or None
    return None if amount is None else _write(amount, query)


def _stated(sentence: str, question: str) -> _Amount | None:
    """Find the number that a sentence arrives at, as against those that it repeats."""
    if sentence.startswith("There ") and (count := _in_words(sentence)) is not None:
        return count
    result = sentence.rpartition("=")[2]
    found = [] if _SYMBOLIC.search(result) else list(_amounts(result))
    if "=" not in sentence and not re.search(r"\b(?:is|was) [-$]*[\d.,/]+$", sentence):
        asked = {amount.value for amount in _amounts(_clean(question))}
        found = [amount for amount in found if amount.value not in asked]
    elif "=" not in sentence:
        found = found[-1:]
    return found[0] if len(found) == 1 and not sentence.endswith((":", "?")) else None


def _in_words(text: str) -> _Amount | None:
    """Read a small count, as in "Three" or "There are no such bags"."""
    match = _COUNT_IN_WORDS.match(text.casefold())
    return match and _Amount(Fraction(0 if match[1] == "no" else _WORDS.index(match[1])))


def _amounts(text: str) -> Iterator[_Amount]:
    return (amount for match in _NUMBER.finditer(text) if (amount := _amount(match)))


def _amount(match: re.Match[str]) -> _Amount | None:
    if match["digits"]:
        value = Fraction(Decimal(match["digits"].replace(",", "")))
    elif int(match["under"]):
        value = int(match["whole"] or 0) + Fraction(int(match["over"]), int(match["under"]))
    else:
        return None
    value *= _SCALES.get(match["scale"], 1) * (-1 if match["sign"] or match["inner_sign"] else 1)
    return _Amount(value, not match["digits"], bool(match["percent"]))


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
