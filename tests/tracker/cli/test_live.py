import json
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import cv2
import pandas as pd
import pytest

from tests.support.live import (
    NO_DISPLAY,
    TIMEOUT_SECONDS,
    CameraServer,
    build_environment,
    connect_client,
    count_video_frames,
    encode_jpeg,
    focus_window,
    limit_file_size,
    live_command,
    virtual_display,
    wait_until,
    xdotool,
)
from tracker import Neutral, demo_clip
from tracker.cli.main import main
from tracker.sinks.vmc import Vmc

DEMO = Path(__file__).parents[3] / "demo"
SIZE = (320, 240)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("live") / "clip.mp4"
    demo_clip.write_clip(path, 20, SIZE)
    return path


@pytest.fixture(autouse=True)
def use_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")


def run_live(*arguments):
    return main(["live", "--headless", "--port", "0", *map(str, arguments)])


def test_file_goes_to_stdout_and_an_avatar_and_its_neutral_face_reloads(clip, capfd):
    with socket.socket(type=socket.SOCK_DGRAM) as avatar:
        avatar.bind(("127.0.0.1", 0))
        avatar.settimeout(TIMEOUT_SECONDS)
        assert run_live(clip, "-o", "-", "--save-neutral", "me.json", "--vmc", avatar.getsockname()[1]) == 0
        assert b"/VMC/Ext/Bone/Pos" in avatar.recv(2**16)
    out, stderr = capfd.readouterr()
    last = json.loads(out.splitlines()[-1])
    assert last["frame"] == 20 and len(last["faces"][0]["points"]) == 68 and "dropped" in stderr
    assert run_live(clip, "--neutral", "me.json", "--save-neutral", "me.json", "-o", "out.csv") == 0
    assert pd.read_csv("out.csv").jawOpen.iloc[-1] < 0.2


def test_stream_with_no_display_serves_the_demo_client_and_ctrl_c_keeps_the_recordings():
    images = [encode_jpeg(image) for image in demo_clip.generate_images(20, SIZE)]
    with CameraServer(images, (20, "close")) as camera:
        url = camera.url.replace("//", "//admin:hunter2@")
        with live_command(url, "-o", "out.jsonl", "--render", "out.mp4") as run:
            command = [sys.executable, DEMO / "feed_client.py", run.feed]
            with (
                subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo,
                connect_client(run.feed) as feed,
            ):
                try:
                    assert ", face " in demo.stdout.readline()
                    wait_until(lambda: len(camera.requests) > 1)
                    message = feed.recv(TIMEOUT_SECONDS)
                    run.process.send_signal(signal.SIGINT)  # Ctrl-C pressed twice
                    stderr = run.interrupt()
                    assert demo.wait(TIMEOUT_SECONDS) == 0
                finally:
                    demo.kill()
    assert run.process.returncode == 0
    assert "Reconnecting" in stderr and "hunter2" not in stderr and "Traceback" not in stderr
    assert "serving only the page" in stderr or sys.platform != "linux"
    lines = Path("out.jsonl").read_text().splitlines()
    assert message in lines and count_video_frames("out.mp4") == len(lines)


def test_ctrl_c_ends_a_wait_for_a_silent_stream_and_preserves_an_earlier_recording():
    Path("out.csv").write_text("earlier")
    with CameraServer([], (0, "silence")) as camera:
        options = ["--headless", "--port", "0", "--timeout", "600", "-o", "out.csv", "--force"]
        with subprocess.Popen(
            [sys.executable, "-m", "tracker.cli.main", "live", camera.url, *options]
        ) as run:
            try:
                wait_until(lambda: camera.requests, 6 * TIMEOUT_SECONDS)
                run.send_signal(signal.SIGINT)
                assert run.wait(TIMEOUT_SECONDS) == 130
            finally:
                run.kill()
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]


