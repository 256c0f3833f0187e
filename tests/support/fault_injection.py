"""Runs commands in forks of one warmed-up process, and injects a fault at a seeded Python call of each.

python -m tests.support.fault_injection DIRECTORY RUN_COUNT [SEED] prints one JSON line for each run.
"""

import json
import math
import mmap
import os
import random
import resource
import shutil
import signal
import sys
import traceback
from contextlib import suppress
from itertools import product
from pathlib import Path

from tracker.cli import runtime

runtime.prepare(tracking=True)

import av  # noqa: E402

from asm import parallel, signals  # noqa: E402
from tests.support.live import TIMEOUT_SECONDS  # noqa: E402
from tracker import Neutral, demo_clip  # noqa: E402
from tracker.cli.main import main  # noqa: E402
from tracker.media.encoder import VideoWriter  # noqa: E402
from tracker.session import Tracking  # noqa: E402
from tracker.sources import playback  # noqa: E402

COMMANDS = {
    "track": "track in/a.mp4 -o result.csv --render result.mp4",
    "live": "live in/a.mp4 --headless --port 0 -o take.csv --render take.mp4 --save-neutral me.json",
    "batch": "track in -o in --render videos --jobs 2",
}
FAULTS = ("SIGINT", "SIGTERM", "SIGHUP", "repeated SIGINT", "repeated SIGHUP", "SIGKILL", "write error")
FRAME_COUNT, FRAME_RATE = 10, 5
CALL_COUNT, TRACKED_FRAME_COUNT, IS_INJECTED = range(3)
shared = memoryview(mmap.mmap(-1, 24)).cast("q")
"""Counters that the forks, and their workers, write."""


def create_inputs():
    """Two clips, a user's table, an earlier recording, and earlier results that a run may replace."""
    Path("in").mkdir()
    with VideoWriter(Path("in/a.mp4")) as writer:
        for index, image in enumerate(demo_clip.generate_images(FRAME_COUNT, (128, 96))):
            writer.write(image, index / FRAME_RATE)
    shutil.copyfile("in/a.mp4", "in/b.mp4")
    Path("in/b.csv").write_text("a user's table\n")
    assert main([*COMMANDS["track"].split(), "--end", "0.5"]) == 0
    assert main(COMMANDS["live"].replace("take", "earlier").replace("me.json", "earlier.json").split()) == 0


def pace_quickly(frames, stop):
    for frame in frames:
        stop.wait(0.002)
        yield frame


def inject_fault(fault, size_limit):
    shared[IS_INJECTED] = 1
    if fault == "write error":
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
    else:
        os.killpg(0, signal.Signals[fault.split()[-1]])  # as a terminal does


def run_child(command, fault, call_indices, size_limit):
    def count_call(frame, event, argument):
        if frame.f_code is Tracking._track_frame.__code__ and event == "return" and argument is not None:
            shared[TRACKED_FRAME_COUNT] += 1
        if event == "call":
            shared[CALL_COUNT] += 1
            if shared[CALL_COUNT] in call_indices:
                inject_fault(fault, size_limit)

    os.setsid()
    signal.alarm(round(3 * TIMEOUT_SECONDS))
    runtime.prepare(tracking=True)
    sys.setprofile(count_call)
    try:
        status = main(COMMANDS[command].split())
        runtime.finish()
        return status
    except KeyboardInterrupt:  # while the arguments are parsed, before any file is opened
        return 130
    finally:
        sys.setprofile(None)


def run_in_fork(command, fault=None, call_indices=(), size_limit=0):
    """Return the exit status and stderr of a run in a new copy of the inputs."""
    os.chdir("..")
    shutil.rmtree("run", ignore_errors=True)
    os.chdir(shutil.copytree("template", "run"))
    shared[CALL_COUNT] = shared[TRACKED_FRAME_COUNT] = shared[IS_INJECTED] = 0
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        status = 99
        try:
            os.dup2(writer, 2)
            status = run_child(command, fault, call_indices, size_limit)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        stderr = pipe.read()
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), stderr


