"""The vote among records: field by field, and item by item in a list."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from enum import Enum
from statistics import median
from typing import Any, TypeAlias

from pydantic_core import to_json

from tot.vote.free_text import is_free_text, is_sentence
from tot.vote.tally import Pool, Tally, by_value

Values: TypeAlias = Mapping[int, Any]
"""What the samples have in one place, by each sample's number."""


class Mark(Enum):
    """What a sample may vote for besides a value."""

    ABSENT = "absent"
    ITEM = "present"
    APART = "no such part"


class Record(dict[str, Any]):
    """An object's fields. Records of different classes, as in a union, are never mixed."""

    def __init__(self, kind: type, fields: Mapping[str, Any]) -> None:
        super().__init__(fields)
        self.kind = kind


@dataclass(frozen=True)
class _Shape:
    """A vote for a list or a class of record, whose parts then have votes of their own."""

    name: str


@dataclass(frozen=True)
class Contest:
    """One vote within a record.

    Attributes:
        name: The field or item that it is about.
        pools: Who voted for what, the winner first.
        is_free_text: No sample is expected to repeat another, so it says nothing of confidence.
    """

    name: str
    pools: Sequence[Pool[int]]
    is_free_text: bool = False

    @property
    def lead(self) -> tuple[int, int]:
        """The votes of the winner, and of its strongest rival."""
        first, *rest = (len(pool.voters) for pool in self.pools)
        return first, max(rest, default=0)


