"""The second pass against --online: people, --start, jitter, blinks, time, memory and parallel parts.

python -m tests.benchmarks.second_pass [people] [start] [jitter] [blinks] [time] [parts] [memory]

`time`, `parts` and `memory` need Linux, the ffmpeg command and an idle machine.
"""

import csv
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np

import asm
from tests.benchmarks import DATA
from tests.support.synthetic_video import RATE, generate_motion_sequence
from tracker.cli.main import main as run_cli
from tracker.schema import BLENDSHAPE_NAMES

ASMTRACK = [sys.executable, "-m", "tracker.cli.main", "track"]
MOTION = DATA / "video/motion/motion.mp4"
CLIPS = DATA / "video/clips"
SHOT_FRAME_COUNT = 10


def track_rows(directory, source, *options):
    """Run `track` in this process, and return the CSV's rows that hold a face."""
    run_cli(["track", str(source), "-o", str(directory / "out.csv"), "--force", *options])
    with (directory / "out.csv").open(newline="") as file:
        return [row for row in csv.DictReader(file) if row["success"] == "1"]


def encode_frames(path, images):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast"}, width=640, height=480)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        container.mux(stream.encode(None))
    return path


def iter_shots(clips):
    """Frames of each (path, first frame index)."""
    for path, first in clips:
        with av.open(path) as container:
            for frame in itertools.islice(container.decode(video=0), first, first + SHOT_FRAME_COUNT):
                yield frame.reformat(640, 480, "gray").to_ndarray()


