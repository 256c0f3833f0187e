"""Each interface beside Face Landmarker, Face Mesh and decoding alone, in one run. For an idle Linux machine.

python -m tests.benchmarks.speed --peers PYTHON [frames] [files] [stills]

PYTHON is an interpreter with mediapipe==0.10.21. The ffmpeg program makes the 1080p inputs.
"""

import argparse
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import cv2
import numpy as np

from tests.benchmarks import DATA, baselines
from tests.benchmarks.media import write_input
from tracker import Tracker

ASMTRACK = [sys.executable, "-m", "tracker.cli.main"]
PEERS = "face_landmarker", "face_mesh"
DECODE_SCRIPT = """
import av, numpy, sys
with av.open(sys.argv[1]) as container:
    container.streams.video[0].codec_context.thread_type = "AUTO"
    for frame in container.decode(video=0):
        pass
"""
CLIPS, MOTION = DATA / "video/clips", DATA / "video/motion/motion.mp4"
NO_FACE_CLIP = CLIPS / "noface_intel_bottle-detection.mp4"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def format_ratio(theirs, ours, scale=1.0):
    return f"{theirs * scale:.2f} ({theirs / ours:.1f}x)"


def measure_wall_time(*command, repeat_count=3):
    """The best wall time of a whole process."""
    return min(
        timeit.repeat(
            lambda: subprocess.run(command, check=True, capture_output=True), number=1, repeat=repeat_count
        )
    )


def read_frames(path, count):
    capture = cv2.VideoCapture(str(path))
    return np.stack([capture.read()[1] for _ in range(count)])


def make_panning_frames(size, count=24):
    """A mosaic of scenes without faces that pans by 4 px a frame, so that every block of it changes."""
    paths = sorted((DATA / "backgrounds").iterdir())[:36]
    side = {480: 2, 1080: 4, 2160: 6}[size[1]]
    tiles = [
        cv2.resize(cv2.imread(str(path)), (size[0] // side, size[1] // side)) for path in paths[: side * side]
    ]
    scene = np.vstack([np.hstack(tiles[row * side : (row + 1) * side]) for row in range(side)])
    return np.stack([np.roll(scene, 4 * index, axis=1) for index in range(count)])


def measure_update(frames, max_faces):
    tracker, counter = Tracker(max_faces=max_faces), itertools.count()
    seconds = baselines.measure_cpu_per_frame(
        lambda frame: tracker.update(frame, next(counter) / 30), frames, 3
    )
    return seconds, len(tracker.update(frames[0], next(counter) / 30).faces)


class Comparison:
    def __init__(self, python, directory):
        self._python, self._directory = python, directory

    def build_peer_command(self, task, peer, *arguments):
        return [
            self._python,
            baselines.__file__,
            task,
            peer,
            DATA / "peers/face_landmarker.task",
            *map(str, arguments),
        ]

    def compare_frames(self):
        print_header("CPU ms per frame", "BGR", "Gray", "Face Landmarker", "Face Mesh", "Faces: ours, theirs")
        cases = {
            "openface_default": (lambda: read_frames(CLIPS / "openface_default.wmv", 200), 1),
            "grid_lbax4n": (lambda: read_frames(CLIPS / "grid_lbax4n.mpg", 75), 1),
            "liveportrait_s18": (lambda: read_frames(CLIPS / "liveportrait_s18.mp4", 100), 1),
            "motion": (lambda: read_frames(MOTION, 380), 1),
            "openface_multi_face": (lambda: read_frames(CLIPS / "openface_multi_face.avi", 60), 4),
            "No face, bottles": (lambda: read_frames(NO_FACE_CLIP, 300), 1),
            "No face, panning, 480p": (lambda: make_panning_frames((640, 480)), 1),
            "No face, panning, 1080p": (lambda: make_panning_frames((1920, 1080)), 1),
            "No face, panning, 4K": (lambda: make_panning_frames((3840, 2160)), 1),
        }
        for name, (make_frames, max_faces) in cases.items():
            np.save(path := self._directory / "frames.npy", frames := make_frames())
            bgr, face_count = measure_update(frames, max_faces)
            gray, _ = measure_update([cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in frames], max_faces)
            commands = (self.build_peer_command("time_frames", peer, path, max_faces) for peer in PEERS)
            peers = [
                json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
                for command in commands
            ]
            ratios = (format_ratio(peer["seconds"], bgr, 1e3) for peer in peers)
            print_row(
                name,
                f"{bgr * 1e3:.3f}",
                f"{gray * 1e3:.3f}",
                *ratios,
                [face_count, *(peer["faces"] for peer in peers)],
            )

    def make_1080p_clip(self, source, name, seconds):
        (directory := self._directory / source.stem).mkdir(exist_ok=True)
        write_input(source, directory / name, seconds)
        return directory / name

    def compare_files(self):
        print_header("Whole process to CSV, s", "asmtrack", "Decoding alone", "Face Landmarker", "Face Mesh")
        speaker = CLIPS / "openface_2015-10-15-15-14.avi"
        cases = [(MOTION, 1), (speaker, 1), (CLIPS / "grid_lbax4n.mpg", 1), (CLIPS / "facenet_multi.mp4", 12)]
        cases += [
            (self.make_1080p_clip(speaker, f"1080p, {seconds} s.mp4", seconds), 1) for seconds in (20, 60)
        ]
        cases += [(self.make_1080p_clip(NO_FACE_CLIP, "1080p, 20 s, no face.mp4", 20), 1)]
        for path, max_faces in cases:
            output, peer_output = self._directory / "ours.csv", self._directory / "theirs.csv"
            ours = measure_wall_time(*ASMTRACK, "track", path, "--max-faces", str(max_faces), "-o", output)
            decoding = measure_wall_time(sys.executable, "-c", DECODE_SCRIPT, path)
            commands = (
                self.build_peer_command("track_video", peer, path, peer_output, max_faces) for peer in PEERS
            )
            ratios = (format_ratio(measure_wall_time(*command, repeat_count=1), ours) for command in commands)
            print_row(path.stem, f"{ours:.2f}", f"{decoding:.2f}", *ratios)

    def compare_stills(self):
        print_header("`fit`, whole process, s", "asmtrack", "Face Landmarker", "Face Mesh")
        photographs, single = DATA / "300w/test-common", self._directory / "single"
        single.mkdir()
        shutil.copy(min(photographs.glob("*.jpg")), single)
        for name, directory in (("1 photograph", single), ("554 photographs", photographs)):
            ours = measure_wall_time(*ASMTRACK, "fit", directory, "-o", self._directory / "points")
            commands = (
                self.build_peer_command("fit_stills", peer, directory, self._directory / "theirs.csv")
                for peer in PEERS
            )
            print_row(
                name,
                f"{ours:.2f}",
                *(format_ratio(measure_wall_time(*command, repeat_count=2), ours) for command in commands),
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, metavar="PYTHON")
    parser.add_argument("sections", nargs="*", default=["frames", "files", "stills"])
    args = parser.parse_args()
    for section in args.sections:
        with tempfile.TemporaryDirectory() as scratch:
            getattr(Comparison(args.peers, Path(scratch)), f"compare_{section}")()
