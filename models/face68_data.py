"""The openly licensed images that the default model learns from, and the mix in which it sees them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

import asm
from asm.arrays import Doubles, Floats, Image, Points
from asm.face68 import FACE68
from asm.training.array_store import ArrayStore
from asm.training.sample_source import MixedSource, SampleSource, StoredSource, TrainingData, TrainingSample
from tracker.models.face68_mesh import LOWER_LIDS, UPPER_LIDS, FaceMesh
from tracker.models.face68_rendering import FaceRenderer, RenderedSource

VALIDATION_FRACTION = 0.02
EYE_POINTS = [*range(36, 48), 68, 69]

_FAIRFACE_SCALE = 5 / 7  # brings its faces to about the size of the training images
_OUTSIDE_WEIGHT = 0.3  # of a label beyond its image's border, which is the labelling model's guess


@dataclass(frozen=True)
class OpenDirectories:
    expanded: Path
    """Images with their labels in arrays.npz."""
    open: Path
    """portraits/, backgrounds/, hands/, labels.npz and ict_face_model.npz."""
    fairface: Path
    """FairFace's training crops."""


class SurroundedSource:
    """FairFace's crops end at the chin and the forehead. A portrait supplies hair, neck and shoulders."""

    def __init__(self, source: SampleSource, portraits: SampleSource) -> None:
        self._source, self._portraits = source, portraits

    def draw_sample(self, rng: np.random.Generator) -> TrainingSample:
        sample = self._source.draw_sample(rng)
        is_tight = np.ptp(sample.points, axis=0).max() > 0.65 * len(sample.image)
        return (
            replace(sample, surround=self._portraits.draw_sample(rng))
            if is_tight and rng.random() < 0.8
            else sample
        )


class OpenFaces:
    def __init__(self, directories: OpenDirectories) -> None:
        self._directories = directories
        arrays = dict(np.load(directories.expanded / "arrays.npz"))
        self._names = arrays["names"]
        scales = np.array([get_storage_scale(name) for name in self._names], np.float32)[:, None, None]
        self._vertices, self._rotations = (arrays["mesh"] + 0.5) * scales - 0.5, arrays["rotations"]
        self._points = np.concatenate(
            [(arrays["points"] + 0.5) * scales - 0.5, self._vertices[:, [468, 473]]], 1
        )[..., :2]
        self._spread = arrays["spread"].astype(float)
        self._images = load_images([directories.expanded / name for name in self._names])
        jaw_candidates = np.load(directories.open / "labels.npz")["jaw_candidates"]
        self._mesh = FaceMesh(
            arrays["mean_mesh"].astype(float),
            arrays["triangles"].astype(np.int64),
            arrays["point_table"].astype(float),
            jaw_candidates.astype(float),
        )
        self._is_portrait = ~np.char.startswith(self._names, "fairface")
        # A London subject has several views, so only FairFace's images are held out.
        self._is_held_out = (
            np.random.default_rng(0).random(len(self._names)) < VALIDATION_FRACTION
        ) & ~self._is_portrait

    def get_validation_set(self) -> asm.Dataset:
        rows = np.flatnonzero(self._is_held_out)
        samples = (
            asm.Sample(self._names[row], self._images[row], self._points[row, :68].astype(float))
            for row in rows
        )
        return asm.Dataset(tuple(samples), FACE68)

    def list_unlabelled_paths(self) -> list[Path]:
        """Faces that the labelling model was unsure of: mostly profiles, and occluded or blurred ones."""
        labelled = {name.removeprefix("fairface_") for name in self._names}
        directories = self._directories.fairface, self._directories.open / "portraits"
        return [
            path
            for directory in directories
            for path in sorted(directory.glob("*.jpg"))
            if path.name not in labelled
        ]

    def build_training_data(self, pseudo_labelled: SampleSource | None = None) -> TrainingData:
        visible = np.ones(self._points.shape[:2], np.float32)
        visible[np.ix_(list(map(has_dark_glasses, self._images, self._points, strict=True)), EYE_POINTS)] = 0
        frequencies = (
            ~self._is_held_out * np.where(self._is_portrait, 2.5, 1.0) * np.minimum(0.007 / self._spread, 1)
        )
        weights = compute_label_weights(self._images, self._points)
        lid_gaps = np.linalg.norm(
            self._vertices[:, UPPER_LIDS[:, 3]] - self._vertices[:, LOWER_LIDS[:, 3]], axis=2
        )
        is_shut = lid_gaps < 0.016 * np.ptp(self._points[..., 1], axis=1)[:, None]
        weights[:, 68:] = ~is_shut
        stored = self._images, self._points, visible, weights, FACE68
        photographs = StoredSource(*stored, frequencies * np.where(is_shut.any(axis=1), 2, 1))
        portraits = StoredSource(
            *stored, frequencies * self._is_portrait * (abs(self._rotations[:, 0, 2]) < 0.3)
        )

        model = np.load(self._directories.open / "ict_face_model.npz")
        deltas = dict(zip(model["expression_names"].tolist(), model["expressions"][:, :68], strict=True))
        renderer = FaceRenderer(self._mesh, self._images, self._vertices, self._rotations, visible, deltas)
        # Half-turned faces and whole heads have real texture for the side of the head.
        turned = frequencies * (0.02 + renderer.yaws**2) * np.where(self._is_portrait, 2, 1)
        sources: list[tuple[float, SampleSource]] = [
            (0.6, SurroundedSource(photographs, portraits)),
            (0.17, SurroundedSource(RenderedSource(renderer, frequencies, turns_head=False), portraits)),
            (0.16 if pseudo_labelled else 0.23, RenderedSource(renderer, turned, turns_head=True)),
        ]
        if pseudo_labelled:
            sources.append((0.13, pseudo_labelled))
        hands = [cut_out_hand(path) for path in sorted((self._directories.open / "hands").glob("*.jpg"))]
        backgrounds = asm.load_backgrounds(self._directories.open / "backgrounds")
        backgrounds += [np.ascontiguousarray(hand[..., 0]) for hand in hands[::3]]
        return TrainingData(
            FACE68, MixedSource(*sources), len(self._names), ArrayStore(backgrounds), ArrayStore(hands)
        )


