"""Settings of the two classical trainers: tuned defaults, and each paper's own as a constant."""

from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from asm.appearance.local_search import MAX_LENGTH, MAX_SEARCH_RADIUS, MAX_SIZE
from asm.limits import MAX_FRAME_SIDE, MAX_ITERATIONS, MAX_LEVELS
from asm.validation import require, require_integer, require_range


def _bounded_field(default: float, low: float, high: float, odd: bool = False) -> Any:
    return field(default=default, metadata={"range": (low, high), "odd": odd})


@dataclass(frozen=True, kw_only=True)
class ClassicalConfig:
    """The settings that `ProfileConfig` and `BoostedConfig` share."""

    size: int = _bounded_field(112, 16, MAX_SIZE)
    """The object's size in pixels at level 0. Each further level has half the last one's."""
    standard_width: int = _bounded_field(0, 0, MAX_FRAME_SIDE)
    standard_height: int = _bounded_field(0, 0, MAX_FRAME_SIDE)
    """With either, `size` is what the objects measure once their images are resized to fit."""
    examples: int = _bounded_field(2000, 0, 100_000)
    """A smaller dataset is extended to this many samples by augmentation."""
    scenes: int = _bounded_field(480, 20, 100_000)
    """The number of object images, and of backgrounds, that are searched to train the confidence."""
    kept_variance: float = _bounded_field(0.98, 0.5, 1)
    """The fraction of the shapes' variance that the shape model keeps."""
    variance: float = _bounded_field(0.9, 0.01, 1)
    """The fraction of the kept variance that the search uses."""
    taper: float = _bounded_field(0.5, 0, 1)
    """Each coarser level gets this fraction of the next one's modes."""
    extra_modes: int = _bounded_field(10, 0, 1000)
    """Additional modes for the final constraint."""
    deviations: float = _bounded_field(2.5, 0.1, 10)
    """The limit on each mode, in standard deviations."""
    passes: int = _bounded_field(3, 1, MAX_ITERATIONS)
    settled_share: float = _bounded_field(0.51, 0, 1)
    settled_move: float = _bounded_field(0.03, 0, 1)
    """A level ends once `settled_share` of the points move no more than this many profile lengths."""
    softness: float = _bounded_field(1.0, 0, 100)
    """The temperature of the softmax that weights the candidates. With 0, the best candidate is chosen."""
    toll: float = _bounded_field(0.1, 0, 100)
    """The score penalty per square pixel of offset at level 0. Level k has 1 / (k + 1) of it."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            name, value = setting.name, getattr(self, setting.name)
            if setting.metadata:
                require(isinstance(value, Real), f"{name} must be a number, got {value!r:.40}")
                validate = require_integer if setting.type is int else require_range
                validate(name, value, *setting.metadata["range"])
                require(not setting.metadata["odd"] or value % 2, f"{name} must be odd, got {value}")


@dataclass(frozen=True, kw_only=True)
class ProfileConfig(ClassicalConfig):
    """Settings of the `profile` appearance: gradient profiles, matched by Mahalanobis distance."""

    levels_1d: int = _bounded_field(0, 0, MAX_LEVELS)
    levels_2d: int = _bounded_field(4, 0, MAX_LEVELS)
    """Both count from level 0. Where a level has both kinds, the 1-D search comes first."""
    length_1d: int = _bounded_field(9, 3, MAX_LENGTH, odd=True)
    length_2d: int = _bounded_field(11, 3, MAX_LENGTH, odd=True)
    reach_1d: int = _bounded_field(3, 1, MAX_SEARCH_RADIUS)
    reach_2d: int = _bounded_field(3, 1, MAX_SEARCH_RADIUS)
    """The search radius, in a level's pixels."""
    along_whisker: bool = False
    """2-D candidates lie at every second step of the normal and a pixel up and down, not in a square."""
    contrast: bool = True
    """Learn the profiles around each point too, and favor the candidates that are far from those."""
    rank: int = _bounded_field(15, 0, MAX_LENGTH**2)
    """Eigenvectors kept of each covariance; the other directions share one variance."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.levels_1d or self.levels_2d, "levels_1d + levels_2d must be at least 1, got 0")


@dataclass(frozen=True, kw_only=True)
class BoostedConfig(ClassicalConfig):
    """Settings of the `boosted` appearance: an AdaBoost classifier for each point."""

    levels: int = _bounded_field(4, 1, MAX_LEVELS)
    length: int = _bounded_field(7, 3, MAX_LENGTH, odd=True)
    """Of the trained profile, along the normal. The searched one is three times as long."""
    width: int = _bounded_field(9, 1, MAX_LENGTH, odd=True)
    """Of the trained profile, across the normal."""
    sideways: int = _bounded_field(3, 0, MAX_SEARCH_RADIUS)
    """The search radius across the normal, in a level's pixels."""
    negatives: int = _bounded_field(3, 1, 100)
    """Profiles away from the label, for each one on it."""
    rounds: int = _bounded_field(60, 1, 1000)
    triples: int = _bounded_field(48, 1, 100_000)
    """Triples tried in each round. A profile that has no more than this has them all tried."""
    no_move: bool = True
    """A point whose best score is negative stays where it is."""


THESIS = ProfileConfig(
    size=160,
    levels_1d=1,
    levels_2d=3,
    reach_2d=4,
    along_whisker=True,
    contrast=False,
    taper=1,
    variance=0.75,
    deviations=1.8,
    passes=6,
    settled_move=1 / 3,
    softness=0,
    toll=0,
    examples=0,
    rank=MAX_LENGTH**2,
)
"""The search of Macurak's DASM, with the lengths and levels of its sample configuration."""

LI_ITO = BoostedConfig(
    size=140,
    levels=2,
    length=9,
    width=1,
    sideways=0,
    negatives=12,
    rounds=20,
    triples=84,
    passes=4,
    variance=0.75,
    softness=0,
    toll=0,
    examples=0,
)
"""Li and Ito's search: a profile one pixel wide, every triple tried, and a move to the highest score."""
