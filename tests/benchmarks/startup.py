"""Start-up, the first run and the cost above decoding, for whole processes. Run it on an idle machine.

python -m tests.benchmarks.startup [warm] [cold] [decoding]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks import DATA
from tests.benchmarks.video import ASMTRACK, DECODE

SHORT_CLIP = DATA / "video/clips/grid_bbaf2n.mpg"
LONG_CLIP = DATA / "video/clips/liveportrait_d14.mp4"
# An installed package has bytecode; without it each start would also compile asmtrack's source.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def measure_process(command, repeat_count=1, **variables):
    """Return the minimum wall time and the minimum CPU time, in seconds."""
    samples = []
    for _ in range(repeat_count):
        start_cpu, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, env=ENVIRONMENT | variables)
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_cpu
        samples.append((time.perf_counter() - start, cpu))
    return tuple(map(min, zip(*samples, strict=True)))


def print_times(label, times):
    print(f"{label}: {times[0]:.2f} s, {times[1]:.2f} s of CPU", flush=True)


def measure_warm(directory):
    command = [*ASMTRACK, "track", SHORT_CLIP, "-o", directory / "out.csv"]
    print_times("one frame to CSV", measure_process([*command, "--end", "0.01"], 8))
    print_times("a 3 s clip to CSV", measure_process(command, 8))


def measure_cold(directory):
    command = [*ASMTRACK, "track", SHORT_CLIP, "-o", directory / "out.csv"]
    print_times(
        "a 3 s clip, nothing compiled", measure_process(command, ASMTRACK_CACHE_DIR=directory / "cache")
    )


def measure_decoding(directory):
    for seconds in (20, 60):
        clip = directory / f"{seconds}.mp4"
        options = f"-t {seconds} -an -vf scale=-2:1080,pad=1920:1080:-1 -r 30 -c:v libx264 -preset veryfast"
        subprocess.run(
            ["ffmpeg", "-v", "error", "-stream_loop", "-1", "-i", LONG_CLIP, *options.split(), clip],
            check=True,
        )
        decoding = measure_process([sys.executable, "-c", DECODE, clip], 3)
        tracking = measure_process([*ASMTRACK, "track", clip, "-o", directory / "out.csv"], 3)
        print_times(f"1080p, {seconds} s, decoding alone", decoding)
        print_times(f"1080p, {seconds} s, to CSV ({tracking[0] / decoding[0]:.2f}x)", tracking)


if __name__ == "__main__":
    benchmarks = {"warm": measure_warm, "cold": measure_cold, "decoding": measure_decoding}
    for name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as scratch_directory:
            benchmarks[name](Path(scratch_directory))
