"""Placing a plot's labels where they cover nothing. All lengths are in points."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

Spot: TypeAlias = tuple[float, float]

_GAPS = (6, 12, 22, 36, 54, 80, 115)
_DIRECTIONS = ((1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1), (0, 1), (0, -1))
_SWEEPS = 3
_MARKER = 5


class Box(NamedTuple):
    """An upright rectangle."""

    left: float
    bottom: float
    right: float
    top: float

    def touches(self, other: "Box") -> bool:
        """Tell whether the two overlap."""
        across = self.left < other.right and other.left < self.right
        return across and self.bottom < other.top and other.bottom < self.top

    def nearest(self, spot: Spot) -> Spot:
        """Return its point that is closest to `spot`."""
        return min(max(spot[0], self.left), self.right), min(max(spot[1], self.bottom), self.top)


def place_labels(
    spots: Sequence[Spot], sizes: Sequence[Spot], lines: Sequence[Box], frame: Box
) -> list[Box]:
    """Give each spot a box of its size, in `frame` and clear of spots, `lines` and the others."""
    markers = [Box(x - _MARKER, y - _MARKER, x + _MARKER, y + _MARKER) for x, y in spots]
    placed: dict[int, Box] = {}
    leaders: dict[int, list[Box]] = {}

    def badness(index: int, box: Box) -> float:
        spot = spots[index]
        gap = math.dist(spot, box.nearest(spot))
        leader = dots_along(spot, box.nearest(spot))
        others = [other for at, other in placed.items() if at != index]
        strangers = [each for each in spots if each != spot]
        crossed = [*others, *(m for m, each in zip(markers, spots, strict=True) if each != spot)]
        outside = any(frame.nearest(corner) != corner for corner in (box[:2], box[2:]))
        return (
            gap
            + 5_000 * outside
            + 1_000 * sum(map(box.touches, [*others, *markers]))
            + 100 * sum(any(map(other.touches, leader)) for other in crossed)
            + 100 * sum(any(map(box.touches, leaders[at])) for at in leaders if at != index)
            + 45 * sum(map(box.touches, lines))
            # A label beside the wrong point would be read as that point's.
            + 70 * sum(math.dist(each, box.nearest(each)) < min(gap + 6, 20) for each in strangers)
        )

    # Later sweeps let early labels give way to those that came after them.
    for _ in range(_SWEEPS):
        for index, (spot, size) in enumerate(zip(spots, sizes, strict=True)):
            placed[index] = min(_around(spot, size), key=lambda box: badness(index, box))
            leaders[index] = dots_along(spot, placed[index].nearest(spot))
    return list(placed.values())


def _around(spot: Spot, size: Spot) -> Iterator[Box]:
    width, height = size
    for gap in _GAPS:
        for across, up in _DIRECTIONS:
            step = gap / math.hypot(across, up) + (across != 0 != up)
            left = spot[0] + across * step + (across - 1) * width / 2
            bottom = spot[1] + up * step + (up - 1) * height / 2
            yield Box(left, bottom, left + width, bottom + height)


def dots_along(start: Spot, end: Spot) -> list[Box]:
    """Stand in for a slanted line with small boxes."""
    steps = int(math.dist(start, end) // 6)
    dots = (
        (start[0] + (end[0] - start[0]) * i / steps, start[1] + (end[1] - start[1]) * i / steps)
        for i in range(1, steps)
    )
    return [Box(x - 1, y - 1, x + 1, y + 1) for x, y in dots]
