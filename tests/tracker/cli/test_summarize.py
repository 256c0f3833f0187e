import os

import av
import pytest

from tests.support.synthetic_results import make_face, read_table, run_summarize, write_results
from tracker.cli.main import main


def write_short_result(path):
    return write_results(path, lambda time: [make_face(blink=time == 1 and ("both", 1, 0.1))], 3)


def test_directories_are_searched_and_other_files_are_reported(tmp_path, capsys):
    for name in ("b/p10.csv", "b/p9.jsonl", "a/p9.parquet", ".hidden/x.csv"):
        write_short_result(tmp_path / name)
    (tmp_path / "participants.csv").write_text("name,age\nA,30\n")
    for _ in range(2):  # the first run's outputs are neither inputs nor protected
        rows, events = run_summarize(tmp_path, tmp_path, tmp_path / "b/p10.csv")
        assert [row["recording"] for row in rows] == ["a/p9.parquet", "b/p9.jsonl", "b/p10.csv"]
        assert [event["recording"] for event in events] == [row["recording"] for row in rows]
        stderr = capsys.readouterr().err
        assert (
            stderr.count("skipped") == 1
            and "participants.csv: skipped" in stderr
            and "3 recordings" in stderr
        )


def test_interrupted_parquet_recording_counts_once(tmp_path):
    write_short_result(tmp_path / "take.parquet.csv")
    (tmp_path / "take.parquet").write_bytes(b"PAR1")
    assert [row["recording"] for row in run_summarize(tmp_path, tmp_path)[0]] == ["take.parquet.csv"]


def test_workers_give_the_same_files(tmp_path):
    for index in range(5):
        write_results(tmp_path / f"results/{index}.csv", seconds=index + 1)
    for jobs in "12":
        run_summarize(tmp_path / jobs, tmp_path / "results", "--jobs", jobs)
    assert all(
        path.read_bytes() == (tmp_path / "2" / path.name).read_bytes() for path in tmp_path.glob("1/*.*[vl]")
    )


def test_unreadable_result_gets_a_row_and_does_not_stop_the_others(tmp_path, capsys):
    write_short_result(tmp_path / "good.csv")
    (tmp_path / "bad.csv").write_text("frame,timestamp\n1,soon\n")
    (bad, good), _ = run_summarize(tmp_path / "out", tmp_path, expected_status=1)
    assert bad["warnings"].startswith("unreadable: line 2") and good["blink_count"] == 1
    assert "bad.csv: line 2: timestamp must be a number" in capsys.readouterr().err


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    names = [
        "=1+1.csv",
        "-2.csv",
        "@a.csv",
        " =b.csv",
        'a;=c,"d".csv',
        "Zoë 顔.csv",
        os.fsdecode(b"\xff.csv"),
    ]
    for name in names:
        write_short_result(tmp_path / "results" / name)
    for rows in run_summarize(tmp_path, tmp_path / "results"):
        expected = {*(f"./{name}" for name in names[:4]), *names[4:6], "./\\udcff.csv"}
        assert {row["recording"] for row in rows} == expected
    assert (tmp_path / "summary.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_edited_output_is_replaced_only_with_force(tmp_path, capsys):
    path = write_short_result(tmp_path / "a.csv")
    (tmp_path / "events.csv").write_text("my events")
    assert main(["summarize", str(path), "-o", str(tmp_path)]) == 1 and "--force" in capsys.readouterr().err
    assert (tmp_path / "events.csv").read_text() == "my events" and not (tmp_path / "summary.csv").exists()
    assert len(run_summarize(tmp_path, path, "--force")[1]) == 1


@pytest.mark.parametrize(
    ("argument", "expected_message"),
    [
        ("absent.csv", "absent.csv: No such file"),
        ("empty", "no .csv, .jsonl, .parquet file"),
        (".", "none of the files"),
        ("notes.csv", "run asmtrack track first"),
    ],
)
def test_no_results_is_an_error_without_outputs(tmp_path, monkeypatch, capsys, argument, expected_message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.csv").write_text("a,b\n")
    assert main(["summarize", argument, "-o", "out"]) == 1
    assert expected_message in capsys.readouterr().err and not list(tmp_path.glob("out/*"))


def test_demo_ends_in_a_report(tmp_path):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    (row,) = read_table(tmp_path / "summary.csv")
    assert row["usable_fraction"] > 0.9 and "demo.csv" in (tmp_path / "report.html").read_text("utf-8")
    with av.open(str(tmp_path / "demo.overlay.mp4")) as container:
        assert container.streams.video[0].frames == row["frame_count"]
