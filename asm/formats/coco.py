"""COCO keypoints: JSON with `images`, and `annotations` that hold x, y, visibility triples."""

import json
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from asm.arrays import Points
from asm.errors import InputError
from asm.files import PathLike, prefix_errors_with_path, read_bytes
from asm.formats.annotation import MAX_ANNOTATION_BYTES, Annotation, find_image, format_image_path
from asm.formats.images import read_image_layout
from asm.formats.numbers import MAX_COORDINATE
from asm.geometry import compute_bounding_box
from asm.limits import MAX_POINTS
from asm.scheme import Scheme
from asm.validation import require

_VISIBLE = 2


def read_coco(path: PathLike) -> list[Annotation]:
    """Return each annotation. Visibility 0 is a missing point; an occluded point (1) keeps its label."""
    with prefix_errors_with_path(path):
        content = read_bytes(path, MAX_ANNOTATION_BYTES)
        try:
            document = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise InputError(f"not valid JSON: {error}") from None
        images = _read_images(document, _list_image_directories(Path(path)))
        annotations, category_ids = [], set()
        for index, item in enumerate(_get_field(document, "annotations", list, "the file")):
            location = f"annotations[{index}]"
            image_id = _get_field(item, "image_id", int | float | str, location)
            require(image_id in images, f"{location}: images has no id {image_id!r:.40}")
            is_crowd = item.get("iscrowd") in (1, "1")
            points = _parse_keypoints([] if is_crowd else item.get("keypoints") or [], location)
            if not np.isnan(points).all():
                category_ids.add(repr(item.get("category_id")))
            image, size = images[image_id]
            annotations.append(Annotation(image, points, location=f"{path}: {location}", image_size=size))
        require(category_ids, "expected annotations with labelled keypoints, got none")
        require(
            len(category_ids) == 1,
            f"expected keypoints of 1 category_id, got {', '.join(sorted(category_ids)):.80}",
        )
    return annotations


def _list_image_directories(path: Path) -> list[Path]:
    """Beside the file, or as in COCO and CVAT: `annotations/person_keypoints_SUBSET.json`."""
    directory, root, subset = path.parent, path.parent / "..", path.stem.rpartition("_")[2]
    candidates = [directory / "images", root / "images" / subset, root / subset, root / "images", root]
    return [directory, *filter(Path.is_dir, candidates)]


def _read_images(document: Any, directories: list[Path]) -> dict[Any, tuple[Path, tuple[int, int] | None]]:
    images = {}
    for index, item in enumerate(_get_field(document, "images", list, "the file")):
        location = f"images[{index}]"
        image_id = _get_field(item, "id", int | float | str, location)
        require(image_id not in images, f"{location}: duplicate id {image_id!r:.40}")
        size = item.get("width"), item.get("height")
        has_size = all(isinstance(side, int | float) and side > 0 for side in size)
        image = find_image(_get_field(item, "file_name", str, location), directories)
        images[image_id] = image, size if has_size else None
    return images


def _get_field(item: Any, key: str, expected_type: Any, location: str) -> Any:
    value = item.get(key) if isinstance(item, dict) else None
    if not isinstance(value, expected_type):
        expected = expected_type.__name__ if isinstance(expected_type, type) else expected_type
        raise InputError(f"{location} must have COCO's key {key!r}, of type {expected}, got {value!r:.40}")
    return value


def _parse_keypoints(values: Any, location: str) -> Points:
    triples = None
    if isinstance(values, list):
        require(len(values) <= 3 * MAX_POINTS, f"{location}: more than the limit of {MAX_POINTS:,} points")
        with suppress(TypeError, ValueError, OverflowError):
            triples = np.array(values, float).reshape(-1, 3)  # null becomes NaN
    if triples is None or (np.abs(triples) > MAX_COORDINATE).any():
        raise InputError(f"{location}: keypoints must be x, y, visibility triples, got {values!r:.60}")
    is_labelled = (triples[:, 2] > 0) & ~np.isnan(triples).any(axis=1)
    return np.where(is_labelled[:, None], triples[:, :2], np.nan)


def format_coco(annotations: Iterable[Annotation], directory: Path, scheme: Scheme) -> bytes:
    """Return the content of a COCO keypoints file in `directory`. The scheme's parts are its skeleton."""
    images: dict[Path, dict[str, Any]] = {}
    items = []
    for annotation_id, annotation in enumerate(annotations, 1):
        if annotation.image not in images:
            width, height, _ = read_image_layout(annotation.image)
            name = format_image_path(annotation.image, directory)
            images[annotation.image] = {
                "id": len(images) + 1,
                "file_name": name,
                "width": width,
                "height": height,
            }
        points = annotation.convert_points()
        is_labelled = ~np.isnan(points).any(axis=1)
        box = (
            [round(value, 3) for value in compute_bounding_box(points)[:4]] if is_labelled.any() else [0] * 4
        )
        triples = (
            (x, y, _VISIBLE) if is_present else (0, 0, 0)
            for (x, y), is_present in zip(points.round(3).tolist(), is_labelled, strict=True)
        )
        items.append(
            {
                "id": annotation_id,
                "image_id": images[annotation.image]["id"],
                "category_id": 1,
                "keypoints": [value for triple in triples for value in triple],
                "num_keypoints": int(is_labelled.sum()),
                "bbox": box,
                "area": round(box[2] * box[3], 3),
                "iscrowd": 0,
            }
            | ({} if annotation.score is None else {"score": round(annotation.score, 4)})
        )
    edges = (edge for part in scheme.parts for edge in pairwise(part.indices + part.indices[: part.closed]))
    category = {
        "id": 1,
        "name": scheme.name or "object",
        "keypoints": list(map(str, range(scheme.point_count))),
        "skeleton": [[first + 1, second + 1] for first, second in edges],
    }
    document = {"info": {}, "images": list(images.values()), "annotations": items, "categories": [category]}
    return f"{json.dumps(document)}\n".encode()
