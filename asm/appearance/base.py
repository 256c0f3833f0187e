"""The protocol of an appearance model."""

from typing import Protocol

from asm.fit import Fit
from asm.sampling import ImageSampler


class Level(Protocol):
    """One resolution of an appearance model.

    To be saved, a level is a frozen dataclass of numbers, strings, arrays, tuples and other such
    dataclasses, whose `__post_init__` validates everything that its kernels rely on.
    """

    @property
    def point_count(self) -> int: ...

    def suggest(self, sampler: ImageSampler, current: Fit) -> Fit:
        """Return the predicted points, from the image around the `current` ones."""
        ...
