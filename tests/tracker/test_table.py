import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import tracker
from asm.errors import InputError
from tests.support.live import FailingCamera
from tracker import demo_clip
from tracker.cli.main import main
from tracker.sinks import parquet


@pytest.fixture(autouse=True)
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo_clip.write_clip("clip.mp4", 5, (160, 120))


@pytest.mark.parametrize("columns", ["default", "pose,measurements"])
def test_table_equals_the_files_of_the_command(columns):
    table = tracker.track("clip.mp4").to_table(columns)
    for suffix in ("csv", "jsonl", "parquet"):
        assert main(["track", "clip.mp4", "-o", f"command.{suffix}", "--online", "--columns", columns]) == 0
        for _ in range(2):
            table.write(f"table.{suffix}")
    assert Path("table.csv").read_bytes() == Path("command.csv").read_bytes()
    assert Path("table.jsonl").read_bytes() == Path("command.jsonl").read_bytes()
    pd.testing.assert_frame_equal(table.to_pandas(), pd.read_csv("command.csv"))
    assert table.to_arrow().equals(pq.read_table("command.parquet"))
    settings = json.loads(pq.read_schema("command.parquet").metadata[b"asmtrack"])
    assert (settings["source"], settings["max_faces"], settings["online"]) == ("clip.mp4", 1, True)
    assert len(table) == 5 and [result.frame for result in table] == [1, 2, 3, 4, 5]


def test_table_can_be_pickled_indexed_and_shown():
    table = pickle.loads(pickle.dumps(tracker.analyze("clip.mp4", max_faces=np.int64(2))))
    expected = table.to_pandas()
    assert table.columns == list(expected)
    assert table["jawOpen"].tolist() == expected["jawOpen"].tolist() and table["frame"].tolist() == [
        1,
        2,
        3,
        4,
        5,
    ]
    assert table["mesh_z_3"].tolist() == table.to_pandas("mesh")["mesh_z_3"].tolist()
    assert json.loads(table.to_arrow().schema.metadata[b"asmtrack"])["max_faces"] == 2
    assert "<th>face_id</th>" in table._repr_html_()
    with pytest.raises(KeyError, match="column name"):
        table[0]


def test_table_of_no_results_has_its_columns():
    table = tracker.Table([], tracker.Tracker(), columns="pose")
    assert table.to_pandas().shape == table.to_arrow().shape == (0, 12)
    assert repr(table) == "Table(0 rows, 12 columns, source=None)"


def test_table_from_a_live_source_is_protected_once_written():
    table = tracker.track(tracker.open_live("clip.mp4")).to_table()
    table.write("take.csv")
    with pytest.raises(InputError, match="force=True"):
        table.write("take.csv")


def test_live_parquet_has_a_csv_journal_until_it_is_closed():
    with (
        tracker.track(FailingCamera(RuntimeError())) as results,
        tracker.open_sinks("take.parquet", None, results.tracker) as sinks,
    ):
        frame, result = next(results.with_frames())
        for sink in sinks:
            sink.write(frame, result)
        assert pd.read_csv("take.parquet.csv").frame.tolist() == [7]
    assert pd.read_parquet("take.parquet").frame.tolist() == [7] and not Path("take.parquet.csv").exists()


def test_missing_pyarrow_gives_the_install_command(monkeypatch, capsys):
    monkeypatch.setattr(parquet, "find_spec", lambda name: None)
    assert main(["track", "clip.mp4", "-o", "out.parquet"]) == 1
    assert 'pip install ".[parquet]"' in capsys.readouterr().err
    assert len(tracker.track("clip.mp4").to_pandas()) == 5


def test_unknown_group_names_the_choices():
    with pytest.raises(InputError, match=r"columns must be from .*gaze.*got 'gazes'"):
        tracker.track("clip.mp4").to_pandas("pose,gazes")
