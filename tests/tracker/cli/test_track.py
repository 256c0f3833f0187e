import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import cv2
import numpy as np
import pandas as pd
import pytest

import tracker
from asm.errors import InputError
from tests.support.live import limit_file_size
from tests.support.video_files import decode_all_frames, encode_video, get_packet_ranges, make_images
from tracker import schema
from tracker.cli import exit_codes
from tracker.cli.console import escape_control_characters
from tracker.cli.main import COMMANDS, main
from tracker.sinks.video import VideoSink

COMMAND = [sys.executable, "-m", "tracker.cli.main"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture
def clip(tmp_path, monkeypatch):
    """Twelve frames with a face and three without, in the working directory."""
    monkeypatch.chdir(tmp_path)
    blank = np.full_like(make_images()[0], 90)
    return encode_video(
        tmp_path / "clip.mp4", [*make_images(), *[blank] * 3], container_options={"movflags": "+faststart"}
    )


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_every_frame_has_a_row_that_pandas_reads(clip, capsys):
    assert main(["track", "clip.mp4", "-o", "out.csv", "--online"]) == exit_codes.OK
    assert "15 frames, 12 with a face" in capsys.readouterr().err
    table = pd.read_csv("out.csv")
    assert table["frame"].tolist() == list(range(1, 16))
    assert table["success"].tolist() == [1] * 12 + [0] * 3
    assert all(dtype.kind in "if" for dtype in table.dtypes)
    np.testing.assert_allclose(table["timestamp"], np.arange(15) / 30, atol=1e-6)
    with tracker.track(clip) as results:
        points = np.array([face.points for result in results for face in result.faces])
    np.testing.assert_allclose(table.loc[:11, "y_0":"y_67"], points[..., 1], atol=0.0051)
    assert table.loc[12:, "pose_Tx":].isna().all(axis=None)


def test_default_is_the_second_pass_and_the_render_gets_the_written_values(clip, monkeypatch):
    rendered, write = [], VideoSink.write
    monkeypatch.setattr(
        VideoSink,
        "write",
        lambda self, frame, result: (rendered.append((frame.number, result)), write(self, frame, result)),
    )
    assert main(["track", "clip.mp4", "-o", "out.jsonl", "--render", "out.mp4", "--start", "0.1"]) == 0
    written = [json.loads(line) for line in (clip.parent / "out.jsonl").read_text().splitlines()]
    assert written == [result.to_dict() for result in tracker.analyze(clip, start=0.1)]
    assert written != [result.to_dict() for result in tracker.track(clip, start=0.1)]
    assert [(line["frame"], line) for line in written] == [
        (number, result.to_dict()) for number, result in rendered
    ]


def test_repeated_columns_options_accumulate(clip):
    assert main(["track", "clip.mp4", "-o", "out.csv", "--columns", "pose", "--columns", "gaze"]) == 0
    assert list(pd.read_csv("out.csv"))[5:] == [*schema.POSE_NAMES, "person_id", *schema.GAZE_NAMES]


def test_span_goes_to_stdout_as_json_lines(clip, capsys):
    assert main(["track", "clip.mp4", "-o", "-", "--start", "0:00.1", "--end", "0.2"]) == exit_codes.OK
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(line["frame"], line["timestamp"]) for line in lines] == [(4, 0.1), (5, 0.133333), (6, 0.166667)]
    assert np.shape(lines[0]["faces"][0]["points"]) == (68, 2)


