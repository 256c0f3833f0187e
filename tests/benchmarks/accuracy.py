"""Accuracy of the default model and the tracker on the test data.

python -m tests.benchmarks.accuracy [SECTION...]
"""

import csv
import json
import runpy
import sys
from collections import defaultdict
from functools import cache

import cv2
import numpy as np

import asm
import tracker
from asm.geometry import compute_bounding_box
from asm.training.augmentation import Augmenter
from asm.training.config import AugmentationConfig
from asm.training.sample_source import TrainingSample
from tests.benchmarks import DATA
from tracker.bundled import default_model

CLIPS = DATA / "video/clips"
FAILURES = DATA / "failures"
MOTION = DATA / "video/motion/motion.mp4"
MULTI_FACE_CLIPS = ("openface_multi_face", "facenet_multi")
TEST_SETS = ("test-common", "test-challenging")


@cache
def load_scorer(name):
    return runpy.run_path(str(DATA.parent / f"{name}.py"))


@cache
def load_faces(directory):
    return asm.load_dataset(DATA / directory)


def track_clip(path, **options):
    with tracker.track(path, **options) as results:
        return list(results)


def score_clip(path, shapes):
    """score.py's figures for each frame's list of shapes."""
    reference, faces = np.load(path.with_suffix(".npz")), defaultdict(list, enumerate(shapes))
    if "points" in reference:
        faces = {frame: frame_shapes for frame, frame_shapes in faces.items() if frame_shapes}
        return load_scorer("score")["score_points"](
            reference["points"].astype(float), reference["phase"], faces
        )
    return load_scorer("score")["score_boxes"](reference["boxes"], int(reference["frames"]), faces)


def list_shapes(results):
    return [[face.points for face in result.faces] for result in results]


def count_id_changes(path, results):
    """How often the id on a person changes, following the reference's boxes from frame to frame."""
    boxes, people, change_count = np.load(path.with_suffix(".npz"))["boxes"], [], 0
    for row in boxes[boxes[:, 5] >= load_scorer("score")["SURE_SCORE"]]:
        frame, box = int(row[0]), asm.Box(*row[1:5])
        recent = [person for person in people if 0 < frame - person["frame"] <= 10]
        person = max(recent, key=lambda person: box.iou(person["box"]), default=None)
        if not person or box.iou(person["box"]) < 0.3:
            people.append(person := {"id": None})
        person.update(frame=frame, box=box)
        face = max(
            results[frame].faces, key=lambda face: box.iou(compute_bounding_box(face.points)), default=None
        )
        if face and box.iou(compute_bounding_box(face.points)) > 0.4:
            change_count += person["id"] not in (None, face.id)
            person["id"] = face.id
    return change_count


def is_found(image, expected):
    """score_stills.py's criterion: a fit whose centroid is within 0.3 face sizes of the labels'."""
    distances = [
        np.linalg.norm((fit.points - expected).mean(axis=0)) for fit in asm.fit_image(default_model(), image)
    ]
    return min(distances, default=np.inf) < 0.3 * np.ptp(expected, axis=0).max()


def measure_stills():
    return load_scorer("score_stills")["score_points"]([DATA / "300w" / name for name in TEST_SETS], None)


def measure_groups():
    """Mean error for each group of fairface/test, with the half-width of its 95% confidence interval."""
    with (DATA / "fairface/attributes.csv").open(newline="") as file:
        group_by_name = {str(DATA / "fairface" / row["file"]): row["group"] for row in csv.DictReader(file)}
    faces = load_faces("fairface/test")
    groups, errors = (
        np.array([group_by_name[face.name] for face in faces]),
        asm.evaluate(default_model(), faces).errors,
    )
    return {
        str(group): {
            "error": round(values.mean(), 2),
            "interval": round(1.96 * values.std(ddof=1) / len(values) ** 0.5, 2),
        }
        for group in np.unique(groups)
        for values in [errors[groups == group]]
    }