def report_links(name, rows, identities):
    """`identities` holds the true person of each shot."""
    people = {(int(row["frame"]) - 1) // SHOT_FRAME_COUNT: row["person_id"] for row in rows}
    pairs = [
        (identities[a] == identities[b], people[a] == people[b]) for a, b in itertools.combinations(people, 2)
    ]
    for label, expected in ("wrongly linked", False), ("correctly linked", True):
        if links := [is_linked for is_same, is_linked in pairs if is_same == expected]:
            print(f"{name}: {sum(links)} of {len(links)} pairs {label}")


def measure_people(directory):
    for path, max_faces in (
        (DATA / "failures/jump_cuts.mp4", 1),
        (DATA / "failures/alternating_speakers.mp4", 1),
        (CLIPS / "mexca_debate.mp4", 4),
        (CLIPS / "openface_multi_face.avi", 4),
    ):
        rows = track_rows(directory, path, "--max-faces", str(max_faces))
        face_count, person_count = (len({row[key] for row in rows}) for key in ("face_id", "person_id"))
        print(f"{path.name}: {face_count} tracks, {person_count} people")
    for name in "dim_black", "dim_white", "glare", "sunglasses":
        report_links(name, track_rows(directory, DATA / f"failures/{name}.mp4"), range(1000))
    for name, pattern in ("facs", "*.mp4"), ("blinks", "*_FNN.mp4"):  # each person twice, in one studio
        clips = [(path, first) for first in (0, 25) for path in sorted((DATA / name).glob(pattern))]
        rows = track_rows(directory, encode_frames(directory / f"{name}.mp4", iter_shots(clips)))
        report_links(name, rows, [path for path, _ in clips])


def measure_start(directory):
    paths = [
        path
        for path in sorted(CLIPS.iterdir())
        if path.name.startswith(("openface", "live", "pyfeat", "clm"))
    ]
    for mode in [], ["--online"]:
        all_differences = []
        for path in (path for path in paths if path.suffix not in (".npz", ".csv")):
            whole = {row["frame"]: row for row in track_rows(directory, path, *mode)}
            if max((float(row["timestamp"]) for row in whole.values()), default=0) < 4:
                continue
            differences = [
                max(
                    abs(float(row[name] or 0) - float(whole[row["frame"]][name] or 0))
                    for name in BLENDSHAPE_NAMES
                )
                for row in track_rows(directory, path, "--start", "3", *mode)
                if row["frame"] in whole
            ]
            all_differences += differences
            print(f"{path.name} {mode}: {np.mean(np.array(differences) <= 0.1):.1%} of {len(differences)}")
        print(f"all {mode}: {np.mean(np.array(all_differences) <= 0.1):.1%} differ by at most 0.1")


def measure_jitter(directory):
    """On a validation clip of training faces, for choosing settings, and on the test clip."""
    rng = np.random.default_rng(1)
    samples = rng.choice(np.array(asm.load_dataset(DATA / "fairface/train").samples, object), 24).tolist()
    backgrounds = [asm.read_image(path) for path in sorted((DATA / "open/backgrounds").glob("*.jpg"))[::20]]
    images, points, phases = zip(*generate_motion_sequence(samples, backgrounds, rng), strict=True)
    np.savez(directory / "validation.npz", points=points, phase=phases)
    for path in encode_frames(directory / "validation.mp4", images), MOTION:
        for mode in ["--no-smoothing"], ["--online"], []:
            track_rows(directory, path, *mode)
            command = [
                sys.executable,
                DATA.parent / "score.py",
                path.with_suffix(".npz"),
                directory / "out.csv",
            ]
            print(path.name, mode, json.loads(subprocess.check_output(command)))


def measure_blinks(directory):
    for name, mode in ("raw", ["--no-smoothing"]), ("online", ["--online"]), ("second-pass", []):
        run_cli(["track", str(DATA / "blinks"), "-o", f"{directory / name}/", "--jobs", "1", *mode])
        command = [sys.executable, DATA.parent / "score_expression.py", "blinks", DATA / "blinks/labels.csv"]
        print(name, json.loads(subprocess.check_output([*command, directory / name])))


def run_process(source, output, *options):
    """Return wall seconds, CPU seconds and peak megabytes of one `track` process."""
    start_time = time.perf_counter()
    with subprocess.Popen(
        [*ASMTRACK, source, "-o", output, "--force", *options], stderr=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"track exited with wait status {status}"
    return time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare_options(source, directory, baseline, candidate, repeat_count=3):
    runs = [
        [
            run_process(source, directory / f"{index}.csv", *options)
            for index, options in enumerate((baseline, candidate))
        ]
        for _ in range(repeat_count)
    ]
    (wall, cpu, _), (new_wall, new_cpu, _) = np.min(runs, axis=0)
    print(f"{source.name}: {baseline} {wall:.2f} s, {candidate} {new_wall:.2f} s")
    print(f"  time ratio {new_wall / wall:.2f}, speedup {wall / new_wall:.2f}, CPU ratio {new_cpu / cpu:.2f}")


def loop_clip(source, path, frame_count, *encoder_options):
    """Encode `source` once, then repeat its packets to `frame_count` frames."""
    once, ffmpeg = path.with_stem("once"), ["ffmpeg", "-v", "error", "-y"]
    subprocess.run([*ffmpeg, "-i", source, "-an", *encoder_options, once], check=True)
    subprocess.run(
        [*ffmpeg, "-stream_loop", "-1", "-i", once, "-c", "copy", "-frames:v", str(frame_count), path],
        check=True,
    )
    return path


def measure_time(directory):
    talking = loop_clip(CLIPS / "openface_default.wmv", directory / "talking.mp4", 10_000)
    for source in MOTION, talking:
        compare_options(source, directory, ["--online"], ["--jobs", "1"])
        compare_options(source, directory, ["--online"], [])


def measure_parts(directory):
    talking, group = CLIPS / "openface_default.wmv", CLIPS / "openface_multi_face.avi"
    for source, name, frame_count, encoder_options, options in (
        (talking, "h264-480p.mp4", 20_000, [], []),
        (talking, "h264-480p-crf12.mp4", 10_000, ["-crf", "12"], []),
        (talking, "mjpeg-1080p.avi", 3_000, ["-s", "1920x1080", "-c:v", "mjpeg", "-q:v", "3"], []),
        (group, "three-faces.mp4", 10_000, [], ["--max-faces", "4"]),
    ):
        path = loop_clip(source, directory / name, frame_count, *encoder_options)
        compare_options(path, directory, ["--jobs", "1", *options], ["--jobs", "2", *options], 2)
        one_pass, joined = (
            list(csv.DictReader((directory / f"{index}.csv").read_text().splitlines())) for index in (0, 1)
        )
        keys = [
            key for key in one_pass[0] if key in ("frame", "face_id", "person_id") or key.startswith("blink")
        ]
        for key in keys:
            print(f"  {key} is the same: {[row[key] for row in one_pass] == [row[key] for row in joined]}")


def measure_memory(directory):
    for frame_count in 20_000, 1_000_000:
        path = loop_clip(CLIPS / "openface_default.wmv", directory / "long.mp4", frame_count, "-s", "320x240")
        seconds, _, megabytes = run_process(path, directory / "out.csv", "--columns", "pose,blinks")
        print(f"{frame_count:,} frames: peak {megabytes:.0f} MB, {seconds:.0f} s")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["people", "start", "jitter", "blinks", "time", "parts", "memory"]:
        with tempfile.TemporaryDirectory() as scratch_directory:
            globals()[f"measure_{name}"](Path(scratch_directory))