class FieldVote:
    """Joins records into the one whose every part has most votes. The earlier sample wins a tie.

    Args:
        records: Each sample's value, made of dicts, lists, tuples, sets and plain values.
        labels: Texts that are choices, however long.
        has_tuples: A tuple's places have meanings of their own, rather than being a list's.
        decider: The number of a sample that wins everywhere; the vote then only measures it.

    Attributes:
        record: The joined record.
        contests: By path, such as `lines.0.price`. Where several bear on one path, the closest.
    """

    def __init__(
        self,
        records: Sequence[object],
        labels: Collection[str] = (),
        has_tuples: bool = False,
        decider: int | None = None,
    ) -> None:
        self.contests: dict[str, Contest] = {}
        self._labels = labels
        self._has_tuples = has_tuples
        self._decider = decider
        self._features = [self._features_of(record) for record in records]
        self._typicality = _typicality(records, self._features)
        self.record = self._vote("", dict(enumerate(records)))

    @property
    def closest(self) -> Contest:
        """The contest whose winner has fewest votes, free text aside."""
        return min(self.contests.values(), key=_closeness)

    def nearest_sample(self) -> int:
        """Return the number of the sample that differs least from the joined record."""
        joined, own = self._features_of(self.record), self._features
        return min(range(len(own)), key=lambda number: len(own[number] ^ joined))

    def _vote(self, path: str, values: Values) -> Any:
        given = [each for each in values.values() if each not in (None, "", Mark.ABSENT)]
        if is_free_text(given, self._labels):
            return self._take_text(path, values)
        contest = self._contest(path, {number: _kind(each) for number, each in values.items()})
        winner = contest.pools[0]
        has_parts = isinstance(winner.answer, _Shape)
        if not has_parts or len(contest.pools) > 1:
            self._report(path, contest)
        if not has_parts:
            return winner.answer
        agreeing = {number: values[number] for number in winner.voters}
        if isinstance(first := agreeing[winner.voters[0]], Mapping):
            return self._vote_on_record(path, agreeing)
        items = self._vote_on_list(path, agreeing, values.keys())
        return frozenset(map(_hashable, items)) if isinstance(first, Set) else items

    def _vote_on_record(self, path: str, records: Values) -> dict[Any, Any]:
        joined = {}
        for name in dict.fromkeys(name for record in records.values() for name in record):
            values = {number: each.get(name, Mark.ABSENT) for number, each in records.items()}
            if (value := self._vote(field := _join(path, name), values)) is Mark.ABSENT:
                self._report(path, self.contests.pop(field))
            else:
                joined[name] = value
        if not joined:
            self._report(path, self._contest(path, dict.fromkeys(records, joined)))
        return joined

    def _vote_on_list(self, path: str, given: Values, voters: Collection[int]) -> list[Any]:
        lists = {number: _as_list(each) for number, each in given.items()}
        if self._is_positional(given):
            columns = enumerate(zip(*lists.values(), strict=True))
            by_place = ((place, dict(zip(lists, each, strict=True))) for place, each in columns)
            return [self._vote(_join(path, place), values) for place, values in by_place]
        kept, left_out = [], []
        for places in self._align(lists):
            votes = {number: Mark.ITEM if number in places else Mark.ABSENT for number in voters}
            first = min(places)
            contest = self._contest(_join(path, show(lists[first][places[first]])), votes)
            if self._decider is None and 2 * len(places) == len(voters):  # half is no majority
                pools = sorted(contest.pools, key=lambda pool: pool.answer is Mark.ITEM)
                contest = replace(contest, pools=pools)
            if contest.pools[0].answer is Mark.ITEM:
                kept.append((places, contest))
            else:
                left_out.append(contest)
        if 2 * len(kept) < median(map(len, lists.values())) and self._is_written(lists, left_out):
            return _as_list(self._take_text(path, given))  # such as the points of a summary
        for contest in left_out or [self._contest(path, dict.fromkeys(lists, ()))] * (not kept):
            self._report(path, contest)
        kept.sort(key=lambda each: self._place(each[0]))
        joined = []
        for place, (places, presence) in enumerate(kept):
            item, known = _join(path, place), len(self.contests)
            joined.append(self._vote(item, {n: lists[n][at] for n, at in places.items()}))
            if isinstance(_kind(joined[-1]), _Shape):
                inner = list(self.contests.values())[known:]
                self._report(item, min([replace(presence, name=item), *inner], key=_closeness))
            else:  # the item is its own vote, against the samples that lack it
                absent = [pool for pool in presence.pools if pool.answer is Mark.ABSENT]
                self.contests[item] = Contest(item, [*self.contests[item].pools, *absent])
        return joined

    def _is_written(self, lists: Values, left_out: Sequence[Contest]) -> bool:
        """Tell whether most items hold sentences, and most are one sample's alone."""
        items = [item for each in lists.values() for item in each]
        written = sum(any(self._is_sentence(part) for _, part in _features(each)) for each in items)
        alone = sum(contest.lead[1] == 1 for contest in left_out)
        return 2 * min(written, alone) > len(items)

    def _place(self, places: Mapping[int, int]) -> float:
        return median(places.values()) if self._decider is None else places[self._decider]

    def _is_positional(self, given: Values) -> bool:
        """Tuples are; so are equally long lists that repeat values, such as a label a line."""
        lists = list(given.values())
        if len(set(map(len, lists))) > 1 or not lists[0] or isinstance(lists[0], Set):
            return False
        if self._has_tuples and all(isinstance(each, tuple) for each in lists):
            return True
        bags = [Counter(map(by_value, each)) for each in lists]
        repeating = sum(len(bag) < bag.total() for bag in bags)
        return 2 * repeating > len(bags) and any(bag != bags[0] for bag in bags)

    def _align(self, lists: Mapping[int, list[Any]]) -> list[dict[int, int]]:
        """Match items across lists. Return, for each, its place in every list that has it.

        Equal items match first. Records then match if they share half their fields, and one of
        those tells items apart, as a name does and a quantity does not.
        """
        equal: dict[Hashable, dict[int, int]] = defaultdict(dict)
        features: dict[Hashable, frozenset[Hashable]] = {}
        sizes: dict[Hashable, int] = {}
        common: set[Hashable] = set()
        for number, items in lists.items():
            seen, repeats = Counter[Hashable](), Counter[Hashable]()
            for place, item in enumerate(items):
                seen[value := by_value(item)] += 1
                equal[value, seen[value]][number] = place
                features[value, seen[value]] = frozenset(_features(item))
                sizes[value, seen[value]] = len(self._features_of(item)) or 1
                repeats.update(features[value, seen[value]])
            common.update(feature for feature, count in repeats.items() if count > 1)
        matched: list[Hashable] = []
        by_feature: dict[Hashable, list[int]] = defaultdict(list)
        for key in sorted(equal, key=lambda each: -len(equal[each])):
            own, places = features[key], equal[key]
            likeness = {
                other: len(own & features[other]) / max(sizes[key], sizes[other])
                for number in sorted({n for each in own - common for n in by_feature[each]})
                if equal[other := matched[number]].keys().isdisjoint(places)
            }
            if likeness and likeness[best := max(likeness, key=likeness.__getitem__)] >= 0.5:
                equal[best].update(places)
                continue
            for feature in own:
                by_feature[feature].append(len(matched))
            matched.append(key)
        return [dict(sorted(equal[key].items())) for key in matched]

    def _take_text(self, path: str, values: Values) -> Any:
        """Take what most samples say word for word, else what the most typical one says."""
        contest = self._contest(path, values)
        if self._decider is None and 2 * contest.lead[0] <= len(values):
            contest = self._contest(path, values, max(values, key=self._typicality.__getitem__))
        self._report(path, replace(contest, is_free_text=True))
        return contest.pools[0].answer

    def _contest(self, name: str, votes: Values, decider: int | None = None) -> Contest:
        tally = Tally[int]()
        for number, vote in votes.items():
            tally.add(vote, number, key=[vote])
        decider = self._decider if decider is None else decider
        return Contest(name, sorted(tally.ranked, key=lambda pool: decider not in pool.voters))

    def _report(self, path: str, contest: Contest) -> None:
        self.contests[path] = min(self.contests.get(path, contest), contest, key=_closeness)

    def _is_sentence(self, value: object) -> bool:
        return is_sentence(value, self._labels)

    def _features_of(self, value: object) -> frozenset[Hashable]:
        return frozenset(each for each in _features(value) if not self._is_sentence(each[1]))


