import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.support.live import count_video_frames
from tests.support.synthetic_results import run_summarize
from tests.support.video_files import encode_video, get_packet_ranges, make_images
from tracker.batch import process_executor
from tracker.batch.job import run_job_safely
from tracker.cli import exit_codes
from tracker.cli.commands import track_batch
from tracker.cli.main import main


@pytest.fixture(autouse=True)
def videos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory, count in (("in/a", 6), ("in/b", 9)):
        Path(directory).mkdir(parents=True)
        encode_video(
            Path(directory, "clip.mp4"), make_images()[:count], container_options={"movflags": "+faststart"}
        )


@pytest.fixture
def tracked_directories(monkeypatch):
    """Runs the jobs in this process, which is faster, and lists the directory of each source."""
    directories = []

    def run_locally(jobs, **_):
        for index, job in enumerate(jobs):
            directories.append(job.source.parent.name)
            yield index, run_job_safely(job, lambda *frames: None)

    monkeypatch.setattr(track_batch, "run_in_processes", run_locally)
    return directories


def list_outputs(directory="out"):
    files = (path.relative_to(directory).as_posix() for path in Path(directory).rglob("*") if path.is_file())
    return sorted(name for name in files if not name.startswith(".asmtrack"))


def test_workers_give_the_same_bytes_as_a_single_run(capsys):
    Path("in/[bold]bad.mp4").write_text("not a video")
    assert main(["track", "in", "-o", "out", "--render", "out", "--jobs", "2"]) == exit_codes.FAILED
    stderr = capsys.readouterr().err
    assert stderr.count("[bold]bad.mp4") == 2 and "1 failed, 2 done" in stderr
    assert list_outputs() == ["a/clip.csv", "a/clip.overlay.mp4", "b/clip.csv", "b/clip.overlay.mp4"]
    for directory in "ab":
        assert main(["track", f"in/{directory}/clip.mp4", "-o", "alone.csv"]) == exit_codes.OK
        assert Path("alone.csv").read_bytes() == Path(f"out/{directory}/clip.csv").read_bytes()


def test_dead_worker_fails_only_its_job(capsys):
    encode_video(Path("in/a/crash.mp4"), make_images(2, (200, 120)))
    arguments = [
        "track",
        "in",
        "-o",
        "out",
        "--jobs",
        "1",
        "--detector",
        "tests.support.crashing_detector:detect",
    ]
    assert main(arguments) == exit_codes.FAILED
    assert "crash.mp4: its worker process died (exit status 9)" in capsys.readouterr().err
    assert list_outputs() == ["a/clip.csv", "b/clip.csv"]


def test_interrupted_batch_stops_its_workers_and_keeps_what_is_finished(monkeypatch, capsys):
    import multiprocess

    def interrupt_second_job(jobs, **options):
        events = process_executor.run_in_processes(jobs, **options)
        for index, event in events:
            if index == 1:
                events.throw(KeyboardInterrupt)
            yield index, event

    encode_video(Path("in/b/clip.mp4"), make_images(2, (64, 48))[:1] * 1500)
    monkeypatch.setattr(track_batch, "run_in_processes", interrupt_second_job)
    assert main(["track", "in", "-o", "out", "--render", "out", "--jobs", "1"]) == exit_codes.INTERRUPTED
    assert "1 of 2 files are left" in capsys.readouterr().err
    assert list_outputs() == ["a/clip.csv", "a/clip.overlay.mp4"] and not multiprocess.active_children()


@pytest.mark.parametrize(
    ("change", "options", "expected"),
    [
        (lambda: None, "", ""),
        (lambda: None, "--jobs 3", ""),
        (lambda: None, "--force", "ab"),
        (lambda: None, "--max-faces 2", "ab"),
        (lambda: None, "--end 0.1", "ab"),
        (lambda: None, "--format jsonl", "ab"),
        (lambda: None, "--render out", "ab"),
        (lambda: shutil.copy("in/a/clip.mp4", "in/b/clip.mp4"), "", "b"),
        (lambda: Path("out/a/clip.csv").unlink(), "", "a"),
        (lambda: os.utime("out/a/clip.csv", (0, 0)), "", "a"),
        (lambda: Path("out/.asmtrack/b/clip.json").write_text("[]"), "", "b"),
    ],
)
def test_rerun_redoes_only_what_changed(tracked_directories, change, options, expected):
    assert main(["track", "in", "-o", "out"]) == exit_codes.OK
    change()
    assert main(["track", "in", "-o", "out", *options.split()]) == exit_codes.OK
    assert "".join(tracked_directories[2:]) == expected


def count_rows(directory="out"):
    return {
        name: len(pd.read_csv(Path(directory, name)))
        for name in list_outputs(directory)
        if name.endswith(".csv")
    }


def test_users_table_keeps_its_name_even_with_force(tracked_directories):
    Path("in/a/clip.csv").write_text("notes\n")
    assert main(["track", "in/a", "-o", "in/a", "--force"]) == exit_codes.OK
    assert count_rows("in/a") == {"clip.csv": 0, "clip.mp4.csv": 6}


def test_edited_result_fails_its_job_until_forced(tracked_directories, capsys):
    main(["track", "in", "-o", "out"])
    Path("out/a/clip.csv").write_text("edited\n")
    assert main(["track", "in", "-o", "out", "--end", "0.1"]) == exit_codes.FAILED
    assert "--force" in capsys.readouterr().err and count_rows() == {"a/clip.csv": 0, "b/clip.csv": 3}
    assert main(["track", "in", "-o", "out", "--force"]) == exit_codes.OK
    assert count_rows() == {"a/clip.csv": 6, "b/clip.csv": 9}


