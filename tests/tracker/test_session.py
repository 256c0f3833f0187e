import json
import os
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import tracker
from asm.errors import InputError
from tests.support.live import FailingCamera, count_video_frames
from tracker import demo_clip
from tracker.batch.job import TrackingJob, run_job


@pytest.fixture(autouse=True)
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo_clip.write_clip("clip.mp4", 4, (160, 120))
    return tmp_path / "clip.mp4"


def write_all(results, *outputs, **options):
    with results, tracker.open_sinks(*outputs, results.tracker, **options) as sinks:
        results.run(sinks)


def test_iterating_finished_or_closed_results_raises():
    with tracker.track("clip.mp4") as results:
        assert next(results).frame == 1
        assert [result.frame for result in results] == [2, 3, 4]
        with pytest.raises(InputError, match="already read"):
            list(results)
    with tracker.track("clip.mp4") as results:
        pass
    for iterate in (lambda: list(results), results.with_frames):
        with pytest.raises(InputError, match="closed"):
            iterate()


@pytest.mark.parametrize("error", [KeyboardInterrupt(), RuntimeError("bug"), InputError("unplugged")])
def test_open_sinks_keeps_a_live_recording_after_any_exception(error):
    with pytest.raises(type(error)):
        write_all(tracker.track(FailingCamera(error)), "out.csv", "out.mp4")
    assert pd.read_csv("out.csv").frame.tolist() == [7]
    assert count_video_frames("out.mp4") == 1


@pytest.mark.parametrize(
    ("source", "options", "expected_message"),
    [
        (None, {}, "source must be"),
        (["clip.mp4"], {}, "got list"),
        ("clip.mp4", {"start": "0:01"}, "start must be"),
    ],
)
def test_wrong_argument_type_names_the_parameter(source, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        tracker.track(source, **options)


def test_live_source_error_is_a_warning_of_the_job():
    job = TrackingJob(FailingCamera(InputError("unplugged")), "out.csv", None, tracker.Tracker)
    result = run_job(job, lambda *counts: None)
    assert (result.state, result.frame_count, result.warnings) == ("damaged", 1, ["unplugged"])


def test_open_sinks_replaces_a_result_but_not_a_recording():
    for _ in range(2):
        write_all(tracker.track("clip.mp4"), "out.csv", None)
    write_all(tracker.track(tracker.open_live("clip.mp4")), "out.csv", None)
    with pytest.raises(InputError, match="force=True"):
        write_all(tracker.track("clip.mp4"), "out.csv", None)
    write_all(tracker.track("clip.mp4", end=0.05), "out.csv", None, force=True)
    assert len(pd.read_csv("out.csv")) == 2


def test_parquet_metadata_holds_any_file_name_and_no_directory(clip):
    name = os.fsdecode(b"\xff.mp4")
    write_all(tracker.track(clip.rename(clip.with_name(name))), "out.parquet", None)
    assert json.loads(pq.read_schema("out.parquet").metadata[b"asmtrack"])["source"] == name


def test_parquet_journal_is_deleted_only_by_a_complete_recording():
    with pytest.raises(InputError, match="unplugged"):
        write_all(tracker.track(FailingCamera(InputError("unplugged"))), "out.parquet", None)
    with tracker.open_sinks("out.parquet", None, tracker.Tracker(), force=True):
        pass
    assert pd.read_csv("out.parquet.csv").frame.tolist() == [7]
    write_all(tracker.track(tracker.open_live("clip.mp4")), "out.parquet", None, force=True)
    assert len(pd.read_parquet("out.parquet")) and not Path("out.parquet.csv").exists()


def test_open_sinks_never_replaces_its_source(clip):
    expected = clip.read_bytes()
    with pytest.raises(InputError, match="would overwrite the input"):
        write_all(tracker.track("clip.mp4"), None, "clip.mp4", force=True)
    assert clip.read_bytes() == expected
