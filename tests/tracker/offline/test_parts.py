import threading

import numpy as np
import pytest

from asm.errors import InputError
from tests.support.scripted_session import ScriptedSession
from tracker.offline import recording
from tracker.offline.parts import Part, record_parts
from tracker.offline.recording import Recording

FRAME_COUNT = 900


def show_three_people(number):
    """A lasting face, a face that is cut every 70 frames, and gaps with no face."""
    faces = {"a": 100} if number > 20 else {}
    if number % 70 > 5:
        faces[f"{'bc'[number // 70 % 2]}{number // 70}"] = 300 + number % 70
    return {} if 400 <= number < 410 else faces


def record_scripts(scripts, on_progress=lambda frame_count: None):
    """`scripts` maps each part's first frame to its script. Return the joined parts' starts, and the rows."""
    parts = [
        Part(ScriptedSession(script, range(start, FRAME_COUNT + 1)), start, None)
        for start, script in scripts.items()
    ]
    joined = record_parts(parts, on_progress)
    result = Recording(joined, link_people=True)
    rows = np.concatenate(list(result.iter_chunks()))
    assert result.frame_count == FRAME_COUNT
    assert result.frames_with_face == len(set(rows["frame"][rows["face_id"] >= 0]))
    return [part.first_frame_number for part in joined], rows


def assert_equals_one_pass(rows, script=show_three_people):
    np.testing.assert_array_equal(rows, record_scripts({1: script})[1])


@pytest.mark.parametrize("starts", [[1, 450], [1, 140, 405, 700], [1, 311]])
def test_joined_parts_equal_one_pass(starts, monkeypatch):
    monkeypatch.setattr(recording, "CHUNK_FRAME_COUNT", 128)
    joined_starts, rows = record_scripts(dict.fromkeys(starts, show_three_people))
    assert joined_starts == starts
    assert set(rows["person_id"]) == {-1, 0, 1, 2}
    assert_equals_one_pass(rows)


def test_parts_too_short_to_converge_are_dropped():
    joined_starts, rows = record_scripts(dict.fromkeys([1, 300, 320, 890], show_three_people))
    assert joined_starts == [1, 320]
    assert_equals_one_pass(rows)


def test_part_that_follows_another_face_is_dropped():
    scripts = {1: lambda number: {"a": 100}, 300: lambda number: {"b": 400}, 600: lambda number: {"a": 100}}
    joined_starts, rows = record_scripts(scripts)
    assert joined_starts == [1, 600]
    assert_equals_one_pass(rows, scripts[1])


def test_rows_before_convergence_are_discarded():
    def find_faces_late(number):
        return show_three_people(number) if number > 480 else {"z": 500}

    joined_starts, rows = record_scripts({1: show_three_people, 450: find_faces_late})
    assert joined_starts == [1, 450]
    assert_equals_one_pass(rows)


def test_part_with_input_error_is_replaced_by_its_predecessor():
    def fail_late(number):
        if number == 800:
            raise InputError("cannot decode")
        return show_three_people(number)

    assert_equals_one_pass(record_scripts({1: show_three_people, 450: fail_late})[1])


def test_error_in_progress_callback_stops_every_thread():
    def cancel(frame_count):
        raise KeyboardInterrupt

    endless = [
        Part(ScriptedSession(lambda number: {}, range(start, 10**12)), start, None) for start in (1, 50)
    ]
    with pytest.raises(KeyboardInterrupt):
        record_parts(endless, cancel)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("asmtrack-part")]


def test_no_handover_while_the_primary_person_is_absent():
    def return_to_primary(number):
        return {"b": 400, "absent": None} if 100 < number < 800 else {"a": 100}

    joined_starts, rows = record_scripts({1: return_to_primary, 450: lambda number: {"b": 400}})
    assert joined_starts == [1]
    assert_equals_one_pass(rows, return_to_primary)
