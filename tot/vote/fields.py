"""The vote among records: field by field, and item by item in a list."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from functools import cached_property
from itertools import chain
from statistics import median
from typing import Any, NamedTuple, TypeAlias

from tot.vote.free_text import is_free_text, is_sentence
from tot.vote.values import Fields, Items, key_of, leaves, show

Values: TypeAlias = Mapping[int, Any]
"""What the samples have in one place, by each sample's number."""

_LEVELS_MATCHED = 3  # of an item; with no limit, a tree would be read again at each level


class Mark(Enum):
    """What a sample may vote for besides a value."""

    ABSENT = "absent"
    ITEM = "present"
    APART = "no such part"
    ORDER = "this order"
    OTHER_ORDER = "another order"


class _Shape(NamedTuple):
    """A vote for a list or a class of record, whose parts then have votes of their own."""

    value: str


class Contest(NamedTuple):
    """One vote within a record.

    Attributes:
        name: The field or item that it is about.
        sides: Each answer with the numbers of the samples that gave it, the winner first.
        is_free_text: No sample is expected to repeat another, so it says nothing of confidence.
    """

    name: str
    sides: Sequence[tuple[Any, Sequence[int]]]
    is_free_text: bool = False

    @property
    def winner(self) -> Any:
        """The answer that won."""
        return self.sides[0][0]

    @property
    def lead(self) -> tuple[int, int]:
        """The votes of the winner, and of its strongest rival."""
        if len(self.sides) == 1:
            return len(self.sides[0][1]), 0
        first, *rest = (len(voters) for _, voters in self.sides)
        return first, max(rest)


