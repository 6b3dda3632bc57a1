"""Short answers in one notation, and those that are one number, with or without a unit."""

import re
import unicodedata
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from tot.parsing.markup import boxes, without_emphasis

MAX_LENGTH = 400
"""A longer answer is only text."""

_SIGNS = str.maketrans(
    {"−": "-", "–": "-", "⁄": "/", "∕": "/", "×": "*", "·": "*", "⋅": "*", "÷": "/", "’": "'"}
    | {"π": r"\pi ", "∞": r"\infty ", "±": r"\pm ", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne "}
    | {"∪": r"\cup ", "∈": r"\in ", "∅": r"\emptyset ", "、": ",", "。": "."}
)
_SUPERSCRIPT = re.compile("[⁻⁰¹²³⁴-⁹]+")
_VULGAR_FRACTION = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_TEXT = r"\\(?:text(?:bf|it|rm|normal)?|math(?:bf|rm|it)|mbox) ?\{([^{}]*)\}"

# In order: each sees what those above it left.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)(?:\{,\}|,\\! ?|\\,)(?=\d{3})", ","),
        (r"\\(?:left|right|displaystyle|[bB]igg?[lr]?)(?![a-zA-Z])|\\!|(?<!\\)\\[()\[\]]", ""),
        (r"(?<!\\)\\(?:[,;: ]|q?quad\b)|~(?!\d)", " "),
        (r"(?<!\\)\$\$?((?:\\.|[^\\$])++)\$\$?(?!\d)", r"\1"),
        (r"\\([$%])", r"\1"),
        (_TEXT, r" \1"),
        (_TEXT, r" \1"),
        (r"\^ ?(?:\\circ|\{\\circ\})|\\degree\b", "°"),
        (r"(?<=\d)\^\{ ?(st|nd|rd|th)\}", r"\1"),
        (r"\\(?:times|cdot)(?![a-zA-Z])", "*"),
        (r"\\div(?![a-zA-Z])", "/"),
        (r"(?<![\w)}])\*\*(\S[^*]*)\*\*", r"\1"),
        (r" ?\*\* ?", "^"),
        (r"<=|\\leq(?![a-zA-Z])", r"\\le "),
        (r">=|\\geq(?![a-zA-Z])", r"\\ge "),
        (r"(?<![\\a-zA-Z])pi(?![a-zA-Z])", r"\\pi "),
        (r"(?:√|(?<![\\a-zA-Z])sqrt) ?(?:\(((?:[^()]|\([^()]*\))*)\)|(\d+|\w\b))", r"\\sqrt{\1\2}"),
        (r"\\sqrt(?: ?(\d)| ([a-zA-Z]))", r"\\sqrt{\1\2}"),
        (r"\\[dtc]frac", r"\\frac"),
        (r"\\frac ?(\d)", r"\\frac{\1}"),
        (r"(\\frac\{[^{}]*\}) ?(\d)", r"\1{\2}"),
        (r"\^(\d{2,}|-\d+)", r"^{\1}"),
        (r"([_^])\{(\d)\}", r"\1\2"),
        (r"(?<=\d) ?M(?=(?:Wh?|V|J|N|Pa|Hz|Ω|eV)\b)", " mega"),  # or without case it is milli
        (r"\s+", " "),
        (r"^ | $", ""),
        (r"(?<![. ])[. ]$|(?<=[^\W\d]{3})!$", ""),
        (r"""^["'“‘](.+?)\.?["'”]$""", r"\1"),
    )
]

