"""The output of stage 1, which can be stored and passed to stages 2 and 3 later."""

from typing import NamedTuple

from asm.arrays import Floats
from asm.fit import Fit


class Observation(NamedTuple):
    """One face in one frame. The next search starts from `fit`, so do not modify its arrays."""

    face_id: int
    person_id: int
    fit: Fit
    size: float
    """The mean side of the landmarks' bounding box, in pixels."""
    embedding: Floats | None = None
    """The identity embedding, in the frames for which stage 1 computed one."""


class FrameObservations(NamedTuple):
    """The unfiltered fits of one frame, in order of `face_id`."""

    timestamp: float
    width: int
    height: int
    is_cut: bool
    faces: list[Observation]
    is_primary_absent: bool = False
    """With `max_faces=1`: the person who has priority is not the one reported, and may yet return."""