def show(value: object) -> str:
    """Write out what a sample voted for."""
    if isinstance(value, Mark | _Shape):
        return f"({value.value if isinstance(value, Mark) else value.name})"
    return to_json(value, fallback=str, bytes_mode="base64").decode()


def _typicality(
    records: Sequence[object], features: Sequence[frozenset[Hashable]]
) -> list[tuple[int, float]]:
    """Say how far each sample agrees with the rest: on its fields, and then in its words."""
    texts = [[each for _, each in _features(record) if isinstance(each, str)] for record in records]
    words = [set(" ".join(each).casefold().split()) for each in texts]
    having = Counter(feature for own in features for feature in own)
    using = Counter(word for own in words for word in own)
    return [
        (
            sum(2 * having[feature] - len(records) for feature in own),
            sum(using[word] for word in used) / (len(used) or 1),
        )
        for own, used in zip(features, words, strict=True)
    ]


def _closeness(contest: Contest) -> tuple[bool, int, int]:
    return contest.is_free_text, contest.lead[0], -contest.lead[1]


def _kind(value: object) -> object:
    if isinstance(value, Mapping):
        return _Shape(value.kind.__name__ if isinstance(value, Record) else "a record")
    return _Shape("a list") if isinstance(value, list | tuple | Set) else value


def _as_list(value: Collection[Any]) -> list[Any]:
    return sorted(value, key=repr) if isinstance(value, Set) else list(value)


def _hashable(item: Any) -> Hashable:
    return tuple(map(_hashable, item)) if isinstance(item, list) else item


def _features(value: object, path: tuple[object, ...] = ()) -> Iterator[tuple[Hashable, Hashable]]:
    """Yield the plain values within a value, each after the names of the fields that lead to it."""
    if isinstance(value, Mapping):
        for name, member in value.items():
            yield from _features(member, (*path, name))
    elif isinstance(value, list | tuple | Set):
        for member in value:
            yield from _features(member, path)
    else:
        yield path, by_value(value)


def _join(path: str, name: object) -> str:
    name = name.value if isinstance(name, Enum) else name
    return f"{path}.{name}" if path else str(name)
