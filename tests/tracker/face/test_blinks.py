import math

import numpy as np
import pytest

from tests.support.synthetic_head import (
    EYES_SHUT,
    LEFT_EYE_SHUT,
    expand_segments,
    mirror_displacement,
    run_segments,
)
from tracker import schema
from tracker.face.analyzer import FaceAnalyzer
from tracker.face.blinks import CLOSURE_COLUMNS, BlinkDetector, detect_blinks

OPEN, SHUT = (0.02, 0.02), (0.95, 0.95)


def detect_causally(*segments, rate=30):
    """Each segment is ((left, right), seconds)."""
    detector, closures = BlinkDetector(), expand_segments(segments, rate)
    return [blink for index, pair in enumerate(closures) for blink in detector.update(*pair, index / rate)]


def detect_with_look_ahead(closures):
    values = np.zeros((len(closures), len(schema.VALUE_NAMES)))
    values[:, CLOSURE_COLUMNS] = np.reshape(closures, (-1, 2))
    return detect_blinks(np.arange(len(values)) / 30, values)


@pytest.mark.parametrize("rate", [10, 15, 30, 240])
@pytest.mark.parametrize(
    ("eye", "displacement"),
    [("both", EYES_SHUT), ("left", LEFT_EYE_SHUT), ("right", mirror_displacement(LEFT_EYE_SHUT))],
)
def test_a_blink_is_one_event_with_its_eye_start_and_duration(eye, displacement, rate):
    faces = run_segments(FaceAnalyzer(), (0, 1), (displacement, 0.2), (0, 1), rate=rate)
    assert [blink for face in faces for blink in face.events] == [(eye, pytest.approx(1), pytest.approx(0.2))]


def test_a_blink_whose_shut_frame_was_not_sampled_is_found():
    assert len(detect_causally((OPEN, 1), ((0.35, 0.35), 1 / 15), (OPEN, 1), rate=15)) == 1


def test_a_blink_counts_from_lowered_lids():
    assert len(detect_causally((OPEN, 1), ((0.4, 0.4), 2), (SHUT, 0.2), ((0.4, 0.4), 1))) == 1


def test_eyes_that_shut_a_frame_apart_blink_together():
    segments = (OPEN, 1), ((0.9, 0), 1 / 30), (SHUT, 0.1), ((0, 0.9), 1 / 30), (OPEN, 1)
    assert [blink.eye for blink in detect_causally(*segments)] == ["both"]


def test_lids_that_tremble_while_shut_blink_once():
    assert len(detect_causally((OPEN, 1), *[(SHUT, 0.1), ((0.7, 0.7), 0.1)] * 3, (OPEN, 1))) == 1


@pytest.mark.parametrize(
    "segments",
    [
        [(OPEN, 1), ((0.45, 0.45), 1), (OPEN, 1)],
        [(OPEN, 1), (SHUT, 3), (OPEN, 1)],
        [(SHUT, 0.2), (OPEN, 1)],
        [(OPEN, 1), ((0.5, 0.02), 0.1), (OPEN, 1)],
        [(OPEN, 1), ((0.95, 0.02), 0.1), ((math.nan, 0.02), 0.2), (OPEN, 1)],
        [(OPEN, 1), (SHUT, 0.1), ((math.nan, math.nan), 1), (OPEN, 1)],
    ],
    ids=["squint", "doze", "initially shut", "one noisy eye", "covered eye", "both covered"],
)
def test_other_lid_movements_are_not_blinks(segments):
    assert not detect_causally(*segments)


def test_one_eye_blinks_while_the_other_is_hidden():
    segments = ((math.nan, 0), 1), ((math.nan, 0.9), 0.2), ((math.nan, 0), 1)
    assert [blink.eye for blink in detect_causally(*segments)] == ["right"]


def test_noisy_lids_give_only_the_true_blink():
    closures = np.abs(np.random.default_rng(0).normal(0, 0.12, (900, 2)))
    closures[450:455] = 0.95
    assert [index for index, _ in detect_with_look_ahead(closures)] == [455]


@pytest.mark.parametrize("reopening", [0.5, 1.0, 1.8])
def test_time_that_goes_back_repeats_or_jumps_gives_no_blink_and_then_recovers(reopening):
    detector = BlinkDetector()
    samples = [(OPEN, 0.97), (SHUT, 1.0), (OPEN, reopening), (SHUT, reopening + 0.1), (OPEN, reopening + 0.2)]
    assert [len(detector.update(*pair, time)) for pair, time in samples] == [0, 0, 0, 0, 1]


def test_look_ahead_reports_a_blink_that_the_last_row_cuts_short():
    [(index, blink)] = detect_with_look_ahead(expand_segments([(OPEN, 1), (SHUT, 0.1), ((0.7, 0.7), 0.1)]))
    assert (index, blink.eye, blink.start) == (35, "both", 1.0)
    assert detect_with_look_ahead(expand_segments([(OPEN, 1), (SHUT, 0.2)])) == []
    assert detect_with_look_ahead([]) == []
