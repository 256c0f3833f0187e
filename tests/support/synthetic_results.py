"""Results with known content, written by the real sinks, for the tests and the benchmark of summaries."""

import csv
from contextlib import ExitStack

import numpy as np

from tracker import schema
from tracker.cli.main import main
from tracker.result import Blink, Face, Pose, Result, pack_values
from tracker.sinks.csv import CsvSink
from tracker.sinks.jsonl import JsonLinesSink
from tracker.sinks.parquet import ParquetSink

RATE = 30
POINTS = np.random.default_rng(0).uniform(200, 320, (68, 2))
POINTS[[36, 45, 27, 8]] = (210, 230), (310, 230), (260, 230), (260, 350)
RESTING_VALUES = dict.fromkeys(schema.VALUE_NAMES, 0.0) | {"emotion_neutral": 1.0}
SMILE = {
    "AU12_r": 3.0,
    "AU12_c": 1.0,
    "mouthSmileLeft": 0.8,
    "emotion_neutral": 0.25,
    "emotion_happiness": 0.75,
}
HIDDEN_EYES = dict.fromkeys(
    ("eyeBlinkLeft", "eyeBlinkRight", "AU45_r", "AU45_c", "gaze_angle_x", "gaze_angle_y")
)


def make_face(
    person_id=0, *, face_id=None, confidence=0.95, scale=1.0, angles=(0, 0, 0), blink=None, **values
):
    """`angles` are pitch, yaw and roll in degrees; `blink` is (eye, end time, duration)."""
    events = (Blink(blink[0], blink[1] - blink[2], blink[2]),) if blink else ()
    pose, packed = Pose(0, 0, 600, *np.radians(angles)), pack_values(RESTING_VALUES | values)
    points, face_id = scale * POINTS, person_id if face_id is None else face_id
    return Face(face_id, confidence, points, np.ones(68), points[[36, 45]], pose, packed, events, person_id)


def list_interview_faces(time):
    """Twenty seconds of two people, with a known count of each event and each kind of unusable frame."""
    values = (SMILE if 2 <= time < 5 else {}) | (HIDDEN_EYES if 10 <= time < 14 else {})
    pitch = 5 * (1 - np.cos(4 * np.pi * time)) if 6 <= time < 7 else 0
    blink = {
        1: ("both", time, 0.1),
        3: ("both", time, 0.3),
        8: ("left", time, 0.4),
        19: ("both", time, 0.2),
    }.get(time)
    confidence = 0.6 if 9 <= time < 10 else 0.95
    first = make_face(
        face_id=2 * (time >= 16), confidence=confidence, angles=(pitch, 0, 0), blink=blink, **values
    )
    second = make_face(1, angles=(0, 60, 0)) if time < 5 else make_face(1, scale=0.2)
    return [first] * (not 14 <= time < 16) + [second] * (4 <= time < 8)


def write_results(path, list_faces=list_interview_faces, seconds=20, rate=RATE, groups=None):
    """Write `list_faces(time)` for each frame, in the format of the path's suffix."""
    columns = schema.select_columns(schema.Capabilities(68, True, True), groups)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, ExitStack() as stack:
        if path.suffix == ".parquet":
            sink = stack.enter_context(ParquetSink(file, columns, {}))
        else:
            sink = JsonLinesSink(file) if path.suffix == ".jsonl" else CsvSink(file, columns)
        for index in range(round(seconds * rate)):
            sink.write(None, Result(index + 1, index / rate, 640, 480, list_faces(index / rate)))
    return path


def read_table(path):
    """Return the rows of summary.csv or events.csv, with floats for numbers and None for empty cells."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, quoting=csv.QUOTE_STRINGS))


def run_summarize(output_directory, *arguments, expected_status=0):
    """Return the rows of summary.csv and of events.csv."""
    assert main(["summarize", *map(str, arguments), "-o", str(output_directory)]) == expected_status
    return read_table(output_directory / "summary.csv"), read_table(output_directory / "events.csv")