def read_visible_files():
    paths = (path for path in Path().rglob("*") if path.is_file())
    return {str(path): path.read_bytes() for path in paths if not any(part[0] == "." for part in path.parts)}


def read_video_times(path, may_be_truncated):
    times = []
    with av.open(path) as container, suppress(*[av.InvalidDataError] * may_be_truncated):
        for frame in container.decode(video=0):
            times.append(frame.time)
    return times


def check_results(files, initial_files, complete_files):
    """Each file is as it was, or is the complete result of an undisturbed run."""
    assert initial_files.keys() <= files.keys(), "an earlier file is gone"
    for name, content in files.items():
        assert content in (initial_files.get(name), complete_files.get(name)), f"{name} is partial or changed"


def check_recording(files, fault):
    """The recordings hold every frame but the one in progress; after a crash the video may lack a second."""
    table, video, neutral = (files.pop(name, b"") for name in ("take.csv", "take.mp4", "me.json"))
    header, *rows = [line.split(b",") for line in table.splitlines()] or [[]]
    assert table[-1:] in (b"", b"\n") and all(len(row) == len(header) for row in rows), "a row is incomplete"
    is_crash = fault in ("SIGKILL", "write error")
    assert len(rows) >= shared[TRACKED_FRAME_COUNT] - is_crash, "rows are missing"
    times = read_video_times("take.mp4", is_crash) if video else []
    if not is_crash:
        assert len(times) == len(rows), "frames are missing"
        assert neutral or not any(row[4] == b"1" for row in rows), "the neutral face is missing"
    assert len(times) >= len(rows) - FRAME_RATE, "more than a second of frames is missing"
    assert not neutral or Neutral.load("me.json")


def run_all(directory, run_count, seed):
    parallel.START_METHOD, playback.pace_frames = "fork", pace_quickly
    signals.FORCE_QUIT_DELAY = math.inf  # under load, a repeated signal could come later than the real delay
    (directory / "template").mkdir()
    os.chdir(directory / "template")
    create_inputs()
    with suppress(SystemExit):  # imports what a batch needs
        main(["track", "in/b.mp4", "-o", str(directory / "warm-up/")])
    initial_files, complete_files, call_counts = read_visible_files(), {}, {}
    for command in COMMANDS:
        status, stderr = run_in_fork(command)
        assert status == 0, stderr
        complete_files[command], call_counts[command] = read_visible_files(), shared[CALL_COUNT]
    assert complete_files["batch"]["in/b.csv"] == initial_files["in/b.csv"]
    rng, injected_count, cases = random.Random(seed), 0, list(product(COMMANDS, FAULTS))
    while injected_count < run_count:
        command, fault = cases[injected_count % len(cases)]
        call_index = rng.randrange(1, call_counts[command])
        call_indices = {call_index, *[call_index + rng.randrange(1, 300)] * fault.startswith("repeated")}
        status, stderr = run_in_fork(command, fault, call_indices, rng.randrange(12_000))
        injected_count += shared[IS_INJECTED]
        error = None
        try:
            files = read_visible_files()
            if command == "live":
                check_recording(files, fault)
            check_results(files, initial_files, complete_files[command])
            assert "Traceback" not in stderr and status in (0, 1, 130, -signal.SIGKILL), stderr
            assert fault == "SIGKILL" or not list(Path().rglob("*.partial")), "a temporary file is left"
            assert status or command == "live" or files == complete_files[command], "exit 0 with no result"
        except (AssertionError, av.FFmpegError, ValueError) as exception:
            error = f"call {call_index} of {call_counts[command]}: {exception}"
        if shared[IS_INJECTED]:
            print(
                json.dumps({"command": command, "fault": fault, "status": status, "error": error}), flush=True
            )


if __name__ == "__main__":
    run_all(Path(sys.argv[1]).absolute(), int(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 0)
