"""Datasets from disk, validated in full before anything is trained on them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np

from asm.arrays import Image, Points
from asm.datasets.dataset import Dataset, Sample
from asm.errors import InputError
from asm.files import PathLike, prefix_errors_with_path
from asm.formats.annotation import Annotation
from asm.formats.coco import read_coco
from asm.formats.images import IMAGE_SUFFIXES, list_files, read_image
from asm.formats.imglab import read_imglab
from asm.formats.numbers import mask_placeholder_points
from asm.formats.pts import read_pts
from asm.formats.scheme_file import get_default_scheme, read_scheme
from asm.formats.tps import read_tps
from asm.geometry import Box, align_procrustes, compute_bounding_box
from asm.imputation import impute_missing_points
from asm.progress import Progress, ignore_progress
from asm.scheme import Scheme
from asm.validation import require

MAX_MIRROR_RESIDUAL = 0.06
"""In object sizes. Mean faces, even in profile, measure about 0.01, and misnumbered ones over 0.1."""

_READERS = {".xml": read_imglab, ".tps": read_tps, ".json": read_coco}
_EXPECTED_SOURCE = "a directory of images with .pts files, or an imglab .xml, a .tps or a COCO .json file"


class DatasetError(InputError):
    """Every problem of a dataset. The message gives the first."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__(problems[0] + (f" (and {len(problems) - 1} more)" if problems[1:] else ""))
        self.problems = problems


def load_dataset(
    *paths: PathLike,
    scheme: Scheme | PathLike | None = None,
    origin: int = 1,
    progress: Progress = ignore_progress,
) -> Dataset:
    """Read directories of images with `.pts` files, and imglab `.xml`, `.tps` and COCO `.json` files.

    `scheme` is a Scheme, or a `.toml` or `.parts` file. `origin` is the top-left pixel's coordinate in
    `.pts` files. Missing points are NaN. An invalid dataset raises InputError, whose `problems` give the
    file and line of each.
    """
    require(paths, f"paths must hold {_EXPECTED_SOURCE}, got none")
    problems: list[str] = []
    skipped: list[str] = []
    annotations = []
    for path in map(Path, paths):
        for annotation in _read_annotations(path, origin, problems, skipped):
            if (~np.isnan(annotation.points[:, 0])).sum() >= 2:
                annotations.append(annotation)
            else:
                skipped.append(annotation.location)
    require(annotations or problems, f"{paths[0]}: expected a shape with 2 or more labelled points, got none")
    samples = []
    if annotations:
        point_counts = Counter(len(annotation.points) for annotation in annotations)
        point_count = scheme.point_count if isinstance(scheme, Scheme) else point_counts.most_common(1)[0][0]
        names = next((annotation.names for annotation in annotations if annotation.names), ())
        load_image = lru_cache(1)(read_image)  # an image's annotations are usually consecutive
        for done_count, annotation in enumerate(annotations, 1):
            with _collect_errors(problems), prefix_errors_with_path(annotation.location):
                _validate_point_names(annotation, point_count, names)
                image = load_image(annotation.image)
                samples.append(_create_sample(annotation.image, image, annotation.convert_points()))
            progress("Reading", done_count, len(annotations))
    if problems:
        raise DatasetError(problems)
    if not isinstance(scheme, Scheme):
        scheme = _select_scheme(np.stack([sample.points for sample in samples]), scheme)
    return Dataset(tuple(samples), scheme, tuple(skipped))


def load_backgrounds(directory: PathLike) -> list[Image]:
    """Read a directory of images that do not show the object, as grayscale."""
    paths = list_files(directory)
    require(paths, f"{directory}: the directory holds no images")
    return [read_image(path) for path in paths]


def list_dataset_files(dataset: Dataset, *paths: PathLike) -> list[PathLike]:
    """Return the inputs that no output may replace: the images, `paths`, and those directories' files."""
    files: list[PathLike] = [sample.name for sample in dataset]
    for path in paths:
        files += list_files(path, (*IMAGE_SUFFIXES, ".pts", *_READERS)) if Path(path).is_dir() else [path]
    return files


