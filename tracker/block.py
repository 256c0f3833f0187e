"""The results of consecutive frames as arrays, which sinks write without creating an object for each face."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from asm.arrays import Doubles
from tracker.result import Blink, Face, Geometry, Pose, Result
from tracker.schema import NO_FACE

type Integers = NDArray[np.integer]


@dataclass(slots=True, eq=False)
class ResultBlock:
    """One row for each frame and face, in frame order. A block holds all rows of its frames.

    A frame with no face has one row whose `face_id` is `NO_FACE`; the rest of that row is ignored.
    """

    frame: Integers
    timestamp: Doubles
    width: Integers
    height: Integers
    face_id: Integers
    person_id: Integers
    confidence: Doubles
    points: Doubles
    """(rows, n, 2)"""
    point_confidence: Doubles
    """(rows, n)"""
    pupils: Doubles | None = None
    """(rows, 2, 2)"""
    pose: Doubles | None = None
    """(rows, 6)"""
    values: Doubles | None = None
    """(rows, len(schema.VALUE_NAMES))"""
    blinks: Sequence[tuple[int, Blink]] = field(default_factory=list)
    """Each blink with the row in which it ends."""
    geometry: Geometry | None = None
    """It has the same rows as the block."""

    def __len__(self) -> int:
        return len(self.frame)

    def iter_results(self) -> Iterator[Result]:
        """Yield one `Result` for each frame. Its arrays are views of the block's."""
        events: defaultdict[int, tuple[Blink, ...]] = defaultdict(tuple)
        for row, blink in self.blinks:
            events[row] += (blink,)
        for number, group in groupby(range(len(self)), self.frame.tolist().__getitem__):
            rows = list(group)
            faces = [self._create_face(row, events[row]) for row in rows if self.face_id[row] != NO_FACE]
            row = rows[0]
            yield Result(
                number, float(self.timestamp[row]), int(self.width[row]), int(self.height[row]), faces
            )

    def _create_face(self, row: int, events: tuple[Blink, ...]) -> Face:
        return Face(
            int(self.face_id[row]),
            float(self.confidence[row]),
            self.points[row],
            self.point_confidence[row],
            None if self.pupils is None else self.pupils[row],
            None if self.pose is None else Pose(*self.pose[row].tolist()),
            None if self.values is None else self.values[row],
            events,
            int(self.person_id[row]),
            self.geometry,
            row,
        )
