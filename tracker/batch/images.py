"""Fitting of many still images, on threads or on worker processes."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import NamedTuple
lazy from concurrent.futures import ThreadPoolExecutor

import numpy as np

from asm.arrays import Image
from asm.datasets.given_boxes import get_image_detector
from asm.detection.base import Detector
from asm.detection.cnn import CnnDetector
from asm.detection.precomputed import ConstantDetector
from asm.errors import InputError
from asm.files import prefix_errors_with_path
from asm.fit import Fit
from asm.formats.images import encode_image, read_image
from asm.formats.numbers import mask_placeholder_points
from asm.formats.pts import read_pts
from asm.model import Model
from asm.search import fit_image, fit_points, fit_shape, initialize_shape_from_box
lazy from asm.parallel import imap_jobs
lazy from tracker.drawing.overlay import Layer, Overlay
lazy from tracker.result import Face, Result

_DRAWING_SETUP_LOCK = Lock()


class ImageFitResult(NamedTuple):
    """The outcome for one image."""

    fits: Sequence[Fit] = ()
    """The fits to write, the largest first."""
    size: tuple[int, int] = (0, 0)
    """The image's width and height."""
    is_rejected: bool = False
    """The best fit's confidence is too low. `fits` holds it only with `keep_rejected`."""
    preview: bytes = b""
    error: str = ""


@dataclass(frozen=True, eq=False)
class ImageFitter:
    """The job for each image."""

    model: Model
    detector: Detector | None
    """With None, the search starts from `start_points`, or from the `.pts` files in `start_directory`."""
    stacked: Model | None = None
    max_faces: int = 1
    min_size: float = 32
    origin: int = 1
    keep_rejected: bool = False
    draw: bool = False
    start_points: Mapping[int, Sequence[float]] | None = None
    start_directory: Path | None = None
    start_indices: Sequence[int] | None = None
    """The points that the files in `start_directory` hold; by default, all."""

    def fit_files(self, paths: Sequence[Path], jobs: int, use_processes: bool) -> Generator[ImageFitResult]:
        """Yield each image's result in order. Decoding and the kernels release the GIL, so threads scale."""
        if min(jobs, len(paths)) == 1:
            yield from map(self.fit_file, paths)
        elif use_processes:
            yield from imap_jobs(self.fit_file, paths, jobs, 2 * jobs)
        else:
            with ThreadPoolExecutor(jobs) as executor:
                yield from executor.map(self.fit_file, paths, buffersize=4 * jobs)

    def fit_file(self, path: Path) -> ImageFitResult:
        """Fit one image. An input error is returned, so that the other images are still fitted."""
        try:
            image = read_image(path)
            with prefix_errors_with_path(path):
                fits = self._search_image(image, path)
            is_rejected = bool(fits) and not fits[0].accepted
            fits = fits if self.keep_rejected or not is_rejected else []
            preview = self._render_preview(path, fits) if self.draw and fits else b""
        except InputError as error:
            return ImageFitResult(error=str(error))
        return ImageFitResult(fits, (image.shape[1], image.shape[0]), is_rejected, preview)

    def _search_image(self, image: Image, path: Path) -> list[Fit]:
        """Return the accepted fits, the largest first, or else the fit from the best box."""
        model, stacked = self.model, self.stacked
        if self.start_points:
            return [fit_points(model, image, self.start_points, stacked)]
        if self.start_directory:
            indices = self.start_indices or range(model.scheme.point_count)
            points = read_pts(self.start_directory / f"{path.stem}.pts", 0, len(indices))
            points = mask_placeholder_points(points) - self.origin
            if self.start_indices or np.isnan(points).any():
                pairs = zip(indices, points, strict=True)
                labelled = {index: point for index, point in pairs if not np.isnan(point).any()}
                return [fit_points(model, image, labelled, stacked)]
            return [fit_shape(model, image, points, stacked)]
        assert self.detector
        detector = get_image_detector(self.detector, path)
        # A CnnDetector scans by size and stops early. Any other detector runs once.
        if not isinstance(detector, CnnDetector):
            detector = ConstantDetector(tuple(detector.detect(image, self.min_size)), detector.name)
        fits = fit_image(model, image, detector, self.min_size, stacked, self.max_faces)
        if fits or (isinstance(detector, CnnDetector) and not self.keep_rejected):
            return fits
        return [
            fit_shape(model, image, initialize_shape_from_box(model, box, detector.name), stacked)
            for box in detector.detect(image, self.min_size)[:1]
        ]

    def _render_preview(self, path: Path, fits: list[Fit]) -> bytes:
        image = read_image(path, colour=True)
        faces = [
            Face(index, fit.confidence, fit.points, fit.point_confidence) for index, fit in enumerate(fits)
        ]
        with _DRAWING_SETUP_LOCK:  # the first Overlay loads its kernels, which is not thread-safe
            overlay = Overlay(self.model.scheme, Layer.POINTS | Layer.PARTS)
        return encode_image(overlay.draw(image, Result(1, 0.0, image.shape[1], len(image), faces)), ".jpg")