def test_concurrent_batches_use_different_names(tracked_directories, monkeypatch):
    def start_second_batch(jobs, run_locally=track_batch.run_in_processes, **_):
        monkeypatch.setattr(track_batch, "run_in_processes", run_locally)
        assert main(["track", "in/b", "-o", "out"]) == exit_codes.OK
        yield from run_locally(jobs)

    monkeypatch.setattr(track_batch, "run_in_processes", start_second_batch)
    assert main(["track", "in/a", "-o", "out"]) == exit_codes.OK
    assert count_rows() == {"clip.csv": 6, "clip.mp4.csv": 9}


@pytest.mark.parametrize("corrupt", [lambda path: path.write_text(""), Path.unlink])
def test_corrupt_record_does_not_release_its_name(tracked_directories, corrupt):
    main(["track", "in/a", "-o", "out"])
    corrupt(Path("out/.asmtrack/clip.json"))
    assert [main(["track", source, "-o", "out"]) for source in ("in/b", "in/a")] == [exit_codes.OK] * 2
    assert count_rows() == {"clip.csv": 6, "clip.mp4.csv": 9}


@pytest.mark.parametrize("is_name_assigned", [False, True])
def test_shared_render_directory_keeps_the_first_video(tracked_directories, is_name_assigned):
    main(["track", "in/a", "-o", "out_a", "--render", "videos"])
    if is_name_assigned:
        main(["track", "in/b", "-o", "out_b"])
    status = main(["track", "in/b", "-o", "out_b", "--render", "videos"])
    assert status == (exit_codes.FAILED if is_name_assigned else exit_codes.OK)
    assert count_video_frames("videos/clip.overlay.mp4") == 6
    assert len(list_outputs("videos")) == 2 - is_name_assigned


def test_video_with_an_unknown_suffix_is_tracked(tracked_directories):
    shutil.copy("in/b/clip.mp4", "in/a/camcorder.xyz")
    assert main(["track", "in/a", "-o", "out"]) == exit_codes.OK
    assert count_rows() == {"camcorder.csv": 9, "clip.csv": 6}


def test_batch_with_no_result_does_not_name_an_output_directory(tracked_directories, capsys):
    assert main(["track", "./absent", "-o", "out/"]) == exit_codes.FAILED
    assert capsys.readouterr().err.splitlines()[-1] == "1 failed" and not Path("out").exists()


def test_moved_inputs_are_still_finished(tracked_directories):
    main(["track", "in", "-o", "out"])
    Path("in").rename("moved")
    assert main(["track", "moved", "-o", "out"]) == exit_codes.OK
    assert len(tracked_directories) == 2 and list_outputs() == ["a/clip.csv", "b/clip.csv"]
    assert main(["track", "moved", "-o", "out", "--end", "0.1"]) == exit_codes.OK
    assert count_rows() == {"a/clip.csv": 3, "b/clip.csv": 3}


def test_later_run_does_not_take_an_earlier_result_for_its_own(tracked_directories):
    for directory in "ab":
        main(["track", f"in/{directory}/clip.mp4", "-o", "out"])
    assert [len(pd.read_csv(f"out/{name}")) for name in list_outputs()] == [6, 9]


def test_outputs_beside_the_inputs_are_not_taken_for_inputs(tracked_directories):
    for _ in range(2):
        assert main(["track", "in", "-o", "in", "--render", "in"]) == exit_codes.OK
    assert len(tracked_directories) == 2


def test_damage_is_still_reported_on_a_rerun(tracked_directories, capsys):
    os.truncate("in/b/clip.mp4", get_packet_ranges("in/b/clip.mp4")[5][0])
    assert [main(["track", "in", "-o", "out"]) for _ in range(2)] == [exit_codes.DAMAGED] * 2
    assert len(tracked_directories) == 2 and "skipped, damaged" in capsys.readouterr().err


def test_summary_repeats_the_warnings_of_a_truncated_video(tracked_directories):
    path = Path("in/b/clip.mp4")
    path.write_bytes(path.read_bytes()[: get_packet_ranges(path)[6][0]])
    assert main(["track", "in", "-o", "out"]) == exit_codes.DAMAGED
    rows, _ = run_summarize(Path("study"), "out")
    assert ["truncated" in row["warnings"] for row in rows] == [False, True]


def test_raw_stream_is_named_unless_a_rate_is_given(tracked_directories, capsys):
    encode_video(Path("in/raw.h264"))
    for options in ([], ["--fps", "30"]):
        assert main(["track", "in/raw.h264", "-o", "out", *options]) == exit_codes.OK
        assert ("raw.h264 has no timestamps" in capsys.readouterr().err) == (not options)


@pytest.mark.parametrize(
    "model", ["missing.asm", Path(__file__).parents[2] / "compatibility/version_1/profile.asm"]
)
def test_unusable_model_is_reported_once(tracked_directories, capsys, model):
    assert main(["track", "in", "-o", "out", "--model", str(model), "--columns", "pose"]) == exit_codes.FAILED
    assert len(tracked_directories) == len(capsys.readouterr().err.splitlines()) == 1
