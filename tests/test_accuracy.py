"""Bounds a little outside the figures of docs/benchmarks.md, held wherever the research data is present."""

import pytest

import tracker
from tests.benchmarks import accuracy

pytestmark = pytest.mark.usefixtures("data")


def test_300w_error():
    common, challenging = accuracy.measure_stills().values()
    assert common["adapted"] <= 3.3
    assert challenging["adapted"] <= 5.5


def test_worst_group_is_within_15_percent_of_best():
    errors = [row["error"] for row in accuracy.measure_groups().values()]
    assert len(errors) == 7
    assert max(errors) <= 1.15 * min(errors)


def test_faces_are_found_under_hard_conditions():
    rates = accuracy.measure_detection(stride=4)
    assert rates["unchanged"] >= 98
    assert min(rates["black mask"], rates["blue mask"], rates["any roll"], rates["15% brightness"]) >= 90


def test_motion_clip():
    figures = accuracy.score_clip(accuracy.MOTION, accuracy.list_shapes(accuracy.track_clip(accuracy.MOTION)))
    assert figures["held"] >= 99.5
    assert figures["jitter_still"] <= 0.15
    assert figures["jitter_moving"] <= 0.7
    assert figures["ghosts"] == 0


def test_real_clips():
    table = accuracy.measure_clips()
    assert table.pop("mean")["held"] >= 99.5
    assert max(row["ghosts"] for name, row in table.items() if "all faces" not in name) == 0
    assert table["noface_intel_bottle-detection"]["ids"] == table["pliers_shot_change"]["ids"] == 0
    assert table["openface_multi_face, all faces"]["held_all"] >= 98
    assert table["facenet_multi, all faces"]["held_all"] >= 90


def test_three_people_are_counted_in_the_multi_face_clip():
    table = tracker.analyze(accuracy.CLIPS / "openface_multi_face.avi", max_faces=4)
    assert set(table["person_id"]) == {0, 1, 2}


def test_dim_clips():
    assert min(row["held"] for row in accuracy.measure_dim_clips().values()) >= 96


def test_lids_close():
    ratios = accuracy.measure_lids()
    assert ratios["shut"] <= 0.10
    assert ratios["open"] > 0.25
