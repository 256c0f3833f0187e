import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asm.errors import InputError
from tests.support.synthetic_results import run_summarize, write_results
from tracker.offline.summary import csv_reader
from tracker.offline.summary.readers import read_result
from tracker.offline.summary.recording import ResultFile, summarize_recording

VERSION_1_RESULT = Path(__file__).parents[3] / "compatibility/version_1/batch_clip.csv"
TEXT_VARIANTS = {
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces, as OpenFace writes": lambda text: text.replace(",", ", "),
    "title and blank rows": lambda text: "Study 1,,\n\n" + text.replace("\n9,", "\n,,,\n9,") + "\n\n",
    "no final newline": str.rstrip,
    "no trailing empty cells": lambda text: re.sub(",+\n", "\n", text),
}
TABLE_VARIANTS = {
    "R's write.csv": lambda table: table.to_csv(na_rep="NA", quoting=2),
    "sorted by a value": lambda table: table.sort_values("confidence").iloc[:, ::-1].to_csv(index=False),
    "a column of notes": lambda table: table.assign(notes='déjà vu,\n"twice"').to_csv(index=False),
    "Booleans": lambda table: table.astype({"success": bool}).to_csv(index=False),
}


@pytest.fixture(scope="module")
def expected_tables(interview_path, tmp_path_factory):
    return run_summarize(tmp_path_factory.mktemp("expected"), interview_path)


def assert_same_tables(actual_tables, expected_tables):
    for actual_rows, expected_rows in zip(actual_tables, expected_tables, strict=True):
        for actual, expected in zip(actual_rows, expected_rows, strict=True):
            assert actual | {"recording": ""} == pytest.approx(expected | {"recording": ""}, abs=2e-4)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_every_format_with_all_columns_gives_the_same_summary(tmp_path, suffix, expected_tables):
    path = write_results(tmp_path / f"a{suffix}", groups="all")
    assert_same_tables(run_summarize(tmp_path, path), expected_tables)


@pytest.mark.parametrize("variant", TEXT_VARIANTS | TABLE_VARIANTS)
def test_resaved_csv_gives_the_same_summary(tmp_path, variant, interview_path, expected_tables, monkeypatch):
    monkeypatch.setattr(csv_reader, "CHUNK_SIZE", 50_000)
    if variant in TEXT_VARIANTS:
        content = TEXT_VARIANTS[variant](interview_path.read_text()).encode()
    else:
        content = TABLE_VARIANTS[variant](pd.read_csv(interview_path).copy()).encode("cp1252")
    (tmp_path / "a.csv").write_bytes(content)
    assert_same_tables(run_summarize(tmp_path, tmp_path / "a.csv"), expected_tables)


@pytest.mark.parametrize(
    ("groups", "known_name", "unknown_name"),
    [
        ("always", "in_view_s", "blink_count"),
        ("always", "low_confidence_fraction", "too_small_fraction"),
        ("points_3d", "in_view_s", "too_small_fraction"),
        ("action_units,blinks", "blink_rate_per_min", "nod_count"),
        ("blinks", "blink_duration_mean_s", "smile_count"),
        ("blendshapes", "smile_active_s", "AU12_mean"),
        ("pose", "nod_count", "gaze_at_camera_fraction"),
        ("emotions", "emotion_happiness_active_s", "yaw_mean_deg"),
    ],
)
def test_subset_of_columns_gives_the_statistics_that_it_can(
    tmp_path, groups, known_name, unknown_name, expected_tables
):
    rows, _ = run_summarize(tmp_path, write_results(tmp_path / "a.csv", groups=groups))
    assert rows[0][known_name] == expected_tables[0][0][known_name] and rows[0][unknown_name] is None


def test_version_1_csv_is_summarized_by_face_id(tmp_path):
    (row,), _ = run_summarize(tmp_path, VERSION_1_RESULT)
    table = pd.read_csv(VERSION_1_RESULT)
    assert (row["person_id"], row["frame_count"], row["AU12_mean"]) == (0, len(table), None)
    assert row["yaw_mean_deg"] == pytest.approx(np.degrees(table.pose_Ry.mean()), abs=1e-3)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_incomplete_last_line_is_reported_and_ignored(tmp_path, suffix):
    path = write_results(tmp_path / f"a{suffix}", seconds=1)
    path.write_bytes(path.read_bytes()[:-300])
    rows = read_result(path)
    assert len(rows) == 29 and "ends within line" in rows.warnings[0]


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        (
            "a.csv",
            b"frame,timestamp\n1,0\n2,1.234.567\n",
            "line 3: timestamp must be a number, got '1.234.567'",
        ),
        ("a.csv", b"frame,timestamp\n1,0,5\n", "line 2: expected 2 cells, got 3"),
        ("a.csv", b"frame,timestamp\n1,\n", "must have a timestamp"),
        ("a.csv", b"frame,timestamp\n1,inf\n", "timestamp must be below"),
        ("a.csv", b"frame,timestamp\n", "no rows"),
        ("a.csv", b"frame,timestamp,timestamp\n1,0,1\n", "more than once"),
        ("a.csv", "frame,timestamp\n1,0\n".encode("utf-16"), "save as CSV UTF-8"),
        ("a.csv", b"image,frame,timestamp\na.jpg,1,0\n", "still images"),
        ("a.jsonl", b'{"timestamp": 0, "faces": []}\n[1]\n', "line 2"),
        ("a.parquet", b"PAR1 truncated", "not a complete Parquet file"),
    ],
)
def test_invalid_result_gives_its_cause(tmp_path, name, content, expected_message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=expected_message):
        read_result(tmp_path / name)


def test_concatenated_recordings_are_rejected(tmp_path, interview_path):
    header, _, body = interview_path.read_text().partition("\n")
    (tmp_path / "a.csv").write_text(f"{header}\n{body}{body}")
    summary = summarize_recording(ResultFile(tmp_path / "a.csv", "a.csv"))
    assert summary.has_failed and "person_id 0 has several rows with timestamp 0" in summary.messages[0]


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.integers(0, 10**6), st.sampled_from(b'",;\n\r\0-.e9 {}[]')), min_size=1, max_size=30
    )
)
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_mutated_result_gives_consistent_fractions_or_a_message(tmp_path_factory, suffix, mutations):
    path = write_results(tmp_path_factory.getbasetemp() / f"mutated{suffix}", seconds=0.2)
    content = bytearray(path.read_bytes())
    for position, byte in mutations:
        content[position % len(content)] = byte
    path.write_bytes(content)
    summary = summarize_recording(ResultFile(path, path.name))
    assert bool(summary.messages) >= summary.has_failed
    for person in summary.people * (not summary.has_failed):
        fractions = [
            value for name, value in list(person.statistics.items())[:10] if name.endswith("_fraction")
        ]
        assert np.nansum(fractions) == pytest.approx(1) and np.nanmin(fractions) >= 0


@given(
    st.lists(
        st.from_regex(r"-?[0-9]{0,10}[.]?[0-9]{0,10}", fullmatch=True) | st.text("0.-e ", max_size=4),
        max_size=4,
    )
)
def test_cells_are_parsed_as_python_parses_them(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_text("frame,notes,timestamp\n" + "".join(f"1,x,{cell}\n" for cell in cells))
    try:
        expected = [float(cell.strip() or "nan") for cell in cells]
    except ValueError:
        with pytest.raises(InputError, match="must be a number"):
            csv_reader.read_csv(path)
    else:
        np.testing.assert_allclose(csv_reader.read_csv(path)["timestamp"], expected, rtol=1e-15)
