"""The options that `track` and `live` share."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from tracker.cli.options import add_model_options, parse_positive_int
from tracker.cli.runtime import allow_scipy, announce_compiling
lazy from tracker.bundled import open_detector, open_model
lazy from tracker.tracker import Tracker


def add_tracker_options(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    add = parser.add_argument
    add(
        "--max-faces",
        type=parse_positive_int,
        default=1,
        metavar="N",
        help="number of faces to track at once (default: 1)",
    )
    add(
        "--min-size",
        type=parse_positive_int,
        default=32,
        metavar="PX",
        help="smallest face to detect (default: 32)",
    )
    add("--no-smoothing", action="store_true", help="report each frame's points unfiltered")
    add("--neutral", metavar="FILE", help="a saved neutral face to measure expression from")
    add_camera_options(parser)
    add("--point-confidence", action="store_true", help="add a CSV column for each point's confidence")


def add_camera_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--focal-length", type=float, metavar="PX", help="the camera's focal length, for head pose")
    add("--fov", type=float, metavar="DEGREES", help="the camera's horizontal field of view, for head pose")


@dataclass(frozen=True)
class TrackerSpec:
    """A tracker's options as plain values, which can be sent to a worker and compared between runs."""

    model: str | None = None
    detector: str | None = None
    max_faces: int = 1
    min_size: int = 32
    smooth: bool = True
    neutral: str | None = None
    focal_length: float | None = None
    fov: float | None = None

    @classmethod
    def from_args(cls, args: argparse.Namespace) -> TrackerSpec:
        model, detector, neutral = (
            str(Path(name).absolute()) if name and Path(name).is_file() else name  # for workers
            for name in (args.model, args.detector, args.neutral)
        )
        smooth = not args.no_smoothing
        return cls(
            model, detector, args.max_faces, args.min_size, smooth, neutral, args.focal_length, args.fov
        )

    def list_files(self) -> list[Path]:
        """Return the files that the options name, which no output may overwrite."""
        names = (self.model, self.detector, self.neutral)
        return [Path(name) for name in names if name and Path(name).is_file()]

    def create_tracker(self) -> Tracker:
        announce_compiling()
        if self.detector is not None:
            allow_scipy()
        model = open_model(self.model)
        return Tracker(
            model,
            detector=open_detector(self.detector, model),
            max_faces=self.max_faces,
            min_size=self.min_size,
            smooth=self.smooth,
            neutral=self.neutral,
            focal_length=self.focal_length,
            fov=self.fov,
            check_timestamps=False,  # a source's timestamps are seconds, however far apart
        )