_DECIMAL = r"(?:(?:\d{1,3}(?:[, ]\d{3})+(?![\d/])|\d+)(?:\.\d+)?|\.\d+)"
_QUANTITY = re.compile(
    # What the number is said of: "x =", a sum that comes to it, or the start of a sentence.
    r"(?:(?P<name>\\?[^\W\d]\w*(?:\([^()]*\))?) ?(?:=|≈|\\approx) ?"
    r"|(?P<sum>(?: x (?=[\d(])|[-+*/^(){}.,$\d ]|\\frac)++)= ?"
    r"|(?:[~≈]|\\approx) ?|(?P<words>(?:[^\W\d][\w']*[,:]? )+))?"
    r"(?P<sign>[-+]?) ?(?P<currency>[$€£¥₹]?) ?(?P<inner_sign>(?<![-+])-?)"
    rf"(?:(?:(?P<whole>\d+)(?: |(?=\\)))?(?:(?P<over>{_DECIMAL}) ?/ ?(?P<under>-?{_DECIMAL})"
    rf"|\\frac\{{(?P<top>-?{_DECIMAL})\}}\{{(?P<bottom>-?{_DECIMAL})\}})"
    rf"|(?P<digits>{_DECIMAL})(?:[eE](?P<e>[-+]?\d{{1,3}})"
    rf"| ?[*x] ?10\^\{{?(?P<power>-?\d{{1,3}})\}}?)?)"
    r"(?:(?:st|nd|rd|th)\b)?(?P<scale>(?: (?:dozen|hundred|thousand|million|billion|trillion)\b)*)"
    r"(?:_\{?(?P<base>\d+)\}?|(?P<unit>(?:\^[23]|[^\W\d]|[ %°$€£¥₹/.,'()]|(?<=[^\W\d])-)*))"
)
_ASIDE = re.compile(r" \((?!or )[^()]*[a-z]{2} [^()]*\)$")
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3}
_SCALES |= {"million": 10**6, "billion": 10**9, "trillion": 10**12}
_SMALL = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
).split()
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_IN_WORDS = re.compile(
    rf"^(?:({'|'.join(_TENS)})(?:[- ]({'|'.join(_SMALL[1:10])}))?|({'|'.join(_SMALL)}))(?![\w-])",
    re.IGNORECASE | re.ASCII,
)
# With one of these beside it, a number is not the answer as it stands.
_CHANGES_VALUE = re.compile(
    r"n't\b|\b(?:no|not|never|cannot|or|than|least|most|over|under|above|below|up to|between|except"
    r"|negative|minus|plus|twice|double|triple|half|halves|thirds?|quarters? of|squared|cubed|root"
    r"|(?:four|fif|six|seven|eigh|nin|ten|hundred|thousand)ths?|factorial|power|sin|cos|tan|log|ln"
    rf"|{'|'.join([*_SMALL[2:], *_TENS])}|(?:{'|'.join(_SCALES)})s?|alpha|beta|gamma|theta)\b"
)
UNITS = {
    spelling: spellings.split()[0]
    for spellings in (  # noqa: SIM905
        "$ dollar usd, € euro eur, £ gbp, ¥ yen yuan, ₹ rupee, % percent, ° degree deg, "
        "mm millimeter millimetre, cm centimeter centimetre, m meter metre, "
        "km kilometer kilometre, in inch inches, ft foot feet, yd yard, mi mile, "
        "mg milligram, mcg microgram, g gram, kg kilogram, lb lbs pound, oz ounce, "
        "ml milliliter millilitre, l liter litre, ms millisecond, "
        "s sec second, min minute, h hr hrs hour, yr yrs year, / per, sq square, mph, kph, rpm, "
        "am, pm, hz, kw, kwh, kj, kb, mb, gb, pa"
    ).split(", ")
    for spelling in spellings.split()
}
# Python 3.10 is not Python 3.1.
_VERSION = re.compile(
    r"(?:(?!about|around|approx|roughly|exactly)\w+|.*version(?: is)?) \d+\.[1-9]0"
)
_ROUNDED_DIGITS = 6


class Quantity(NamedTuple):
    """A number as an answer gives it."""

    value: Fraction
    error: Fraction
    """How far off it may be, if it is a long decimal that looks rounded."""
    unit: tuple[str, ...]
    subject: str
    """What it is said of, as in "x = 5", "2 + 3 = 5" or "Ann has 5"."""

    def agrees_with(self, other: "Quantity") -> bool:
        """Compare values. A unit or a subject counts only where both answers have one."""
        if self.subject and other.subject and self.subject != other.subject:
            return False
        for one, another in ((self, other), (other, self)):
            if one.subject.endswith(" ") and not one.unit and another.unit and not another.subject:
                return False  # "May 5" and "5 June"
            if one.unit == ("%",) and not another.unit and one._is_near(another, scale=100):
                return True
        # "72 clips" goes with "72 clips in all".
        same_unit = all(a == b for a, b in zip(self.unit, other.unit, strict=False))
        return same_unit and self._is_near(other)

    def _is_near(self, other: "Quantity", scale: int = 1) -> bool:
        gap = abs(self.value - other.value * scale)
        return gap <= max(self.error, other.error * scale)