class FieldVote:
    """Joins records into the one whose every part has most votes. The earlier sample wins a tie.

    Args:
        records: Each sample's value, as `take_apart` gives it.
        labels: Texts that are choices, however long.
        has_tuples: A tuple's places have meanings of their own, rather than being a list's.
        decider: The number of a sample that wins everywhere; the vote then only measures it.

    Attributes:
        record: The joined record.
        contests: By path, such as `lines.0.price`. Where several bear on one path, the closest.
        left_out: The votes on the items and keys that the joined record lacks.
    """

    def __init__(
        self,
        records: Sequence[object],
        labels: Collection[str] = (),
        has_tuples: bool = False,
        decider: int | None = None,
    ) -> None:
        self.contests: dict[str, Contest] = {}
        self.left_out: list[Contest] = []
        self._undisputed: dict[str, Contest] = {}
        self._records = records
        self._labels = labels
        self._has_tuples = has_tuples
        self._decider = decider
        self._closest_in_item: Contest | None = None
        self.record = self._vote("", dict(enumerate(records)))

    def by_field(self) -> dict[str, Contest]:
        """Return `contests`, with the parts of an undisputed record or list in its place."""
        fields: dict[str, Contest] = {}
        for path, contest in self.contests.items():
            if whole := self._undisputed.get(path):
                fields.update((part.name, part) for part in self._walk(path, *whole.sides[0]))
            if contest is not whole:
                fields[path] = contest
        return fields

    def nearest_sample(self) -> int:
        """Return the number of the sample that differs least from the joined record."""
        joined = self._facts(leaves(self.record))
        distances = [len(self._facts(leaves(each)) ^ joined) for each in self._records]
        return distances.index(min(distances))

    def _vote(self, path: str, values: Values) -> Any:
        first = next(iter(values.values()))
        if len(set(map(key_of, values.values()))) == 1:
            self._report(path, contest := Contest(path, [(first, list(values))]))
            self._undisputed[path] = contest  # most of a large record, so it is not walked now
            return first
        given = [each for each in values.values() if each not in (None, "", Mark.ABSENT)]
        is_free = is_free_text(path, given, self._labels)
        if is_free or (given and all(is_sentence(each, self._labels) for each in given)):
            return self._take_typical(path, values, is_free=is_free)
        contest = self._contest(path, {number: _kind(each) for number, each in values.items()})
        has_parts = isinstance(contest.winner, _Shape)
        if not has_parts or len(contest.sides) > 1:
            self._report(path, contest)
        if not has_parts:
            return contest.winner
        agreeing = {number: values[number] for number in contest.sides[0][1]}
        if isinstance(first := next(iter(agreeing.values())), Fields):
            return Fields(first.kind, self._vote_on_record(path, agreeing))
        return Items(first.kind, self._vote_on_list(path, agreeing, values.keys()))

    def _walk(self, path: str, value: Any, voters: Sequence[int]) -> Iterator[Contest]:
        """Yield a contest for each part of an undisputed value."""
        if type(value) is Fields and value:
            for name, member in value.items():
                yield from self._walk(_join(path, name), member, voters)
        elif type(value) is Items and value:
            is_tuple = self._has_tuples and value.kind is tuple
            for place, member in enumerate(value):
                yield from self._walk(item := _join(path, place), member, voters)
                if isinstance(member, Fields | Items) and not is_tuple:
                    yield Contest(item, [(Mark.ITEM, voters)])
        else:
            yield Contest(path, [(value, voters)])

    def _vote_on_record(self, path: str, records: Values) -> dict[Any, Any]:
        joined = {}
        for name in dict.fromkeys(chain(*records.values())):
            values = {number: each.get(name, Mark.ABSENT) for number, each in records.items()}
            if (value := self._vote(field := _join(path, name), values)) is Mark.ABSENT:
                self._leave_out(path, self.contests.pop(field))
            else:
                joined[name] = value
        if not joined:
            self._report(path, Contest(path, [({}, list(records))]))
        return joined

    def _vote_on_list(self, path: str, lists: Values, voters: Collection[int]) -> list[Any]:
        if self._is_positional(list(lists.values())):
            columns = enumerate(zip(*lists.values(), strict=True))
            by_place = ((place, dict(zip(lists, each, strict=True))) for place, each in columns)
            return [self._vote(_join(path, place), values) for place, values in by_place]
        kept, left_out = [], []
        for places in self._align(lists):
            sides = [(Mark.ITEM, list(places))]
            if absent := [number for number in voters if number not in places]:
                sides.append((Mark.ABSENT, absent))
            # Half is no majority.
            if len(places) > len(absent) if self._decider is None else self._decider in places:
                kept.append((places, sides))
            else:
                first = min(places)
                left_out.append(
                    Contest(_join(path, show(lists[first][places[first]])), sides[::-1])
                )
        if 2 * len(kept) < median(map(len, lists.values())) and self._is_written(lists, left_out):
            texts = [" ".join(_texts(each)) for each in lists.values() if each]
            is_free = is_free_text(path, texts, self._labels)  # such as the points of a summary
            return list(self._take_typical(path, lists, is_free=is_free))
        for contest in left_out:
            self._leave_out(path, contest)
        if not kept and not left_out:
            self._report(path, Contest(path, [([], list(lists))]))
        kept.sort(key=lambda each: self._place(each[0]))
        self._vote_on_order(path, lists, [places for places, _ in kept])
        joined = []
        for place, (places, sides) in enumerate(kept):
            values = {number: lists[number][at] for number, at in places.items()}
            joined.append(self._vote_on_item(Contest(_join(path, place), sides), values))
        return joined

    def _vote_on_item(self, presence: Contest, values: Values) -> Any:
        """Vote on an item of a list. It is as sure as the least sure thing about it."""
        path, outer, self._closest_in_item = presence.name, self._closest_in_item, presence
        item = self._vote(path, values)
        if isinstance(item, Fields | Items):
            self.contests[path] = self._closest_in_item
        else:  # the item is its own vote, against the samples that lack it
            self.contests[path] = Contest(path, [*self.contests[path].sides, *presence.sides[1:]])
        self._closest_in_item = outer and closest([outer, self.contests[path]])
        return item

    def _vote_on_order(self, path: str, lists: Values, kept: list[dict[int, int]]) -> None:
        """Where the lists differ only in their order, that is the answer. This sorts `kept`."""
        if any(each.kind is set or len(each) != len(kept) for each in lists.values()):
            return
        if any(len(places) < len(lists) for places in kept):
            return
        orders = {number: tuple(places[number] for places in kept) for number in lists}
        (_, winners), *others = self._contest(path, orders).sides
        if others:
            kept.sort(key=lambda places: places[winners[0]])
            rivals = [(Mark.OTHER_ORDER, voters) for _, voters in others]
            self._report(path, Contest(path, [(Mark.ORDER, winners), *rivals]))

    def _is_written(self, lists: Values, left_out: Sequence[Contest]) -> bool:
        """Tell whether most items hold sentences, and most are one sample's alone."""
        items = list(chain(*lists.values()))
        if 2 * sum(contest.lead[1] == 1 for contest in left_out) <= len(items):
            return False
        written = sum(any(is_sentence(t, self._labels) for t in _texts(each)) for each in items)
        return 2 * written > len(items)

    def _place(self, places: Mapping[int, int]) -> float:
        return median(places.values()) if self._decider is None else places[self._decider]

    def _is_positional(self, lists: Sequence[Items]) -> bool:
        """Tuples are; so are equally long lists that repeat values, such as a label a line."""
        if len(set(map(len, lists))) > 1 or not lists[0] or lists[0].kind is set:
            return False
        if self._has_tuples and all(each.kind is tuple for each in lists):
            return True
        bags = [Counter(map(key_of, each)) for each in lists]
        repeating = sum(len(bag) < bag.total() for bag in bags)
        return 2 * repeating > len(bags) and any(bag != bags[0] for bag in bags)

    def _align(self, lists: Values) -> list[dict[int, int]]:
        """Match items across lists. Return, for each, its place in every list that has it.

        Equal items match first. Records then match if they share half their fields, and one of
        those tells items apart, as a name does and a quantity does not.
        """
        equal: dict[Hashable, dict[int, int]] = {}
        features: dict[Hashable, frozenset[tuple[str, Hashable]]] = {}
        common: set[Hashable] = set()
        for number, items in lists.items():
            seen: dict[Hashable, int] = {}
            own = []
            for place, item in enumerate(items):
                value = key_of(item)
                count = seen[value] = seen.get(value, 0) + 1
                if (key := (value, count)) not in equal:
                    equal[key], features[key] = {}, frozenset(leaves(item, _LEVELS_MATCHED))
                equal[key][number] = place
                own.append(features[key])
            common.update(each for each, count in Counter(chain(*own)).items() if count > 1)
        matched: list[Hashable] = []
        by_feature: dict[Hashable, list[int]] = defaultdict(list)
        for item in sorted(equal, key=lambda each: -len(equal[each])):
            places, telling = equal[item], features[item] - common
            likeness = {
                other: self._likeness(features[item], features[other])
                for number in sorted({n for each in telling for n in by_feature.get(each, ())})
                if equal[other := matched[number]].keys().isdisjoint(places)
            }
            if likeness and likeness[best := max(likeness, key=likeness.__getitem__)] >= 0.5:
                equal[best] = dict(sorted((equal[best] | places).items()))
                continue
            for feature in telling:
                by_feature[feature].append(len(matched))
            matched.append(item)
        return [equal[item] for item in matched]

    def _likeness(self, one: frozenset[Any], other: frozenset[Any]) -> float:
        return len(one & other) / max(len(self._facts(one)), len(self._facts(other)), 1)

    def _take_typical(self, path: str, values: Values, *, is_free: bool) -> Any:
        """Take the commonest text. The most typical sample's wins a tie, as free text mostly is."""
        contest = self._contest(path, values)
        votes, rival = contest.lead
        if self._decider is None and votes == rival:
            tied = sorted(n for _, voters in contest.sides if len(voters) == votes for n in voters)
            contest = self._contest(path, values, max(tied, key=self._typicality.__getitem__))
        self._report(path, contest._replace(is_free_text=is_free))
        return contest.winner

    @cached_property
    def _typicality(self) -> list[tuple[int, float]]:
        """How far each sample agrees with the rest: on its fields, and then in its words."""
        facts = [self._facts(leaves(each)) for each in self._records]
        words = [set(" ".join(_texts(each)).casefold().split()) for each in self._records]
        having, using = Counter(chain(*facts)), Counter(chain(*words))
        return [
            (
                sum(2 * having[fact] - len(facts) for fact in own),
                sum(using[word] for word in used) / (len(used) or 1),
            )
            for own, used in zip(facts, words, strict=True)
        ]

    def _contest(self, name: str, votes: Values, decider: int | None = None) -> Contest:
        sides: dict[Hashable, tuple[Any, list[int]]] = {}
        for number, vote in votes.items():
            sides.setdefault(key_of(vote), (vote, []))[1].append(number)
        first = self._decider if decider is None else decider
        return Contest(name, sorted(sides.values(), key=lambda s: (first not in s[1], -len(s[1]))))

    def _leave_out(self, path: str, contest: Contest) -> None:
        self.left_out.append(contest)
        self._report(path, contest)

    def _report(self, path: str, contest: Contest) -> None:
        if (known := self.contests.setdefault(path, contest)) is not contest:
            self.contests[path] = closest([known, contest])
        if self._closest_in_item:
            self._closest_in_item = closest([self._closest_in_item, contest])

    def _facts(self, features: Iterable[tuple[str, Hashable]]) -> set[Hashable]:
        return {each for each in features if not is_sentence(each[1], self._labels)}


def show_vote(answer: object) -> str:
    """Write out what a sample voted for."""
    return f"({answer.value})" if isinstance(answer, Mark | _Shape) else show(answer)


def closest(contests: Iterable[Contest]) -> Contest:
    """Return the contest whose winner has fewest votes, free text aside."""
    return min(contests, key=_closeness)


def _closeness(contest: Contest) -> tuple[bool, int, int]:
    votes, rival = contest.lead
    return contest.is_free_text, votes, -rival


def _kind(value: object) -> object:
    if isinstance(value, Fields):
        return _Shape("a record" if value.kind is dict else value.kind.__name__)
    return _Shape("a list") if isinstance(value, Items) else value


def _texts(value: object) -> Iterator[str]:
    return (each for _, each in leaves(value) if isinstance(each, str))


def _join(path: str, name: object) -> str:
    name = name.value if isinstance(name, Enum) else name
    return f"{path}.{name}" if path else str(name)
