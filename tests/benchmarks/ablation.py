"""What each tracking heuristic contributes, measured by turning it off.

python -m tests.benchmarks.ablation [VARIANT...]

`held` is in percent. Ghosts are frames, and id errors are ids too many or too few. CPU is stage 1 and the
filter, relative to the defaults. The variants take turns on each frame, so they share the machine's load.
"""

import math
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from tests.benchmarks import DATA
from tests.benchmarks.tracking_clips import (
    generate_identity_clips,
    list_real_clip_paths,
    read_clip,
    score_shapes,
    write_validation_clip,
)
from tracker import Tracker
from tracker.filters.adaptive import AdaptiveLandmarkFilter

VARIANTS = {
    "defaults": {},
    "prediction": {"velocity_damping": 0},
    "static_shortcut": {"static_threshold": 0},
    "fine_search": {"fine_search_threshold": 0},
    "repeat_search": {"repeat_search_threshold": math.inf},
    "refinement": {"max_refinement_steps": 0},
    "activation_threshold": {"track_activation_threshold": 0.5, "reactivation_threshold": 0.5},
    "rotation_retries": {"high_detection_score": 1.01},
    "rejection_list": {"rejection_ttl": 0},
    "redetection": {"redetection_threshold": 0},
    "change_mask": {"skip_unchanged_blocks": False},
    "unlit_frames": {"max_lit_ratio": math.inf},
    "similarity_drop": {"max_similarity_drop": -math.inf},
    "occlusion_margin": {"occlusion_confidence_drop": math.inf},
    "crowding": {"occlusion_radius": 0},
    "embeddings": {"use_embeddings": False},
    "slot_reservation": {"slot_reservation_timeout": 0},
    "smoothing": {"smooth": False},
    "error_bound": {"max_smoothing_error": math.inf},
    "point_uncertainty": {"uncertainty_gain": 0},
    "motion_blur": {"motion_blur_gain": 0},
    "blink_crosstalk": {"blink_crosstalk_gain": 0},
}
FAILURE_ID_COUNTS = {
    "poster": 1,
    "pulsed_infrared": 1,
    "roll_90": 1,
    "roll_180": 1,
    "alternating_speakers": 4,
}
MULTI_FACE_ID_COUNTS = {"openface_multi_face": 3, "facenet_multi": None}


class VariantRun:
    """Stages 1 and 2 on one clip."""

    def __init__(self, options, clip):
        self.tracker, self.clip = Tracker(max_faces=clip.max_faces, **options), clip
        self.filters, self.shapes, self.cpu_seconds = {}, [], 0.0

    def process_frame(self, frame):
        start, timestamp = time.thread_time(), len(self.shapes) / self.clip.rate
        self.shapes.append(
            [self.filter_face(face, timestamp) for face in self.tracker.observe(frame, timestamp).faces]
        )
        self.cpu_seconds += time.thread_time() - start

    def filter_face(self, face, timestamp):
        model, config, fit = self.tracker.model, self.tracker.config, face.fit
        if face.face_id not in self.filters:
            self.filters[face.face_id] = AdaptiveLandmarkFilter(
                model.scheme, len(fit.auxiliary_points), config
            )
        if not config.smooth:
            return fit.points
        return self.filters[face.face_id].filter_fit(fit, face.size, timestamp)[0]


def generate_clips(validation_path):
    """Yield each clip with the name of its group."""
    yield "animated", read_clip(validation_path)
    for path in list_real_clip_paths():
        if path.stem in MULTI_FACE_ID_COUNTS:
            yield "crowd", read_clip(path, max_faces=20, id_count=MULTI_FACE_ID_COUNTS[path.stem])
        else:
            has_faces = not path.stem.startswith(("noface", "pliers"))
            yield "real", read_clip(path, id_count=None if "mexca" in path.stem else int(has_faces))
    for name in ("dim_black", "dim_white", "glare", "sunglasses"):
        yield "degraded", read_clip(DATA / f"failures/{name}.mp4")
    for name, id_count in FAILURE_ID_COUNTS.items():
        yield "failures", read_clip(DATA / f"failures/{name}.mp4", id_count=id_count)
    for clip in generate_identity_clips(pair_count=8):
        yield "identity", clip


def measure_variants(variants, clips):
    """Return, for each variant, each measure's values on the clips."""
    measures = {name: defaultdict(list) for name in variants}
    for group, clip in clips:
        runs = {name: VariantRun(options, clip) for name, options in variants.items()}
        for index, frame in enumerate(clip.frames):
            ordered_runs = list(runs.values())
            for offset in range(len(runs)):  # the first run of a frame finds it outside the CPU's cache
                ordered_runs[(index + offset) % len(runs)].process_frame(frame)
        for name, run in runs.items():
            values = measures[name]
            values["CPU"].append(run.cpu_seconds)
            if clip.id_count is not None:
                values["id errors"].append(abs(len(run.filters) - clip.id_count))
            if clip.reference:
                scores = score_shapes(clip, run.shapes)
                values["ghosts"].append(round(scores["ghosts"] * len(run.shapes) / 100))
                if (held := scores["held_all" if group == "crowd" else "held"]) is not None:
                    values[f"held, {group}"].append(held)
                for key in ("error", "jitter_still", "jitter_moving") if group == "animated" else ():
                    values[key].append(scores[key])
    return measures


def print_table(measures):
    columns = sorted(measures["defaults"], reverse=True)
    print("| Without | " + " | ".join(columns) + " |\n" + "|---" * (len(columns) + 1) + "|")
    for name, values in measures.items():
        cells = {key: f"{np.mean(values[key]):.{3 if 'jitter' in key else 2}f}" for key in columns}
        cells |= {key: str(sum(values[key])) for key in ("ghosts", "id errors")}
        cells["CPU"] = f"{sum(values['CPU']) / sum(measures['defaults']['CPU']):.2f}"
        print(f"| {name} | " + " | ".join(cells[key] for key in columns) + " |")


if __name__ == "__main__":
    Tracker().warm_up()
    with tempfile.TemporaryDirectory() as directory:
        write_validation_clip(clip_path := Path(directory) / "validation.mp4", face_count=40, seed=0)
        selected = (
            {name: VARIANTS[name] for name in ("defaults", *sys.argv[1:])} if sys.argv[1:] else VARIANTS
        )
        print_table(measure_variants(selected, generate_clips(clip_path)))
