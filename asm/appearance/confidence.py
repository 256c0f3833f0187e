"""The last level of a profile or boosted model. It moves no point, and estimates the confidence."""

from dataclasses import dataclass, field

import numpy as np

from asm.appearance.hog import DESCRIPTOR_LENGTH, MIN_CROP_SIDE, blur_cells, compute_hog_cells, describe_point
from asm.appearance.local_search import LocalSearch
from asm.arrays import Doubles, Floats, Points
from asm.fit import Fit
from asm.jit import kernel
from asm.sampling import ImageSampler
from asm.validation import require_array, require_range

_RADIUS = 11  # of a descriptor, with its blur


@dataclass(frozen=True, eq=False)
class ConfidenceLevel:
    """A logistic classifier for each point on its HOG descriptor, and another on their mean output.

    A search converges wherever its own scores are high, so confidence needs independent features.
    """

    search: LocalSearch = field(metadata={"key": "probe"})
    weights: Floats
    """(n, 128)"""
    biases: Floats
    gain: float
    bias: float

    def __post_init__(self) -> None:
        require_array("weights", self.weights, np.float32, (self.point_count, DESCRIPTOR_LENGTH))
        require_array("biases", self.biases, np.float32, (self.point_count,))
        for name in ("weights", "biases", "gain", "bias"):
            require_range(name, getattr(self, name), -1e6, 1e6)

    @property
    def point_count(self) -> int:
        return len(self.search.reference)

    def suggest(self, sampler: ImageSampler, current: Fit) -> Fit:
        descriptors = compute_descriptors(self.search, sampler, current.points)
        point_confidence = compute_sigmoid(np.einsum("nd,nd->n", descriptors, self.weights) + self.biases)
        return Fit(
            current.points,
            float(compute_sigmoid(self.gain * point_confidence.mean() + self.bias)),
            point_confidence,
        )


def compute_sigmoid(logits: np.ndarray | float) -> Doubles:
    return 0.5 + 0.5 * np.tanh(0.5 * logits, dtype=np.float64)


def compute_descriptors(search: LocalSearch, sampler: ImageSampler, points: Points) -> Floats:
    """Return (n, 128) HOG descriptors of the points, at the scale of `search`."""
    crop = search.extract_crop(sampler, points, _RADIUS)
    if min(crop.pixels.shape) < MIN_CROP_SIDE:  # only a shape that is not finite gets so small a crop
        return np.zeros((len(points), DESCRIPTOR_LENGTH), np.float32)
    return _describe_points(crop.pixels, crop.points)


@kernel
def _describe_points(crop: Floats, points: Points) -> Floats:
    cells = blur_cells(compute_hog_cells(crop), 1)
    descriptors = np.empty((len(points), DESCRIPTOR_LENGTH), np.float32)
    for i in range(len(points)):
        describe_point(
            cells, (points[i, 0] - 1.5) / 2, (points[i, 1] - 1.5) / 2, descriptors, i * DESCRIPTOR_LENGTH
        )
    return descriptors
