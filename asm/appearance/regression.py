"""The regression appearance: a small network reads the gradients around all points and moves them all."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from asm.appearance.cascade import Cascade
from asm.appearance.features import FEATURE_COUNT
from asm.appearance.quantized_mlp import LANES, Network, QuantizedLinear, pack_layers
from asm.arrays import Floats, Indices, Points
from asm.fit import Fit
from asm.sampling import ImageSampler
from asm.validation import require, require_array, require_range


@dataclass(frozen=True, eq=False)
class RegressionLevel:
    reference: Points
    """(n, 2) the mean shape in the level's pixels. The image is seen aligned to it."""
    indices: Indices
    """(m,) the points that it moves: all, or those of one detail."""
    basis: Floats
    """(p, 2m) takes those points' offsets from the reference to the network's shape parameters."""
    layers: tuple[QuantizedLinear, ...]
    """One for each point alone, then three for all points. The last gives each point's move and
    logit, the whole fit's logit, and an auxiliary point's offset from the points' center."""
    predicts_auxiliary_point: bool = field(default=False, metadata={"key": "finds_extra_point"})
    visibility_exponent: float = 0.5
    """The fit's confidence is scaled by the mean point confidence to this power."""

    def __post_init__(self) -> None:
        require_range("visibility_exponent", self.visibility_exponent, 0, 1)
        require_array("reference", self.reference, np.float64, (None, 2))
        require_array("indices", self.indices, np.int64, (None,))
        require_range("indices", self.indices, 0, len(self.reference) - 1)
        count = len(self.indices)
        require_range("the number of indices", count, 1, len(self.reference))
        require_array("basis", self.basis, np.float32, (None, 2 * count))
        require(len(self.layers) == 4, f"a regression level needs 4 layers, got {len(self.layers)}")
        local, *_, last = self.layers
        expected = [FEATURE_COUNT, *(layer.outputs + len(self.basis) for layer in self.layers[:-1])]
        actual = [layer.inputs for layer in self.layers]
        require(actual == expected, f"the layers have {actual} inputs, expected {expected}")
        require(
            local.outputs % (LANES * count) == 0,
            f"layers[0] has {local.outputs} outputs, expected a multiple of {LANES * count}",
        )
        require(
            last.outputs >= 3 * count + 3,
            f"layers[3] has {last.outputs} outputs, expected at least {3 * count + 3}",
        )

    @property
    def point_count(self) -> int:
        return len(self.reference)

    @cached_property
    def network(self) -> Network:
        return pack_layers(self.layers)

    @cached_property
    def _cascade(self) -> Cascade:
        return Cascade([self])

    def suggest(self, sampler: ImageSampler, current: Fit) -> Fit:
        return self._cascade.run_stages(sampler, Cascade.SINGLE_STAGE, current, False)
