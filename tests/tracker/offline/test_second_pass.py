import tracemalloc

import numpy as np
import pytest

import tracker
from asm.errors import InputError
from tests.support.faces import load_closed_eye_fixture, load_face_fixture, make_background
from tests.support.scripted_session import ScriptedSession
from tests.support.video_files import encode_video
from tracker.offline import recording, row_store, second_pass
from tracker.offline.second_pass import SecondPass
from tracker.schema import BLENDSHAPE_NAMES

SIZE = (320, 240)
SHOTS = ["astronaut", "hopper", None, "astronaut", "hopper"]
SHOT_FRAME_COUNTS = [40, 30, 10, 150, 20]
BLINK_STARTS = [20, 110, 126, 200]
BLINK_FRAME_COUNT = 4


def render_frames():
    background = make_background(SIZE)
    names = [name for name, count in zip(SHOTS, SHOT_FRAME_COUNTS, strict=True) for _ in range(count)]
    for index, name in enumerate(names):
        image = background if name == "hopper" else 255 - background
        if name:
            is_closed = any(0 <= index - start < BLINK_FRAME_COUNT for start in BLINK_STARTS)
            face = (load_closed_eye_fixture if is_closed else load_face_fixture)(name)
            image = face.render_onto(image, (160 + 20 * np.sin(index / 15), 120), 120)
        yield np.dstack([image] * 3)


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("second_pass") / "shots.mp4"
    return encode_video(path, list(render_frames()), options={"g": "10"})


@pytest.fixture(scope="module")
def results(video_path):
    return list(tracker.analyze(video_path))


def list_ids(results):
    return [[(face.id, face.person_id) for face in result.faces] for result in results]


def list_blink_starts(results):
    return [round(30 * blink.start) for result in results for face in result.faces for blink in face.events]


def stack_faces(results, name):
    return np.array([getattr(face, name) for result in results for face in result.faces])


def test_every_frame_has_a_result_and_shots_are_linked(results):
    assert [result.frame for result in results] == list(range(1, sum(SHOT_FRAME_COUNTS) + 1))
    shot_ends = np.cumsum(SHOT_FRAME_COUNTS) - 1
    assert [[face.person_id for face in results[index].faces] for index in shot_ends] == [
        [0],
        [1],
        [],
        [0],
        [1],
    ]


def test_face_ids_and_unsmoothed_points_equal_the_causal_ones(video_path):
    actual, expected = (
        list(tracker.analyze(video_path, smooth=False)),
        list(tracker.track(video_path, smooth=False)),
    )
    np.testing.assert_array_equal(stack_faces(actual, "id"), stack_faces(expected, "id"))
    np.testing.assert_allclose(stack_faces(actual, "points"), stack_faces(expected, "points"), atol=1e-4)


def test_every_blink_is_found_once(results):
    assert list_blink_starts(results) == pytest.approx(BLINK_STARTS, abs=1)


def test_results_do_not_depend_on_the_chunk_size(video_path, results, monkeypatch):
    monkeypatch.setattr(recording, "CHUNK_FRAME_COUNT", 112)  # a boundary falls inside a blink
    actual = list(tracker.analyze(video_path))
    assert list_blink_starts(actual) == list_blink_starts(results)
    np.testing.assert_allclose(stack_faces(actual, "points"), stack_faces(results, "points"), atol=1e-3)


def test_parallel_parts_give_the_ids_and_blinks_of_one_pass(video_path, results, monkeypatch):
    monkeypatch.setattr(second_pass, "MIN_PART_FRAME_COUNT", 100)
    with tracker.track(video_path) as session, SecondPass(session, tracker.Tracker, jobs=2) as actual_pass:
        actual_pass.record()
        actual = [result for block in actual_pass.iter_blocks() for result in block.iter_results()]
    assert (actual_pass.part_count, actual_pass.frame_count) == (2, len(results))
    assert list_ids(actual) == list_ids(results)
    assert list_blink_starts(actual) == list_blink_starts(results)


def test_start_does_not_change_the_blendshapes(video_path, results):
    trimmed = list(tracker.analyze(video_path, start=3, end=7))
    expected = results[trimmed[0].frame - 1 : trimmed[-1].frame]
    difference = abs(stack_faces(trimmed, "values") - stack_faces(expected, "values"))[
        :, : len(BLENDSHAPE_NAMES)
    ]
    assert np.mean(np.nanmax(difference, axis=1) <= 0.1) >= 0.95


def test_mesh_belongs_to_the_face_of_its_row(results):
    for index in 10, 50, 100, 245:
        (face,) = results[index].faces
        assert np.linalg.norm(face.mesh[1, :2] - face.points[30]) < 6  # both are the nose tip


def run_script(script):
    with SecondPass(ScriptedSession(script, range(1, 91))) as scripted_pass:
        scripted_pass.record()
        return [result for block in scripted_pass.iter_blocks() for result in block.iter_results()]


@pytest.mark.parametrize(
    ("name", "frame_count", "has_companion", "is_kept"),
    [("b?", 5, True, False), ("b?", 25, True, True), ("b", 5, True, True), ("b?", 5, False, True)],
)
def test_only_short_unconfident_track_beside_a_confident_one_is_removed(
    name, frame_count, has_companion, is_kept
):
    def script(number):
        return ({"a": 100} if has_companion else {}) | ({name: 400} if 0 <= number - 40 < frame_count else {})

    results = run_script(script)
    assert len(results) == 90
    assert len(results[41].faces) == has_companion + is_kept


def test_peak_memory_does_not_grow_with_the_frame_count(monkeypatch):
    monkeypatch.setattr(recording, "CHUNK_FRAME_COUNT", 256)
    monkeypatch.setattr(row_store, "MAX_MEMORY_BYTES", 1000)

    def measure_peak_bytes(frame_count):
        session = ScriptedSession(lambda number: {"a": 100 + number % 7}, range(1, frame_count + 1))
        tracemalloc.start()
        try:
            with SecondPass(session, jobs=1) as scripted_pass:
                scripted_pass.record()
                assert sum(map(len, scripted_pass.iter_blocks())) == frame_count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_bytes(50)  # loads the kernels
    assert measure_peak_bytes(6000) - measure_peak_bytes(2000) < 4000 * 25  # a stored row has 900 bytes


def test_recording_without_a_face_has_empty_results():
    assert list_ids(run_script(lambda number: {})) == [[]] * 90


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"jobs": 0}, "jobs must be at least 1, got 0"),
        ({"online": True}, "use tracker.track"),
        ({"source": ["a.mp4", "b.mp4"]}, "one file or directory, got list"),
        ({"source": "missing.mp4"}, "missing.mp4"),
    ],
)
def test_invalid_argument_is_rejected(video_path, arguments, message):
    with pytest.raises(InputError, match=message):
        tracker.analyze(**{"source": video_path} | arguments)
