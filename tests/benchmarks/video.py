"""The memory and the scaling of `asmtrack track` as a whole process. For Linux.

python -m tests.benchmarks.video [memory] [long] [batch]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import av

from tracker.demo_clip import RATE, write_clip

ASMTRACK = [sys.executable, "-m", "tracker.cli.main"]
DECODE = """
import av, numpy, sys
with av.open(sys.argv[1]) as container:
    container.streams.video[0].codec_context.thread_type = "AUTO"
    for frame in container.decode(video=0):
        pass
"""
RUN_AND_PRINT_STATUS = "from tracker.cli.main import main; main(); print(open('/proc/self/status').read())"
LOOP_FRAME_COUNT = 6 * RATE


def write_looped_clip(directory, frame_count, size=(640, 480)):
    """Write the demo clip with its packets repeated to `frame_count`, and return its path."""
    period = min(frame_count, LOOP_FRAME_COUNT)
    write_clip(loop_path := directory / "loop.mp4", period, size)
    path = directory / f"{size[1]}p-{frame_count}.mp4"
    with av.open(str(loop_path)) as source, av.open(str(path), "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux() if packet.size]
        for index in range(frame_count):
            packet = packets[index % period]
            packet.pts = packet.dts = round(index / RATE / packet.time_base)
            packet.stream = stream
            output.mux(packet)
    return path


def measure_wall_time(command, cores):
    """Return the shorter of two runs of `command` on these CPU cores, in seconds."""

    def run_command():
        subprocess.run(
            command, check=True, capture_output=True, preexec_fn=lambda: os.sched_setaffinity(0, cores)
        )

    return min(timeit.repeat(run_command, number=1, repeat=2))


def parse_megabytes(status, field):
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def measure_peak_memory(directory):
    for frame_count, size in ((300, (640, 480)), (60, (3840, 2160))):
        path = write_looped_clip(directory, frame_count, size)
        for option, name in (("-o", "out.csv"), ("--render", "out.mp4")):
            command = [
                sys.executable,
                "-c",
                RUN_AND_PRINT_STATUS,
                "track",
                path,
                option,
                directory / name,
                "--force",
            ]
            status = subprocess.run(command, check=True, capture_output=True, text=True).stdout
            peak = parse_megabytes(status, "VmHWM")
            print(f"peak memory at {size[0]}x{size[1]}, {option} {name}: {peak:.0f} MB")


def measure_long_run(directory, frame_count=100_000, step=10_000):
    command = [*ASMTRACK, "track", write_looped_clip(directory, frame_count + 1_000), "-o", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        start_time = time.perf_counter()
        for index, _ in enumerate(process.stdout):
            if index % step == 0:
                resident = parse_megabytes(Path(f"/proc/{process.pid}/status").read_text(), "VmRSS")
                milliseconds = (time.perf_counter() - start_time) / step * 1e3
                print(
                    f"after {index:,} frames: {resident:.1f} MB"
                    + f", {milliseconds:.3f} ms per frame" * (index > 0)
                )
                start_time = time.perf_counter()


def measure_batch_scaling(directory, clip_count=60):
    (input_directory := directory / "clips").mkdir()
    path = write_looped_clip(directory, 10 * RATE)
    for index in range(clip_count):
        shutil.copy(path, input_directory / f"{index}.mp4")
    cores = sorted(os.sched_getaffinity(0))[:2]
    command = [*ASMTRACK, "track", input_directory, "-o", directory / "out", "--force", "--jobs"]
    serial, parallel = (measure_wall_time([*command, str(count)], cores[:count]) for count in (1, 2))
    print(f"{clip_count} clips: one worker {serial:.1f} s, two {parallel:.1f} s, {serial / parallel:.2f}x")


if __name__ == "__main__":
    SECTIONS = {"memory": measure_peak_memory, "long": measure_long_run, "batch": measure_batch_scaling}
    for section in sys.argv[1:] or SECTIONS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            SECTIONS[section](Path(temporary_directory))
