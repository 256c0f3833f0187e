import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker.batch.job import JobResult
from tracker.batch.manifest import JobManifest, JobRecord, read_record

RELEASED_RECORD = Path(__file__).parents[2] / "compatibility/version_1/batch_record.json"
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda values: st.lists(values, max_size=2) | st.dictionaries(st.text(max_size=3), values, max_size=2),
    max_leaves=3,
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_released_record_opens_whole(tmp_path, encoding):
    (path := tmp_path / "clip.json").write_text(RELEASED_RECORD.read_text(), encoding, newline="\r\n")
    record = read_record(path)
    assert record.result == JobResult("done", 20, 20, 1, 0, 0.012974397000107274, [])
    expected = json.loads(RELEASED_RECORD.read_bytes())
    assert json.loads(record.encode()) == expected | {"source": str(Path(expected["source"]))}


@given(key=st.sampled_from(sorted(json.loads(RELEASED_RECORD.read_bytes())["outcome"])), value=JSON_VALUES)
def test_record_with_any_outcome_value_keeps_its_name_and_has_a_usable_result(tmp_path_factory, key, value):
    content = json.loads(RELEASED_RECORD.read_bytes())
    content["outcome"][key] = value
    (path := tmp_path_factory.getbasetemp() / "record.json").write_text(json.dumps(content))
    record = read_record(path)
    assert record.source == Path(content["source"])
    if record.result:
        assert record.result.state == "done" and isinstance(record.result.frames_per_second, float)
        assert isinstance(record.result.warnings, list) and isinstance(record.result.detector_runs, int)


def test_every_truncated_record_is_corrupt(tmp_path):
    content = RELEASED_RECORD.read_bytes().rstrip()
    for length in range(len(content)):
        (tmp_path / "clip.json").write_bytes(content[:length])
        assert read_record(tmp_path / "clip.json") is None


def test_only_one_of_two_concurrent_runs_reserves_a_name(tmp_path):
    first, second = JobManifest(tmp_path), JobManifest(tmp_path)
    assert first.reserve_name("day/clip", JobRecord(tmp_path / "a.mp4", "1"))
    assert not second.reserve_name("day/clip", JobRecord(tmp_path / "b.mp4", "2"))
    assert second.get_name_assignments([]) == {"day/clip": tmp_path / "a.mp4"}
