"""Li and Ito's protocol: near-frontal faces with eyes 60 px apart, searched from a perturbed mean shape."""

from dataclasses import replace

import cv2
import numpy as np

import asm
from asm.appearance.schedules import with_search
from asm.geometry import apply_similarity, compute_bounding_box, estimate_similarity
from asm.training.classical_settings import LI_ITO, THESIS
from asm.training.evaluation import compute_unit_length
from asm.training.plots import error_curves
from tests.benchmarks.papers.runner import format_table

EYE_DISTANCE = 60
# Chosen on a third of the 450 most frontal LFPW and HELEN faces of the training set.
MODELS = {
    "Mahalanobis, 1-D": replace(THESIS, size=140, levels_1d=2, levels_2d=0),
    "Mahalanobis, THESIS": THESIS,
    "profile": asm.ProfileConfig(size=140, levels_2d=3, passes=4),
    "boosted, LI_ITO": LI_ITO,
    "boosted": asm.BoostedConfig(
        size=140,
        levels=3,
        passes=4,
        length=7,
        width=13,
        sideways=4,
        examples=12000,
        rounds=80,
        triples=32,
        softness=0.7,
        toll=0.16,
        deviations=2.2,
        kept_variance=0.995,
        extra_modes=50,
    ),
}


def normalize_eye_distance(dataset):
    def resize_sample(sample):
        scale = EYE_DISTANCE / compute_unit_length(sample.points, dataset.scheme, "eyes")
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        image = cv2.resize(sample.image, None, fx=scale, fy=scale, interpolation=method)
        return asm.Sample(sample.name, image, (sample.points + 0.5) * scale - 0.5)

    return replace(dataset, samples=tuple(map(resize_sample, dataset)))


def select_frontal_faces(dataset, count):
    """The faces whose labels are most nearly symmetric, resized so that their eyes are 60 px apart."""
    order = dataset.scheme.get_mirror_order()

    def compute_asymmetry(sample):
        mirrored = sample.points[order] * (-1, 1)
        residuals = apply_similarity(estimate_similarity(mirrored, sample.points), mirrored) - sample.points
        return np.linalg.norm(residuals, axis=1).mean() / compute_bounding_box(sample.points).size

    return normalize_eye_distance(
        replace(dataset, samples=tuple(sorted(dataset, key=compute_asymmetry)[:count]))
    )


def add_occluder(sample, rng):
    """A square of one gray, as wide as the eyes are apart, centered on a random point."""
    image, (x, y) = sample.image.copy(), rng.choice(sample.points).astype(int)
    image[
        max(y - EYE_DISTANCE // 2, 0) : y + EYE_DISTANCE // 2,
        max(x - EYE_DISTANCE // 2, 0) : x + EYE_DISTANCE // 2,
    ] = rng.integers(256)
    return replace(sample, image=image)


def add_side_light(sample, rng):
    """Light that falls from 1.3 to 0.2 across the middle of the face, from the left or the right."""
    box = compute_bounding_box(sample.points)
    position = rng.choice([-1, 1]) * (np.arange(sample.image.shape[1]) - box.center[0]) / box.width
    gain = np.interp(position, (-0.15, 0.15), (1.3, 0.2))
    return replace(sample, image=(sample.image * gain).clip(0, 255).astype(np.uint8))


def transform_dataset(dataset, transform):
    rng = np.random.default_rng(0)
    return replace(dataset, samples=tuple(transform(sample, rng) for sample in dataset))


def run_benchmark(runner):
    train, test = (
        select_frontal_faces(runner.load_dataset("300w/train"), 300),
        select_frontal_faces(runner.load_dataset("300w/test-common"), 200),
    )
    studio_train, studio_test = (
        normalize_eye_distance(replace(item, scheme=replace(item.scheme, eye_centres=((0,), (1,)))))
        for item in (runner.load_dataset("dense189/train"), runner.load_dataset("dense189/test"))
    )
    rows, curves = [], {}
    for name, config in MODELS.items():
        trained = runner.train_search(train, config), runner.train_search(studio_train, config)
        variants = {name: trained}
        if isinstance(config, asm.BoostedConfig):
            variants[f"{name}, always moving"] = [with_search(model, no_move=False) for model in trained]
        for variant, (wild_model, studio_model) in variants.items():
            cases = [
                (wild_model, test),
                (wild_model, transform_dataset(test, add_occluder)),
                (wild_model, transform_dataset(test, add_side_light)),
            ]
            cases.append((studio_model, studio_test))
            results = [runner.evaluate(*case, start="perturbed", unit="pixels") for case in cases]
            means = [result.mean_error for result in results]
            rows.append([variant, means[0], np.median(results[0].errors), *means[1:]])
            curves.setdefault(name, results[0])
    starts = [result.start_errors.mean() for result in results]
    rows.append(["start shape", starts[0], np.median(results[0].start_errors), *starts[1:]])
    header = ["Search", "300-W", "Median", "With a patch", "Side light", "Studio faces"]
    return format_table(header, rows), error_curves(curves)
