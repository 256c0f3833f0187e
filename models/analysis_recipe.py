"""Rebuilds the face analysis model from open data.

python -m tracker.models.analysis_recipe DATA/open -o models/analysis.npz
"""

import argparse
from pathlib import Path

import numpy as np

from asm.appearance.quantized_mlp import Network, pack_layers
from asm.files import write_atomically
from tracker.face import expression, layout
from tracker.face.model import NETWORK_ARRAYS
from tracker.models import analysis_training as training
from tracker.models.analysis_mesh import fit_mesh_regression, triangulate_mesh
from tracker.models.analysis_synthesis import FaceSynthesizer, OpenLabels

SEED = 0
POSE_WIDTHS, EXPRESSION_WIDTHS = (160, 160, 128), (224, 192, 160)
POSE_STEP_COUNT, EXPRESSION_STEP_COUNT = 10000, 9000
SAMPLES_PER_STEP = 32


def train_pose_network(synthesizer: FaceSynthesizer, step_count: int, rng: np.random.Generator) -> Network:
    dataset = training.build_dataset(
        lambda count: training.draw_pose_samples(synthesizer, count, rng), SAMPLES_PER_STEP * step_count
    )
    whitening = training.compute_whitening(dataset[0], [(slice(None), 80, 3.0)])
    layers = training.train_network(
        dataset, whitening, POSE_WIDTHS, training.compute_pose_loss, step_count, rng
    )
    return pack_layers(layers)


def train_expression_network(
    synthesizer: FaceSynthesizer, pose_network: Network, step_count: int, rng: np.random.Generator
) -> tuple[Network, list[str]]:
    sampler = training.ExpressionSampler(synthesizer, pose_network, rng)
    dataset = training.build_dataset(sampler.draw_samples, SAMPLES_PER_STEP * step_count)
    context = slice(expression.NEUTRAL_INPUT + layout.NEUTRAL_VIEW, expression.PIXEL_SIZE_INPUT + 1)
    blocks = [
        (slice(0, expression.PUPIL_INPUT), 104, 0.7),
        (slice(expression.PUPIL_INPUT, expression.NEUTRAL_INPUT), 4, 0.3),
        (slice(expression.NEUTRAL_INPUT, context.start), 44, 4.0),
        (context, context.stop - context.start, 1.5),
    ]
    whitening = training.compute_whitening(dataset[0], blocks)
    layers = training.train_network(
        dataset, whitening, EXPRESSION_WIDTHS, sampler.compute_loss, step_count, rng
    )
    return pack_layers(layers), sampler.output_names


def collect_arrays(
    labels: OpenLabels,
    synthesizer: FaceSynthesizer,
    pose_network: Network,
    expression_network: Network,
    output_names: list[str],
) -> dict[str, np.ndarray]:
    """Return the content of the model file."""
    mesh_mean, mesh_matrix = fit_mesh_regression(labels, synthesizer.mean_shape)
    resting = synthesizer.resting_shapes[:, : layout.POINT_COUNT, :2]
    variances, modes = np.linalg.eigh(np.cov(resting.reshape(len(resting), -1).T))
    arrays = {
        "mean_shape": synthesizer.mean_shape,
        "identity_modes": (modes[:, -40:] * np.sqrt(variances[-40:])).T.astype(np.float16),
        "output_names": np.array(output_names, "S"),
        "mesh_mean": mesh_mean.astype(np.float32),
        "mesh_matrix": mesh_matrix.astype(np.float16),
        "mesh_triangles": triangulate_mesh(labels).astype(np.int16),
    }
    for prefix, network in (("pose", pose_network), ("expression", expression_network)):
        arrays |= {f"{prefix}_{name}": array for name, array in zip(NETWORK_ARRAYS, network, strict=True)}
    return arrays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the directory of labels.npz and ict_face_model.npz")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    labels = OpenLabels(args.directory)
    synthesizer = FaceSynthesizer(labels, args.directory)
    pose_network = train_pose_network(synthesizer, POSE_STEP_COUNT, np.random.default_rng([SEED, 0]))
    expression_network, output_names = train_expression_network(
        synthesizer, pose_network, EXPRESSION_STEP_COUNT, np.random.default_rng([SEED, 1])
    )
    arrays = collect_arrays(labels, synthesizer, pose_network, expression_network, output_names)
    with write_atomically(args.output) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