def get_storage_scale(name: str) -> float:
    return 1.0 if name.startswith(("london", "congress", "generated")) else _FAIRFACE_SCALE


def load_images(paths: Sequence[Path]) -> ArrayStore:
    def load_image(path: Path) -> np.ndarray:
        scale = get_storage_scale(path.name)
        return cv2.resize(asm.read_image(path), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)

    with ThreadPoolExecutor() as executor:
        return ArrayStore(executor.map(load_image, paths))


def compute_label_weights(images: Sequence[Image], points: Doubles) -> Floats:
    sizes = np.array([image.shape[::-1] for image in images])[:, None]
    return np.where(((points >= 0) & (points < sizes)).all(axis=2), 1, _OUTSIDE_WEIGHT).astype(np.float32)


def has_dark_glasses(image: Image, points: Points) -> bool:
    """Whether the skin under each eye is far darker than the cheek below it."""
    down = (points[33] - points[27]).astype(float)
    lower_lids = points[[41, 40, 47, 46]]
    positions = lower_lids + np.array([0.16, 0.24, 0.7, 0.8])[:, None, None] * down
    x, y = np.clip(np.rint(positions), 0, len(image) - 1).astype(int).transpose(2, 0, 1)
    under_eyes, cheeks = image[y, x].reshape(2, 2, 2, 2).mean(axis=(1, 3))
    return bool((under_eyes < 0.42 * cheeks).all())


def cut_out_hand(path: Path) -> Image:
    """Gray and alpha. The hands lie on white paper, so redness separates them."""
    image = np.asarray(cv2.imread(str(path)))
    gray, redness, _ = cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb))
    _, alpha = cv2.threshold(cv2.blur(redness, (3, 3)), 0, 255, cv2.THRESH_OTSU)
    return np.dstack([gray, cv2.blur(cv2.erode(alpha, np.ones((2, 2), np.uint8)), (2, 2))])
