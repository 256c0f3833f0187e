import numpy as np
import pytest

from tests.support.synthetic_results import HIDDEN_EYES, SMILE, make_face, run_summarize, write_results
from tracker.offline.summary.recording import ResultFile, summarize_recording
from tracker.result import Face


def summarize_faces(tmp_path, list_faces, seconds=6, **options):
    path = write_results(tmp_path / "result.csv", list_faces, seconds, **options)
    return summarize_recording(ResultFile(path, path.name)).people


def test_interview_has_its_known_statistics_and_events(tmp_path, interview_path):
    (first, second), events = run_summarize(tmp_path, interview_path)
    expected = {
        "duration_s": 20,
        "frame_count": 600,
        "in_view_s": 18,
        "usable_fraction": 0.65,
        "absent_fraction": 0.1,
        "low_confidence_fraction": 0.05,
        "eyes_hidden_fraction": 0.2,
        "eyes_visible_s": 14,
        "blink_count": 3,
        "blink_rate_per_min": 3 / 14 * 60,
        "blink_duration_mean_s": 0.2,
        "blink_duration_sd_s": np.std([0.1, 0.2, 0.3]),
        "smile_count": 1,
        "nod_count": 1,
        "shake_count": 0,
        "pitch_mean_deg": 5 / 18,
        "gaze_at_camera_fraction": 1,
        "AU12_mean": 0.5,
        "AU12_sd": 3 * np.sqrt(1 / 6 * 5 / 6),
        "AU12_active_s": 3,
        "AU12_active_fraction": 1 / 6,
        "emotion_happiness_mean": 0.125,
        "emotion_happiness_active_s": 3,
        "emotion_neutral_active_s": 15,
    }
    assert {name: first[name] for name in expected} == pytest.approx(expected, abs=2e-3)
    assert [second[f"{name}_fraction"] for name in ("absent", "turned_away", "too_small")] == [
        0.8,
        0.05,
        0.15,
    ]
    assert "eyes hidden" in first["warnings"] and "too small" in second["warnings"]
    expected_events = [
        *[
            (0, "blink", 0.9, 1),
            (0, "smile", 2, 5),
            (0, "blink", 2.7, 3),
            (0, "nod", 6, 7),
            (0, "wink", 7.6, 8),
        ],
        *[(0, "absence", 14, 16), (0, "blink", 18.8, 19), (1, "absence", 0, 4), (1, "absence", 8, 20)],
    ]
    assert [(event["person_id"], event["event"]) for event in events] == [
        event[:2] for event in expected_events
    ]
    times = [(event["start_s"], event["end_s"]) for event in events]
    np.testing.assert_allclose(times, [event[2:] for event in expected_events], atol=0.07)
    assert events[1]["peak"] == 3 and events[0]["peak"] is None


def test_hidden_part_gives_unknown_instead_of_zero(tmp_path):
    (person,) = summarize_faces(tmp_path, lambda _: [make_face(**HIDDEN_EYES, AU01_r=None, AU01_c=None)])
    unknown = [
        "blink_count",
        "blink_rate_per_min",
        "gaze_x_mean_deg",
        "gaze_at_camera_fraction",
        "AU01_active_s",
    ]
    assert np.isnan([person.statistics[name] for name in unknown]).all()
    assert person.statistics["eyes_visible_s"] == person.statistics["AU02_active_s"] == 0


def test_closure_of_the_only_visible_eye_is_a_blink(tmp_path):
    (person,) = summarize_faces(
        tmp_path, lambda time: [make_face(blink=time == 1 and ("left", 1, 0.2), eyeBlinkRight=None)]
    )
    assert [event.kind for event in person.events] == ["blink"]


def test_episodes_bridge_short_pauses_and_ignore_flicker(tmp_path):
    intervals = [(0.5, 0.6), (1, 2), (2.1, 3), (4, 5)]
    (person,) = summarize_faces(
        tmp_path, lambda time: [make_face(AU04_c=float(any(start <= time < end for start, end in intervals)))]
    )
    assert [event[:3] for event in person.events] == [(1, 3, "AU04"), (4, 5, "AU04")]


