"""Rebuilds the identity embedding from the expanded open faces (images and arrays.npz).

python -m tracker.models.identity_recipe DIRECTORY -o models/identity.npz
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from asm.arrays import Doubles, Floats, Image, Points
from asm.face68 import FACE68
from asm.files import write_atomically
from asm.formats.images import read_image
from asm.sampling import ImageSampler
from tracker.core.embedding import (
    SAME_PERSON_SIMILARITY,
    TEXTURE_HEIGHT,
    TEXTURE_WIDTH,
    FaceEmbedder,
    FeatureExtractor,
    normalize_vectors,
)

SEED = 0
FAIRFACE_COUNT = 10_000
VIEW_COUNT = 4
"""The original image and three augmented copies."""
EMBEDDING_SIZE, COHORT_SIZE = 256, 4096
VALIDATION_STRIDE = 5
"""Every fifth London subject and Congress portrait is held out."""
TEMPLATE_FACE_WIDTH = 58
ACCESSORY_PROBABILITY = 0.2
# Weights in the within-person covariance, relative to that of the augmentations.
CAMERA_ANGLE_WEIGHT, EXPRESSION_WEIGHT, WHITENING_WEIGHT, RIDGE = 3.0, 2.0, 0.3, 0.01


def compute_template(points: Doubles, rotations: Floats) -> Points:
    """The symmetric mean of the frontal shapes, in texture pixels."""
    shapes = points[abs(rotations[:, 2, 2]) > 0.985] @ [1, 1j]
    shapes -= shapes.mean(axis=1, keepdims=True)
    mean = (shapes / (shapes[:, 45] - shapes[:, 36])[:, None]).mean(axis=0)
    mirrored = mean.copy()
    for first, second in FACE68.mirror_pairs:
        mirrored[[first, second]] = mean[[second, first]]
    mean -= mirrored.conj()
    mean *= TEMPLATE_FACE_WIDTH / (mean[16] - mean[0]).real
    return np.c_[mean.real + (TEXTURE_WIDTH - 1) / 2, mean.imag + TEXTURE_HEIGHT - 2 - mean[8].imag]


def draw_accessory(image: Image, points: Points, rng: np.random.Generator) -> Image:
    """Glasses, sunglasses or a mask, so that two people who wear the same one do not match."""
    canvas, (dx, dy) = image.copy(), points[45] - points[36]
    span, angle = np.hypot(dx, dy), np.degrees(np.arctan2(dy, dx))
    kind = rng.choice(["glasses", "sunglasses", "mask"], p=[0.55, 0.25, 0.2])
    if kind == "mask":
        outline = points[[*range(2, 15), rng.integers(28, 30)]]
        cv2.fillPoly(canvas, [outline.round().astype(np.int32)], float(rng.uniform(10, 240)), cv2.LINE_AA)
        return canvas
    width = span * rng.uniform(0.45, 0.65)
    axes, thickness = (width, width * rng.uniform(0.55, 0.9)), max(round(span * rng.uniform(0.015, 0.06)), 1)
    frame_gray, lens_gray = rng.uniform(0, 70, 2).tolist()
    has_glare, glare_offset = rng.random() < 0.4, rng.normal(0, 0.05 * span, 2)
    for center in points[36:42].mean(axis=0), points[42:48].mean(axis=0):
        if kind == "sunglasses":
            cv2.ellipse(canvas, (center.tolist(), axes, angle), lens_gray, cv2.FILLED, cv2.LINE_AA)
        if has_glare:
            glare = (center + glare_offset).tolist(), (width * rng.uniform(0.3, 0.7), width * 0.35), angle
            cv2.ellipse(canvas, glare, float(rng.uniform(160, 255)), cv2.FILLED, cv2.LINE_AA)
        cv2.ellipse(canvas, (center.tolist(), axes, angle), frame_gray, thickness, cv2.LINE_AA)
    return canvas


def augment_face(image: Image, points: Points, rng: np.random.Generator) -> tuple[Image, Points]:
    """Random accessory, resolution, blur, illumination, noise, compression and landmark error."""
    if rng.random() < ACCESSORY_PROBABILITY:
        image = draw_accessory(image, points, rng)
    size = np.ptp(points, axis=0).mean()
    scale = min(np.exp(rng.uniform(np.log(32), np.log(130))) / size, 1)
    values: np.ndarray = cv2.resize(
        image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
    ) / np.float32(255)
    if rng.random() < 0.5:
        values = cv2.GaussianBlur(values, (0, 0), rng.uniform(0.3, 1.1), sigmaY=rng.uniform(0.3, 1.1))
    log_gain = rng.normal(rng.normal(-0.15, 0.25), rng.uniform(0, 0.35), (5, 5))
    gain = np.exp(cv2.resize(log_gain, values.shape[::-1], interpolation=cv2.INTER_CUBIC))
    values = 255 * gain * values ** np.exp(rng.normal(0, 0.25)) + rng.normal(0, rng.uniform(0, 4), gain.shape)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))]
    encoded = cv2.imencode(".jpg", values.clip(0, 255).astype(np.uint8), quality)[1]

    correlation = np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / (2 * (0.15 * size) ** 2))
    error = normalize_vectors(correlation) @ rng.normal(0, 0.009, points.shape)
    error += rng.normal(0, 0.004, points.shape)
    error[:17] *= 2  # the jaw line is the least repeatable part
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)), (
        points + size * error + 0.5
    ) * scale - 0.5


def extract_views(
    extractor: FeatureExtractor, path: Path, points: Points, rng: np.random.Generator
) -> Floats:
    image = read_image(path)
    views = [(image, points), *(augment_face(image, points, rng) for _ in range(VIEW_COUNT - 1))]
    return np.array([extractor.extract_features(ImageSampler(view), shape) for view, shape in views])


def compute_covariance(deviations: NDArray[np.floating]) -> Doubles:
    deviations = deviations.reshape(-1, deviations.shape[-1])
    return (deviations.T @ deviations / len(deviations)).astype(np.float64)


def learn_projection(features: Floats, attributes: Floats, subjects: list[Floats]) -> Floats:
    """Regularized linear discriminant analysis.

    `features` is (faces, views, n), `attributes` holds each face's expression and pose, and each subject
    is the (photographs, n) features of one person.
    """
    face_means = features.mean(axis=1)
    centered, attributes = face_means - face_means.mean(axis=0), attributes - attributes.mean(axis=0)
    ridge = 1e-3 * len(attributes) * np.eye(attributes.shape[1])
    # One photograph shows no change of expression, so regress its effect across all faces.
    explained: NDArray[np.floating] = attributes @ np.linalg.solve(
        attributes.T @ attributes + ridge, attributes.T @ centered
    )
    total = compute_covariance(centered)
    within = (
        compute_covariance(features - face_means[:, None])
        + CAMERA_ANGLE_WEIGHT
        * compute_covariance(np.vstack([views - views.mean(axis=0) for views in subjects]))
        + EXPRESSION_WEIGHT * compute_covariance(explained)
        + WHITENING_WEIGHT * total
        + RIDGE * np.eye(len(total))
    )
    values, vectors = scipy.linalg.eigh(
        total, within, subset_by_index=(len(total) - EMBEDDING_SIZE, len(total) - 1)
    )
    return (vectors / np.sqrt(values + 1)).T.astype(np.float32)


def quantize_rows(name: str, matrix: Floats) -> dict[str, np.ndarray]:
    scale = abs(matrix).max(axis=1, keepdims=True) / np.float32(127)
    return {name: np.rint(matrix / scale).astype(np.int8, order="C"), f"{name}_scale": scale}


def report_error_rates(name: str, embeddings: Floats, identities: NDArray[np.str_]) -> None:
    first, second = np.triu_indices(len(embeddings), 1)
    scores, is_same = (embeddings @ embeddings.T)[first, second], identities[first] == identities[second]
    quantiles = np.quantile(scores[~is_same], [0.99, 0.999, 0.9999]).round(2)
    print(f"{name}: {np.sum(~is_same)} impostor pairs; quantiles 99%, 99.9%, 99.99%: {quantiles}")
    print(f"  false matches: {np.mean(scores[~is_same] > SAME_PERSON_SIMILARITY):.3%}")
    if is_same.any():
        print(f"  true matches: {np.mean(scores[is_same] > SAME_PERSON_SIMILARITY):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    rng, labels = np.random.default_rng(SEED), np.load(args.directory / "arrays.npz")
    is_fairface = np.strings.startswith(labels["names"], "fairface")
    rows = np.flatnonzero(~is_fairface | (is_fairface.cumsum() <= FAIRFACE_COUNT))
    names, rotations = labels["names"][rows], labels["rotations"][rows]
    points = labels["points"][rows, :, :2].astype(np.float64)

    template = compute_template(points, rotations)
    extractor = FeatureExtractor(template)
    faces = zip(names, points, strict=True)
    features = np.array(
        [extract_views(extractor, args.directory / name, shape, rng) for name, shape in faces]
    )

    identities = np.array(["_".join(name.split("_")[:2]) for name in names])
    is_london, is_congress = (np.strings.startswith(names, prefix) for prefix in ("london", "congress"))
    is_held_out = np.isin(identities, np.unique(identities[is_london | is_congress])[::VALIDATION_STRIDE])
    is_single = ~is_london & ~is_held_out
    yaw, pitch = rotations[:, 2, :2].T
    attributes = np.c_[np.sqrt(labels["blendshapes"][rows]), yaw, pitch, yaw**2, pitch**2, abs(yaw), yaw**4]
    subjects = [
        features[identities == name].mean(axis=1) for name in np.unique(identities[is_london & ~is_held_out])
    ]
    projection = learn_projection(features[is_single], attributes[is_single], subjects)
    mean = features[is_single].mean(axis=(0, 1))
    cohort_rows = rng.choice(np.flatnonzero(is_single), COHORT_SIZE, replace=False)
    cohort = normalize_vectors(
        (features[cohort_rows, rng.integers(2, size=COHORT_SIZE)] - mean) @ projection.T
    )

    arrays = {
        "template": template,
        "mean": mean,
        **quantize_rows("projection", projection),
        **quantize_rows("cohort", cohort),
    }
    embedder = FaceEmbedder(arrays)
    is_frontal = np.strings.find(names, "front") >= 0
    for name, mask in (
        ("London, frontal", is_london & is_frontal),
        ("London", is_london),
        ("Congress", is_congress),
    ):
        embeddings = np.array([embedder.project_features(row) for row in features[mask & is_held_out, 0]])
        report_error_rates(name, embeddings, identities[mask & is_held_out])
    with write_atomically(args.output) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
