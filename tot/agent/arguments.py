"""The vote on an action's call: first the tool, then each argument."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from tot.core.calls import ToolCall
from tot.vote.free_text import is_sentence
from tot.vote.tally import by_value

_PROSE_NAME = re.compile(
    r"(body|caption|comment|content|description|details|memo|message|note|reason|subject|summary"
    r"|text|title)s?$",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"\w[.!?](\s|$)|[\u3002\uff01\uff1f]")
_FREE_TEXT, _ABSENT = object(), object()


class Arguments(NamedTuple):
    """A call, as it is compared with others.

    Attributes:
        fields: Its values by path, such as `lines.0.price`. Any two free texts are equal here.
        text: Those free texts, joined.
    """

    call: ToolCall
    fields: dict[str, Hashable]
    text: str

    @classmethod
    def of(cls, call: ToolCall, values: dict[str, Any], free_text: Collection[str] | None) -> Self:
        """Read a call's `values`. `Tool` describes `free_text`."""
        fields: dict[str, Hashable] = {}
        texts = []
        for name, argument in values.items():
            for path, value in _flatten(name, argument):
                is_free = _is_prose(path, value) if free_text is None else name in free_text
                fields[path] = _FREE_TEXT if is_free else by_value(value)
                if is_free:
                    texts.append(str(value))
        return cls(call, fields, "\n".join(texts))

    def repeats(self, other: "Arguments") -> bool:
        """Tell whether two calls do the same. Wording counts only where there is nothing else."""
        if (self.call.name, self.fields) != (other.call.name, other.fields):
            return False
        return self.text == other.text or any(v is not _FREE_TEXT for v in self.fields.values())


def elect(
    ballots: Sequence[Arguments], samples: int, note: Callable[[str], None]
) -> list[ToolCall]:
    """Return the calls whose tool and every argument more than half of `samples` chose.

    They differ only in free text, and the one whose wording is most typical comes first.
    """
    if 2 * len(ballots) <= samples:
        return []
    tools = Counter(each.call.name for each in ballots)
    [(tool, votes)] = tools.most_common(1)
    if 2 * votes <= samples:
        note(f"The samples were split between {', '.join(tools)}, so none was called.")
        return []
    voters = winners = [each for each in ballots if each.call.name == tool]
    for path in dict.fromkeys(path for each in voters for path in each.fields):
        [(value, votes)] = Counter(each.fields.get(path, _ABSENT) for each in voters).most_common(1)
        winners = [each for each in winners if each.fields.get(path, _ABSENT) == value]
        if 2 * votes <= samples or not winners:
            note(f"The samples did not agree on the argument {path:.60}, so {tool} was not called.")
            return []
    return [each.call for each in sorted(winners, key=_typicality(voters), reverse=True)]


def _flatten(path: str, value: object) -> Iterator[tuple[str, object]]:
    if value and isinstance(value, dict | list):
        for name, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten(f"{path}.{name}", member)
    else:
        yield path, value


def _is_prose(path: str, value: object) -> bool:
    """A name, an address, a command or a one-word label is no prose, however it is spelt."""
    if not isinstance(value, str):
        return False
    if _PROSE_NAME.search(path) and len(value.split()) > 1:
        return True
    return is_sentence(value, ()) and _SENTENCE_END.search(value) is not None


def _typicality(voters: Sequence[Arguments]) -> Callable[[Arguments], tuple[int, int, float]]:
    """Rank a text by how many share its numbers, then all of it, then its words."""

    def numbers(ballot: Arguments) -> frozenset[str]:
        return frozenset(re.findall(r"\d+(?:[.,]\d+)*", ballot.text))

    def words(ballot: Arguments) -> set[str]:
        return set(re.findall(r"\w+", ballot.text.casefold()))

    by_numbers, by_text = Counter(map(numbers, voters)), Counter(each.text for each in voters)
    by_word = Counter(word for each in voters for word in words(each))

    def rank(ballot: Arguments) -> tuple[int, int, float]:
        shared = sum(by_word[word] for word in words(ballot)) / (len(words(ballot)) or 1)
        return by_numbers[numbers(ballot)], by_text[ballot.text], shared

    return rank