@pytest.mark.parametrize("rate", [15, 30, 120])
@pytest.mark.parametrize(
    ("direction", "frequency", "cycle_count", "expected"),
    [
        ((10, 0), 2, 1, ["nod"]),
        ((10, 2), 3, 3, ["nod"]),
        ((0, 16), 2, 2, ["shake"]),
        ((0, 30), 1.5, 1, []),  # a glance
        ((20, 0), 0.3, 1, []),  # looking down slowly
        ((1.5, 0), 2, 3, []),
        ((10, 10), 2, 2, []),
    ],
)
def test_gestures_are_detected_at_any_frame_rate(tmp_path, rate, direction, frequency, cycle_count, expected):
    rng = np.random.default_rng(0)

    def list_faces(time):
        phase = np.clip((time - 1) * frequency, 0, cycle_count)
        return [
            make_face(angles=np.sin(np.pi * phase) ** 2 * np.array([*direction, 0]) + rng.normal(0, 0.15, 3))
        ]

    (person,) = summarize_faces(tmp_path, list_faces, 5, rate=rate, groups="pose")
    assert [event.kind for event in person.events] == expected


def test_head_speed_ignores_cuts_and_the_wrap_of_angles(tmp_path):
    def list_faces(time):
        roll = (150 + 10 * time + 180) % 360 - 180
        return [make_face(face_id=int(time), angles=(0, 30 * (int(time) % 2), roll))]

    statistics = summarize_faces(tmp_path, list_faces)[0].statistics
    assert statistics["head_rotation_deg_per_s"] == pytest.approx(10, abs=0.1)
    assert abs(statistics["roll_mean_deg"]) == pytest.approx(180, abs=0.5) and statistics["roll_sd_deg"] < 18


def test_gaze_at_camera_depends_on_the_head_position(tmp_path):
    def list_faces(time):
        face = make_face(gaze_angle_x=-np.pi / 4 if time < 2 else 0.0)
        face.pose = face.pose._replace(x=600)
        return [face]

    statistics = summarize_faces(tmp_path, list_faces)[0].statistics
    assert statistics["gaze_at_camera_fraction"] == pytest.approx(1 / 3, abs=1e-3)


def test_gap_in_a_live_recording_is_not_observed_time(tmp_path):
    path = write_results(tmp_path / "live.csv", lambda _: [make_face(**SMILE)], 10)
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:91] + lines[211:]))
    (person,) = summarize_recording(ResultFile(path, path.name)).people
    assert person.statistics["in_view_s"] == pytest.approx(6, abs=1e-3) and person.warnings == [
        "no rows for 4.0 s"
    ]
    assert [event.kind for event in person.events] == ["smile", "absence", "smile"]


@pytest.mark.parametrize(
    ("list_faces", "options", "expected_warning"),
    [
        (lambda _: [], {}, "no face was found"),
        (lambda time: [make_face()] * (time < 3), {}, "no face in 50% of the frames"),
        (lambda _: [make_face()], {"rate": 10}, "only 10.0 frames per second: blinks may be missed"),
        (lambda _: [make_face()], {"seconds": 1 / 30}, "in view for only 0 s"),
    ],
)
def test_doubtful_recording_has_a_warning(tmp_path, list_faces, options, expected_warning):
    assert [person.warnings for person in summarize_faces(tmp_path, list_faces, **options)] == [
        [expected_warning]
    ]


def test_model_without_analysis_gives_only_presence(tmp_path):
    path = write_results(tmp_path / "wing.jsonl", lambda _: [Face(0, 0.9, np.ones((12, 2)), np.ones(12))], 3)
    (row,), events = run_summarize(tmp_path, path)
    assert (row["usable_fraction"], row["blink_count"], row["nod_count"], events) == (1, None, None, [])


def test_brief_appearance_gives_counts_but_no_rates(tmp_path):
    statistics = summarize_faces(tmp_path, lambda time: [make_face(**SMILE)] * (time < 0.4))[0].statistics
    assert statistics["smile_count"] == 1
    assert np.isnan([statistics["smile_rate_per_min"], statistics["gaze_at_camera_fraction"]]).all()