@contextmanager
def _collect_errors(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems.append(str(error))


def _read_annotations(
    path: Path, origin: int, problems: list[str], skipped: list[str]
) -> Iterator[Annotation]:
    if path.suffix.lower() in _READERS and not path.is_dir():
        yield from _READERS[path.suffix.lower()](path)
        return
    require(not path.is_file(), f"{path}: expected {_EXPECTED_SOURCE}")
    images, images_by_name = list_files(path), defaultdict(list)
    for image in images:
        for name in (image.stem, image.name):  # face.pts, or face.jpg.pts
            images_by_name[name.casefold()].append(image)
    if not (files := list_files(path, (".pts",))):
        others = list_files(path, tuple(_READERS))
        hint = f"to read {others[0]}, name that file" if others else "subdirectories are not searched"
        raise InputError(f"{path}: the directory holds no .pts files ({hint})")
    labelled_images = set()
    for file in files:
        with _collect_errors(problems):
            matches = images_by_name[file.stem.casefold()]
            matches = [image for image in matches if image.stem == file.stem] or matches
            require(matches, f"{file}: no image in its directory has the same name")
            require(
                len(matches) == 1, f"{file}: it could label {' or '.join(match.name for match in matches)}"
            )
            labelled_images.add(matches[0])
            points = mask_placeholder_points(read_pts(file, origin=0)) - origin
            yield Annotation(matches[0], points, location=str(file))
    skipped += [str(image) for image in images if image not in labelled_images]


def _validate_point_names(annotation: Annotation, point_count: int, names: tuple[str, ...]) -> None:
    actual_count = len(annotation.points)
    require(actual_count == point_count, f"expected {point_count} points, got {actual_count}")
    if annotation.names:
        unknown = sorted(set(annotation.names) - set(names))
        require(not unknown, f"the first imglab file has no parts named {unknown!r:.60}")


def _create_sample(path: Path, image: Image, points: Points) -> Sample:
    box, (height, width) = compute_bounding_box(points), image.shape
    require(box.size >= 2, f"coordinates must be in pixels, got a shape of size {box.size:.3g}")
    shape_box = box._replace(width=box.width + 1, height=box.height + 1)
    overlap = Box(-1, -1, width + 1, height + 1).intersection_over_minimum(shape_box)
    require(overlap > 0.25, f"the points lie outside the {width}x{height} image {path.name}")
    return Sample(str(path), image, points)


def _select_scheme(shapes: np.ndarray, file: PathLike | None) -> Scheme:
    point_count = shapes.shape[1]
    scheme = get_default_scheme(point_count)
    if not _has_valid_mirror_pairs(scheme, shapes):  # 68 points, but not iBUG's
        scheme = Scheme(point_count)
    if file is not None:
        scheme = read_scheme(file, point_count, scheme)
        require(
            _has_valid_mirror_pairs(scheme, shapes),
            f"{file}: mirror_pairs is not a symmetry of the labels' mean shape; indices count from 0",
        )
    return scheme


def _has_valid_mirror_pairs(scheme: Scheme, shapes: np.ndarray) -> bool:
    """Whether the lines that join the mirror pairs are parallel, as in any view of a symmetric object."""
    is_ever_labelled = ~np.isnan(shapes[..., 0]).all(axis=0)
    pairs = [pair for pair in scheme.mirror_pairs if is_ever_labelled[list(pair)].all()]
    if not pairs:
        return not scheme.mirror_pairs
    mean = np.zeros(shapes.shape[1:])
    shapes = impute_missing_points(shapes.compress(is_ever_labelled, axis=1))
    mean[is_ever_labelled] = align_procrustes(shapes[:: len(shapes) // 200 + 1])[0]
    first, second = np.transpose(pairs)
    lines = mean[first] - mean[second]
    normal = np.linalg.svd(lines)[2][1]
    return bool(np.abs(lines @ normal).mean() <= MAX_MIRROR_RESIDUAL)