def test_render_shows_the_points(clip):
    assert main(["track", "clip.mp4", "-o", "out.jsonl", "--render", "new/out.mov"]) == exit_codes.OK
    chin = json.loads((clip.parent / "out.jsonl").read_text().splitlines()[0])["faces"][0]["points"][8]
    change = cv2.absdiff(decode_all_frames("new/out.mov")[0][0].gray, decode_all_frames(clip)[0][0].gray)
    x, y = np.rint(chin).astype(int)
    assert change[y - 2 : y + 3, x - 2 : x + 3].max() > 50 > change[-20:, -20:].max()
    assert main(["track", "clip.mp4", "--render", "id.mp4", "--draw", "id,pupils"]) == exit_codes.OK
    assert (
        cv2.absdiff(decode_all_frames("id.mp4")[0][0].gray, decode_all_frames(clip)[0][0].gray)[
            y - 2 : y + 3, x - 2 : x + 3
        ].max()
        < 50
    )


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("missing.mp4 -o old.csv --force", "missing.mp4: No such file"),
        ("bad.asm -o old.csv --force", "bad.asm: not a video"),
        ("clip.mp4 -o new.csv --model bad.asm", "bad.asm"),
        ("clip.mp4 -o old.csv --force --start 99", "after the last frame"),
        ("clip.mp4 -o old.csv --fps nan", "fps"),
        ("clip.mp4 -o old.csv --render clip.mp4", "would overwrite the input"),
        ("clip.mp4 -o old.csv --render link.mp4", "would overwrite the input"),
        ("old.csv -o old.csv", "would overwrite the input"),
        ("clip.mp4 -o old.csv --render out.gif", "must end in .mp4"),
        ("clip.mp4 -o out.xlsx", "must end in .csv"),
        ("clip.mp4 -o old.csv --format jsonl", "does not match"),
        ("clip.mp4 -o old.csv/out.csv", "old.csv is a file, expected a directory"),
        ("clip.mp4 -o old.csv", "old.csv exists and is not an unedited"),
        ("--render original.mp4 clip.mp4", "original.mp4 exists and is not an unedited"),
        ("clip.mp4 --force --render new/../clip.mp4", "would overwrite the input"),
        ("[l]*.mp4 -o new.csv", "[l]*.mp4: No such file"),
        ("*.mp4 -o new.csv", "3 sources need"),
        ("clip.mp4 link.mp4 -o old.csv", "need an output directory"),
        ("clip.mp4 -o directory --render out.mp4", "must both be directories"),
        ("clip.mp4 -o new.csv --draw mesh", "needs --render"),
        ("clip.mp4", "no output given"),
    ],
)
def test_invalid_argument_prints_one_error_and_preserves_outputs(clip, capsys, arguments, expected_message):
    (clip.parent / "old.csv").write_text("earlier result")
    (clip.parent / "bad.asm").write_text("not a model")
    os.link(clip, "link.mp4")
    shutil.copyfile(clip, "original.mp4")
    before = {path: path.read_bytes() for path in clip.parent.iterdir()}
    assert main(["track", *arguments.split()]) == exit_codes.FAILED
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_message in line
    assert {path: path.read_bytes() for path in clip.parent.iterdir()} == before


@pytest.mark.parametrize("prefix", ["rtsp:/", "rtsp//", "", " rtsp:/", "rtps:"])
@pytest.mark.parametrize(
    "command",
    [
        "track URL -o out.csv",
        "track URL clip.mp4 -o out.csv",
        "track clip.mp4 -o out.csv --model URL",
        "track clip.mp4 -o out.csv --neutral=URL",
        "track clip.mp4 --start URL",
        "live clip.mp4 URL",
        "live URL",
        "fit URL -o out",
        "eval URL",
        "train URL -o out.asm",
        "show URL",
        "summarize URL -o out",
        "URL",
    ],
)
def test_password_in_a_malformed_url_is_never_printed(clip, capsys, command, prefix):
    url = f"{prefix}admin:hunter2@127.0.0.1/stream"
    with suppress(SystemExit):
        assert main([word.replace("URL", url) for word in command.split()]) == exit_codes.FAILED
    stdout, stderr = capsys.readouterr()
    assert stderr and "hunter2" not in stdout + stderr


def test_password_is_in_no_batch_output_or_exception(clip, capsys):
    url = "rtsp:/admin:hunter2@127.0.0.1"
    assert main(["track", url, "-o", "out/", "--jobs", "1"]) == exit_codes.FAILED
    with pytest.raises(InputError) as error:
        tracker.track(url)
    assert "hunter2" not in f"{capsys.readouterr()} {error.value} {list(clip.parent.rglob('*'))}"


