"""The meaning of the points: their parts, mirror pairs and unit of error."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from asm.arrays import Indices
from asm.errors import InputError
from asm.limits import MAX_POINTS
from asm.validation import require, require_range


class PointIndexError(InputError):
    """An index names no point of the scheme."""


@dataclass(frozen=True)
class Part:
    """Points joined by a line, in order. Indices are 0-based."""

    name: str
    indices: tuple[int, ...]
    closed: bool = False


@dataclass(frozen=True)
class Scheme:
    """The structure of a set of points. The fields are the keys of a scheme's TOML file."""

    point_count: int
    name: str = ""
    parts: tuple[Part, ...] = ()
    mirror_pairs: tuple[tuple[int, ...], ...] = ()
    """Pairs that swap in a mirror image; other points keep their index. With none, nothing is mirrored."""
    outer_corners: tuple[int, ...] = ()
    """Two points whose distance is the unit of error. With none, the unit is the object's size."""
    eye_centres: tuple[tuple[int, ...], ...] = ()
    """Two groups of points. The distance between their centroids is another unit of error."""
    details: tuple[Part, ...] = ()
    """Small, deformable regions, each of which gets its own finer regression level."""

    def __post_init__(self) -> None:
        require_range("point_count", self.point_count, 2, MAX_POINTS)
        groups = [(f"part {part.name[:40]!r}", part.indices) for part in self.parts + self.details]
        groups += [("mirror_pairs", pair) for pair in self.mirror_pairs]
        groups += [("eye_centres", group) for group in self.eye_centres]
        groups += [("outer_corners", (index,)) for index in self.outer_corners]
        for name, indices in groups:
            require(indices, f"{name} must hold at least 1 index, got none")
            for index in indices:
                check_point_index(index, self.point_count, name)
        for pair in self.mirror_pairs:
            require(len(pair) == 2, f"each of mirror_pairs must hold 2 indices, got {pair!r:.60}")
        for index, count in Counter(index for pair in self.mirror_pairs for index in pair).items():
            require(count == 1, f"mirror_pairs must name a point once, got point {index} {count} times")
        require(
            len(set(self.outer_corners)) == len(self.outer_corners) in (0, 2),
            f"outer_corners must hold 0 or 2 distinct indices, got {self.outer_corners!r:.60}",
        )
        group_count = len(self.eye_centres)
        require(group_count in (0, 2), f"eye_centres must hold 0 or 2 groups, got {group_count}")

    def get_mirror_order(self) -> Indices | None:
        """Return the permutation that relabels a mirrored shape, or None without mirror pairs."""
        if not self.mirror_pairs:
            return None
        order = np.arange(self.point_count)
        for left, right in self.mirror_pairs:
            order[left], order[right] = right, left
        return order


def check_point_index(index: int, point_count: int, location: str) -> None:
    """Raise PointIndexError, with `location` as its prefix, unless `index` names a point."""
    if not 0 <= index < point_count:
        raise PointIndexError(f"{location}: a point index must be from 0 to {point_count - 1}, got {index}")