def measure_detection(stride=1):
    """Percentage of 300-W's common test faces that `fit_image` finds, under each drawn condition."""
    rng = np.random.default_rng(0)

    def draw_mask(tone, image, points):
        return cv2.fillPoly(
            image.copy(), [np.vstack([points[1:16], points[29]]).astype(np.int32)], tone
        ), points

    def rotate(image, points):
        matrix = cv2.getRotationMatrix2D(points.mean(axis=0).tolist(), rng.uniform(0, 360), 1)
        return cv2.warpAffine(image, matrix, image.shape[::-1]), points @ matrix[:, :2].T + matrix[:, 2]

    conditions = {
        "unchanged": lambda image, points: (image, points),
        "black mask": lambda *face: draw_mask(20, *face),
        "blue mask": lambda *face: draw_mask(185, *face),
        "any roll": rotate,
        "half out of frame": lambda image, points: (image[:, : int(points[30, 0])].copy(), points),
        "15% brightness": lambda image, points: (
            np.clip(rng.normal(0.15 * image, 3), 0, 255).astype(np.uint8),
            points,
        ),
    }
    faces = load_faces("300w/test-common").samples[::stride]
    return {
        name: round(100 * np.mean([is_found(*apply(face.image, face.points)) for face in faces]), 1)
        for name, apply in conditions.items()
    }


def measure_confidence():
    """Error by confidence on the 300-W test faces, each unchanged and once degraded and occluded."""
    model, rows = default_model(), []
    config = AugmentationConfig(occlusion=1.0, composite=0.0, morph=0.0)
    backgrounds = asm.load_backgrounds(DATA / "backgrounds")[:100]
    augmenter = Augmenter(model.scheme, 140, config, np.random.default_rng(0), backgrounds)
    for face in (face for name in TEST_SETS for face in load_faces(f"300w/{name}")):
        plain = TrainingSample.from_labels(face.image, face.points)
        for sample in (plain, augmenter.augment_sample(plain)):
            fit = asm.fit_box(model, sample.image, compute_bounding_box(sample.points))
            rows.append(
                (
                    fit.confidence,
                    load_scorer("score_stills")["compute_error"](fit.points[None], sample.points[None]),
                )
            )
    confidences, errors = np.transpose(rows)
    return {
        f"{low} to {high}": {"count": len(values), "error": round(values.mean(), 2)}
        for low, high in ((0, 0.5), (0.5, 0.8), (0.8, 0.9), (0.9, 0.95), (0.95, 1))
        for values in [errors[(confidences > low) & (confidences <= high)]]
    }


def measure_motion():
    return {
        name: score_clip(MOTION, list_shapes(track_clip(MOTION, smooth=smooth)))
        for name, smooth in (("online", True), ("unsmoothed", False))
    }


def measure_clips():
    table = {}
    for path in sorted(path for path in CLIPS.iterdir() if path.suffix not in (".npz", ".csv")):
        results = track_clip(path)
        id_count = len({face.id for result in results for face in result.faces})
        table[path.stem] = score_clip(path, list_shapes(results)) | {"ids": id_count}
        if path.stem in MULTI_FACE_CLIPS:
            results = track_clip(path, max_faces=50)
            scores = score_clip(path, list_shapes(results))
            table[f"{path.stem}, all faces"] = scores | {"id_changes": count_id_changes(path, results)}
    held = [row["held"] for name, row in table.items() if row["held"] is not None and "all faces" not in name]
    return table | {"mean": {"held": round(float(np.mean(held)), 2)}}


def measure_dim_clips():
    paths = FAILURES / "dim_black.mp4", FAILURES / "dim_white.mp4"
    return {path.stem: score_clip(path, list_shapes(track_clip(path))) for path in paths}


def measure_lids():
    """The lid points' height over width on liveportrait_d14, by each eye's model-labelled state."""
    results, ratios = track_clip(CLIPS / "liveportrait_d14.mp4"), defaultdict(list)
    with (CLIPS / "liveportrait_d14.eyes.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            for side, first in (("right", 36), ("left", 42)):
                eye = results[int(row["frame"]) - 1].faces[0].points[first : first + 6] @ (1, 1j)
                ratios[row[side]].append(
                    (abs(eye[1] - eye[5]) + abs(eye[2] - eye[4])) / 2 / abs(eye[0] - eye[3])
                )
    return {state: round(float(np.mean(values)), 3) for state, values in ratios.items() if state != "unsure"}


if __name__ == "__main__":
    SECTIONS = {
        name.removeprefix("measure_"): value
        for name, value in globals().items()
        if name.startswith("measure_")
    }
    for section in sys.argv[1:] or SECTIONS:
        print(f"\n{section}")
        for label, figures in SECTIONS[section]().items():
            print(f"  {label:44} {json.dumps(figures)}", flush=True)
