"""The analysis model, as `models/analysis_recipe.py` trained it."""

from dataclasses import dataclass
from functools import cache
from importlib import resources

import numpy as np

from asm.appearance.quantized_mlp import LANES, Network
from asm.arrays import Doubles

NETWORK_ARRAYS = "weights", "affine", "sizes"


@dataclass(frozen=True, eq=False)
class AnalysisModel:
    mean_shape: Doubles
    """(70, 3) the resting points and pupils in mm: x to the subject's left, y down, z into the head."""
    pose_network: Network
    expression_network: Network
    output_names: tuple[str, ...]
    """Of the expression network, in its order."""

    @property
    def logit_count(self) -> int:
        """The width of the expression network's last layer, padding included."""
        return -(-len(self.output_names) // LANES) * LANES


def read_model_arrays(*names: str) -> list[np.ndarray]:
    """Return these arrays of the bundled file."""
    with (resources.files("tracker.models") / "analysis.npz").open("rb") as file, np.load(file) as arrays:
        return [arrays[name] for name in names]


@cache
def load_analysis_model() -> AnalysisModel:
    """Return the part of the model that every frame needs."""
    names = (f"{network}_{name}" for network in ("pose", "expression") for name in NETWORK_ARRAYS)
    mean_shape, output_names, *arrays = read_model_arrays("mean_shape", "output_names", *names)
    return AnalysisModel(
        mean_shape,
        (arrays[0], arrays[1], arrays[2]),
        (arrays[3], arrays[4], arrays[5]),
        tuple(output_names.astype(str).tolist()),
    )
