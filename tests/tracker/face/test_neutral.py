import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asm.errors import InputError
from tests.support.synthetic_head import (
    EYES_SHUT,
    JAW_OPEN,
    LEFT_BROW_UP,
    SMILE,
    add_mirrored,
    analyze_displacements,
    analyze_frame,
    expand_segments,
    list_active,
    occlude_points,
    run_segments,
    stack_frames,
)
from tracker.face.analysis import estimate_neutral
from tracker.face.analyzer import FaceAnalyzer
from tracker.face.neutral import Neutral
from tracker.schema import VALUE_INDICES

VERSION_1_PATH = Path(__file__).parents[2] / "compatibility/version_1/neutral.json"
BROWS_UP = add_mirrored(LEFT_BROW_UP)
HIGH_BROWS = 0.7 * BROWS_UP
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda items: st.lists(items, max_size=5) | st.dictionaries(st.text(max_size=4), items, max_size=2),
    max_leaves=6,
)


def capture_neutral(displacement=0):
    analyzer = FaceAnalyzer()
    analyze_frame(analyzer, displacement)
    analyzer.set_neutral()
    return analyzer.neutral


def test_high_brows_become_the_neutral_and_can_still_rise():
    faces = run_segments(FaceAnalyzer(), (HIGH_BROWS, 3), (HIGH_BROWS + BROWS_UP, 0.2))
    assert not list_active(faces[89].expression, 0.15)
    assert faces[-1].expression["browOuterUpLeft"] > 0.5


@pytest.mark.parametrize("segments", [[(SMILE, 20)], [(0, 1), (SMILE, 40)]], ids=["initial", "later"])
def test_causal_neutral_excludes_a_held_smile(segments):
    assert run_segments(FaceAnalyzer(), *segments, rate=10)[-1].expression["mouthSmileLeft"] > 0.4


@pytest.mark.parametrize(
    ("displacement", "name"), [(SMILE, "mouthSmileLeft"), (JAW_OPEN, "jawOpen"), (EYES_SHUT, "eyeBlinkLeft")]
)
def test_recording_neutral_excludes_an_expression_in_80_percent_of_frames(displacement, name):
    displacements = expand_segments([(displacement, 4), (0, 1)])
    values = analyze_displacements(displacements, estimate_neutral(*stack_frames(displacements))).values
    expected = analyze_displacements([displacement], capture_neutral()).values[0, VALUE_INDICES[name]]
    assert expected > 0.4
    assert values[[0, -1], VALUE_INDICES[name]] == pytest.approx([expected, 0], abs=0.07)


def test_recording_neutral_does_not_depend_on_the_first_seconds():
    displacements = [HIGH_BROWS + item for item in expand_segments([(0, 1), (SMILE, 1), (BROWS_UP, 1.5)] * 2)]
    whole, trimmed = (
        analyze_displacements(displacements, estimate_neutral(*stack_frames(displacements[start:]))).values
        for start in (0, 90)
    )
    assert np.abs(whole - trimmed)[:, :51].max() < 0.05


def test_a_given_neutral_stays_fixed():
    neutral = capture_neutral(HIGH_BROWS)
    analyzer = FaceAnalyzer(neutral)
    faces = run_segments(analyzer, (0, 3))
    assert analyzer.neutral == neutral
    assert faces[0].values == pytest.approx(faces[-1].values)
    learned = run_segments(FaceAnalyzer(), (0, 3))[-1]
    assert faces[-1].expression["browDownLeft"] > 3 * learned.expression["browDownLeft"]


def test_set_neutral_skips_shut_eyes_and_hidden_regions():
    analyzer = FaceAnalyzer()
    analyzer.set_neutral()
    analyze_frame(analyzer, EYES_SHUT + SMILE, confidence=occlude_points(range(48, 68)))
    analyzer.set_neutral()
    assert analyzer.neutral.uncertainty == pytest.approx([1, 1, 0, 0, 1], abs=0.02)


def test_save_and_load_keep_the_neutral(tmp_path):
    neutral = capture_neutral(HIGH_BROWS)
    neutral.save(tmp_path / "neutral.json")
    assert Neutral.load(tmp_path / "neutral.json") == neutral


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_version_1_loads_as_an_editor_saves_it(tmp_path, encoding):
    (tmp_path / "neutral.json").write_text(VERSION_1_PATH.read_text(), encoding, newline="\r\n")
    assert (
        Neutral.load(tmp_path / "neutral.json").measures == json.loads(VERSION_1_PATH.read_text())["measures"]
    )


def test_measures_alone_give_the_shape():
    def get_brow_raise(neutral):
        return analyze_frame(FaceAnalyzer(neutral), BROWS_UP).expression["browOuterUpLeft"]

    low, high = (Neutral(capture_neutral(displacement).measures) for displacement in (0, BROWS_UP))
    assert get_brow_raise(low) > 0.6
    assert get_brow_raise(high) < 0.3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "other"}, '"format" must be'),
        ({"version": 3}, "must be 1 or 2, got 3"),
        ({"measures": {}}, "lacks the name 'lidGapLeft'"),
        ({"measures": {"nose": 1}}, "unknown name 'nose'"),
        ({"points": [[0, 0]]}, r"points must be numbers in the shape \(68, 2\)"),
        ({"uncertainty": [0, 0, 0, 0, 2]}, r"uncertainty must be from 0 to 1, got \[0, 0, 0, 0, 2"),
    ],
)
def test_an_invalid_file_names_its_error(tmp_path, change, message):
    (tmp_path / "bad.json").write_text(json.dumps(json.loads(VERSION_1_PATH.read_text()) | change))
    with pytest.raises(InputError, match=f"bad.json.*{message}"):
        Neutral.load(tmp_path / "bad.json")


@given(st.sampled_from(["format", "version", "measures", "points", "uncertainty", "lipGap"]), JSON_VALUES)
def test_any_json_is_refused_or_gives_finite_values(tmp_path_factory, key, value):
    content, path = json.loads(VERSION_1_PATH.read_text()), tmp_path_factory.getbasetemp() / "fuzz.json"
    (content["measures"] if key == "lipGap" else content)[key] = value
    path.write_text(json.dumps(content))
    try:
        neutral = Neutral.load(path)
    except InputError as error:
        assert key in str(error)
    else:
        assert np.isfinite(analyze_frame(FaceAnalyzer(neutral)).emotions["emotion_neutral"])