def plain_notation(answer: str) -> str:
    """Rewrite a short answer without its wrappers, and with one spelling for each symbol."""
    text = without_emphasis(answer.strip().removesuffix("."))
    for box in reversed(list(boxes(text))):
        text = text[: box.start] + box.content + text[box.end :]
    # NFKC alone would turn 2² into 22, and 1½ into 11/2.
    text = _SUPERSCRIPT.sub(r"^{\g<0>}", _VULGAR_FRACTION.sub(" ", text))
    text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def read_number(text: str) -> Fraction | None:
    r"""Return the value of a text that is one number, with or without a unit; else None.

    It reads `$1,200.50`, `1 1/2 cups`, `\frac{1}{2}`, `2.5 million` and `twelve`. `45%` is 45.
    """
    quantity = read_quantity(plain_notation(text)) if len(text) <= MAX_LENGTH else None
    return quantity.value if quantity and not quantity.subject else None


def read_quantity(text: str) -> Quantity | None:
    """Read an answer in plain notation, if it states one number and nothing that changes it."""
    match = _QUANTITY.fullmatch(_IN_WORDS.sub(_as_digits, _ASIDE.sub("", text)))
    if match is None:
        return None
    words, after = (match["words"] or "").casefold(), match["unit"] or ""
    unit = _read_unit(after)
    if unit is None or _CHANGES_VALUE.search(f"{words}{after.casefold()}"):
        return None
    if words and (len(words) <= 2 or re.search(r"\d", words)):
        return None  # "x 5" is no sentence
    if _VERSION.fullmatch(f"{words}{match['digits']}{after}"):
        return None
    error = Fraction(0)
    if match["digits"]:
        number = _decimal(match["digits"])
        value = Fraction(number)
        places = len(match["digits"].partition(".")[2])
        if places >= _ROUNDED_DIGITS and len(number.as_tuple().digits) >= _ROUNDED_DIGITS:
            # The second term is for what binary floats add: 1.1 * 3 is 3.3000000000000003.
            error = max(Fraction(1, 2 * 10**places), value / 10**14)
    elif under := Fraction(_decimal(match["under"] or match["bottom"])):
        value = int(match["whole"] or 0) + Fraction(_decimal(match["over"] or match["top"])) / under
    else:
        return None
    scale = Fraction(10) ** int(match["e"] or match["power"] or 0)
    for word in match["scale"].split():
        scale *= _SCALES[word]
    sign = -1 if "-" in (match["sign"], match["inner_sign"]) else 1
    if match["base"]:
        unit = (f"base {match['base']}",)
    if match["currency"] and unit[:1] != (match["currency"],):
        unit = (match["currency"], *unit)
    subject = match["name"] or words or (match["sum"] or "").replace(" ", "")
    return Quantity(sign * value * scale, error * scale, unit, subject)


def _decimal(digits: str) -> Decimal:
    return Decimal(re.sub("[, ]", "", digits))


def _as_digits(match: re.Match[str]) -> str:
    tens = 20 + 10 * _TENS.index(match[1].casefold()) if match[1] else 0
    return str(tens + _SMALL.index((match[2] or match[3] or "zero").casefold()))


def _read_unit(text: str) -> tuple[str, ...] | None:
    """Spell a unit one way. Return None for what is algebra, such as the `t` of `4t`."""
    words = re.findall(r"[^\W\d]+|\^\d|[%°$€£¥₹/]", text.replace(".", "").casefold())
    if words and words[0].isascii() and words[0].isalpha():
        first, is_apart = words[0], text.startswith(" ")
        is_known = first in UNITS and (is_apart or len(first) > 1)
        is_word = len(first) > (2 if is_apart else 4) and re.search("[aeiou]", first)
        is_symbol = re.match(" [NJWVKCF]$", text)
        if not (is_known or is_word or is_symbol):
            return None
    elif words and (words[0][0] == "^" or re.match(r"/.{0,2}$| ?[Ͱ-Ͽ]", text)):
        return None
    unit = " ".join(UNITS.get(word) or _singular(word) for word in words)
    unit = re.sub(r"\bsq (\S+)", r"\1 ^2", re.sub(r"\bcubic (\S+)", r"\1 ^3", unit))
    unit = unit.replace("mph", "mi / h").replace("kph", "km / h")
    # A power belongs to its unit, so that cm is not the beginning of cm^2.
    return tuple(unit.replace(" ^", "^").split())


def _singular(word: str) -> str:
    word = word.removesuffix("s") or word
    return UNITS.get(word, word)