def test_failure_in_mid_run_keeps_the_recording(clip, monkeypatch):
    def write(self, frame, result):
        if Path("seen").exists():
            raise RuntimeError("a fault")
        Path("seen").touch()

    monkeypatch.setattr(Vmc, "write", write)  # so nothing is sent
    with pytest.raises(RuntimeError, match="a fault"):
        run_live(clip, "--loop", "--vmc", "-o", "out.csv")
    assert len(pd.read_csv("out.csv")) == 1


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["987"], "cannot find camera 987"),
        (["missing.mp4"], "missing.mp4: No such file"),
        (["CLIP", "--render", "CLIP"], "would overwrite the input"),
        (["CLIP", "--save-neutral", "CLIP"], "would overwrite the input"),
        (["CLIP", "--save-neutral", "/dev/null/me.json"], "cannot write /dev/null/me.json"),
        (["CLIP", "--timeout", "0"], "timeout must be"),
        (["CLIP", "--allow-origin", "*"], "not an origin"),
        (["CLIP", "--port", "BUSY"], "is in use"),
    ],
)
def test_bad_input_gets_one_line(clip, capsys, arguments, expected_message):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        values = {"CLIP": clip, "BUSY": busy.getsockname()[1]}
        assert run_live(*(values.get(word, word) for word in arguments)) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_message in line


@pytest.mark.parametrize("option", ["-o take.csv", "--render take.mp4", "--save-neutral me.json"])
def test_earlier_recording_is_replaced_only_with_force(clip, capsys, option):
    assert run_live(clip, *option.split()) == 0
    path = Path(option.split()[1])
    expected = path.read_bytes(), path.stat().st_mtime_ns
    assert run_live(clip, *option.split()) == 1 and "--force" in capsys.readouterr().err
    assert (path.read_bytes(), path.stat().st_mtime_ns) == expected
    assert run_live(clip, *option.split(), "--force") == 0 and path.stat().st_mtime_ns != expected[1]


@pytest.mark.parametrize(("video", "table_options"), [("out.mp4", []), ("out.mkv", ["-o", "out.csv"])])
def test_full_disk_keeps_whole_rows_and_whole_frames(clip, capsys, video, table_options):
    with limit_file_size(50_000):
        assert run_live(clip, "--loop", "--render", video, *table_options) == 1
    assert "File too large; the frames recorded so far are kept" in capsys.readouterr().err
    assert count_video_frames(video) > 0
    if table_options:
        assert Path("out.csv").read_text().endswith("\n") and len(pd.read_csv("out.csv")) > 0


def test_recordings_continue_after_a_display_loss(clip):
    options = "--loop", "-o", "out.csv", "--render", "out.mp4", "--save-neutral", "me.json"
    with (
        ExitStack() as x_server,
        live_command(clip, *options, env=x_server.enter_context(virtual_display())) as run,
    ):
        wait_until(lambda: len(Path("out.csv").read_text().splitlines()) > 30 and Path("me.json").exists())
        x_server.close()
        line_count = len(Path("out.csv").read_text().splitlines())
        wait_until(lambda: len(Path("out.csv").read_text().splitlines()) > line_count + 10)
        stderr = run.interrupt()
    assert run.process.returncode == 0 and stderr.count("The display was lost") == 1
    assert len(pd.read_csv("out.csv")) == count_video_frames("out.mp4")
    assert Neutral.load("me.json").measures


def test_q_ends_the_command_and_keeps_the_recording(clip):
    with virtual_display() as display, live_command(clip, "--loop", "-o", "out.csv", env=display) as run:
        focus_window(display)
        xdotool(display, "key", "n", "q")
        assert run.process.wait(TIMEOUT_SECONDS) == 0
    assert pd.read_csv("out.csv").success.mean() > 0.5


def test_overlay_demo_opens_a_window_that_q_closes():
    with (
        virtual_display() as display,
        CameraServer([encode_jpeg(*demo_clip.generate_images(1, SIZE))]) as camera,
    ):
        command = [sys.executable, DEMO / "webcam_overlay.py", camera.url]
        with subprocess.Popen(command, env=build_environment(display)) as demo:
            try:
                assert camera.address in xdotool(display, "getwindowname", focus_window(display))
                xdotool(display, "key", "q")
                assert demo.wait(TIMEOUT_SECONDS) == 0
            finally:
                demo.kill()


def test_csv_demo_writes_a_table_and_a_plot(clip):
    command = [sys.executable, DEMO / "video_to_csv.py", clip, "out.csv"]
    subprocess.run(command, check=True, env=build_environment(NO_DISPLAY))
    table = pd.read_csv("out.csv")
    assert len(table) == 20 and table.eyeBlinkLeft.between(0, 1).any()
    assert cv2.imread("out.png").std() > 10
