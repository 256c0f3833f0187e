"""The state and the result of a search."""

from typing import NamedTuple

import numpy as np

from asm.arrays import Doubles, Points

MIN_FIT_CONFIDENCE = 0.5
"""A fit of at least this confidence is accepted as the object. Levels are calibrated to it."""

NO_POINTS: Points = np.empty((0, 2))


class Fit(NamedTuple):
    """The state of a search, and finally its result."""

    points: Points
    confidence: float
    """The probability that the points lie on the object."""
    point_confidence: Doubles
    """(n,) probabilities that each point is visible and correctly located."""
    auxiliary_points: Points = NO_POINTS
    """Points that a level predicts outside the shape model, such as the pupils."""
    converged: bool = False
    """Whether the level needs no further iteration."""

    def __repr__(self) -> str:
        return f"<Fit: {len(self.points)} points, confidence {self.confidence:.2f}>"

    @property
    def accepted(self) -> bool:
        """Whether `confidence` is at least 0.5."""
        return self.confidence >= MIN_FIT_CONFIDENCE
