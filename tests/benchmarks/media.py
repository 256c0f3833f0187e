"""Whole-process time of reading, seeking and rendering 1080p video, against FFmpeg doing the least possible.

python -m tests.benchmarks.media [--seconds 20 60] [--repeats 3] [--clip FILE]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks import DATA
from tracker.media.container import get_codec_thread_count
from tracker.media.encoder import ENCODER_OPTIONS

DEFAULT_CLIP = DATA / "video/clips/intel_asl_again.mkv"
TRACK = [sys.executable, "-m", "tracker.cli.main", "track", "--force"]
FFMPEG = ["ffmpeg", "-v", "error", "-y"]
DECODE_PROGRAM = """
import av, sys
with av.open(sys.argv[1]) as container:
    container.streams.video[0].thread_type = "AUTO"
    for frame in container.decode(video=0):
        pass
"""
READ_PROGRAM = """
import sys
from tracker.sources.factory import open_file
from tracker.sources.reader import FrameReader
for frame in FrameReader(open_file(sys.argv[1])):
    pass
"""


def write_input(clip, path, seconds):
    """Scale `clip` to 1080p with x264's default structure (B-frames, CABAC), and repeat it with audio."""
    single = path.with_name("single.mp4")
    if not single.exists():
        video_filter = "fps=30,scale=-2:1080,pad=1920:1080:-1:-1,format=yuv420p"
        encoder = ["-c:v", "libx264", "-preset", "veryfast", "-b:v", "8M", "-g", "60"]
        subprocess.run(
            [*FFMPEG, "-i", clip, "-t", "10", "-an", "-vf", video_filter, *encoder, single], check=True
        )
    inputs = ["-stream_loop", "-1", "-i", single, "-f", "lavfi", "-i", "sine"]
    subprocess.run([*FFMPEG, *inputs, "-t", str(seconds), "-c:v", "copy", "-c:a", "aac", path], check=True)


def measure_command(command):
    """Return the wall time and the CPU time in seconds."""
    start_usage, start_time = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start_time, sum(usage[:2]) - sum(start_usage[:2])


def build_command_groups(path, seconds):
    """The first command of each group is the baseline of the others."""
    table, video = ["-o", path.with_suffix(".csv")], path.with_name("rendered.mp4")
    encoder = [argument for name, value in ENCODER_OPTIONS.items() for argument in (f"-{name}", value)]
    encoder += ["-threads", str(get_codec_thread_count()), "-movflags", "+faststart"]
    return {
        "read": {
            "PyAV, decoding alone": [sys.executable, "-c", DECODE_PROGRAM, path],
            "FrameReader alone": [sys.executable, "-c", READ_PROGRAM, path],
            "track to CSV": [*TRACK, path, *table],
        },
        "seek": {
            "track the first second": [*TRACK, path, *table, "--end", "1"],
            "track the last second": [*TRACK, path, *table, "--start", str(seconds - 1)],
        },
        "render": {
            "ffmpeg, transcoding": [*FFMPEG, "-i", path, "-c:a", "copy", "-c:v", "libx264", *encoder, video],
            "track --render --online": [*TRACK, path, *table, "--render", video, "--online"],
            "track --render": [*TRACK, path, *table, "--render", video],
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, nargs="+", default=[20, 60])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--clip", type=Path, default=DEFAULT_CLIP)
    parser.add_argument("--groups", nargs="+", default=["read", "seek", "render"])
    args = parser.parse_args()
    print("| 1080p, s | Command | Wall, s | CPU, s | Wall ratio | CPU ratio |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "input.mp4"
        for seconds in args.seconds:
            write_input(args.clip, path, seconds)
            for group in map(build_command_groups(path, seconds).get, args.groups):
                rounds = [list(map(measure_command, group.values())) for _ in range(args.repeats)]
                minima = [tuple(map(min, zip(*times, strict=True))) for times in zip(*rounds, strict=True)]
                for name, (wall, cpu) in zip(group, minima, strict=True):
                    ratios = f"{wall / minima[0][0]:.2f} | {cpu / minima[0][1]:.2f}"
                    print(f"| {seconds} | {name} | {wall:.2f} | {cpu:.2f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