def test_damaged_file_has_a_status_of_its_own(clip, capsys):
    clip.write_bytes(clip.read_bytes()[: get_packet_ranges(clip)[9][0] + 5])
    assert main(["track", "clip.mp4", "-o", "out.csv", "--render", "out.mp4"]) == exit_codes.DAMAGED
    assert "clip.mp4: the file is truncated" in capsys.readouterr().err
    assert len(pd.read_csv("out.csv")) == len(decode_all_frames("out.mp4")[0]) == 9


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_stopped_run_leaves_the_earlier_result(clip, name):
    """The input is a pipe that stays open, so the run cannot finish first."""
    (old := clip.parent / "old.csv").write_text("earlier result")
    command = [*COMMAND, "track", "-", "-o", "old.csv", "--render", "new.mp4", "--force"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(
            encode_video(clip.with_suffix(".y4m"), make_images() * 2, codec="rawvideo").read_bytes()
        )
        process.stdin.flush()
        deadline = time.monotonic() + 60
        while len(list(clip.parent.glob(".*.partial"))) < 2:
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)
        time.sleep(0.1)
        process.send_signal(signal.Signals[name])
        code, stderr = process.wait(60), process.stderr.read()
    assert old.read_text() == "earlier result" and not (clip.parent / "new.mp4").exists()
    if name != "SIGKILL":
        assert (
            code == exit_codes.INTERRUPTED
            and stderr.endswith(b"asmtrack: interrupted\n")
            and b"Traceback" not in stderr
        )
        assert list_names(clip.parent) == ["clip.mp4", "clip.y4m", "old.csv"]


@posix
@pytest.mark.parametrize("outputs", ["-o old.csv", "--render old.mp4"])
def test_full_disk_leaves_the_earlier_result(clip, capsys, outputs):
    (old := clip.parent / outputs.split()[1]).write_text("earlier result")
    with limit_file_size(4096):
        code = main(["track", "clip.mp4", "--force", *outputs.split()])
    assert code == exit_codes.FAILED and f"cannot write {old.name}: File too large" in capsys.readouterr().err
    assert old.read_text() == "earlier result" and list_names(clip.parent) == ["clip.mp4", old.name]


@posix
def test_closed_pipe_ends_quietly(clip):
    list(tracker.track(clip))
    reader, writer = os.pipe()
    os.close(reader)
    completed = subprocess.run(
        [*COMMAND, "track", "clip.mp4", "-o", "-"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (completed.returncode, completed.stderr) == (exit_codes.CLOSED_PIPE, b"")


def list_imported_packages(*arguments):
    script = (
        "import sys\nfrom tracker.cli.main import main\ntry: main()\n"
        "finally: print('\\n', *{name.split('.')[0] for name, module in sys.modules.items() if module})"
    )
    completed = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    return set(completed.stdout.splitlines()[-1].split())


def test_tracking_to_csv_imports_nothing_that_it_does_not_need(clip):
    imported = list_imported_packages("track", "clip.mp4", "-o", "out.csv")
    assert "numba" in imported
    assert not imported & {"cv2", "jax", "matplotlib", "PIL", "pygame", "rich", "scipy", "websockets"}


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_imports_nothing_heavy(command):
    assert not list_imported_packages(*command.split(), "--help") & {"av", "cv2", "numba", "numpy", "rich"}


def test_file_name_is_printed_without_control_characters():
    assert escape_control_characters("[red]顔\x1b[2J\n\udce9") == r"[red]顔\x1b[2J\n\udce9"


def test_demo_runs_twice_in_a_row(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [main(["demo"]) for _ in range(2)] == [exit_codes.OK] * 2
    table = pd.read_csv("asmtrack-demo/demo.csv")
    assert table["success"].all() and np.ptp(table["x_30"]) > 100
