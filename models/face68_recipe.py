"""Rebuilds the bundled face model from openly licensed data. models/README.md has the command."""

import argparse
from dataclasses import replace
from pathlib import Path

import asm
from asm.parallel import get_core_count
from asm.progress import Progress
from asm.training.config import AugmentationConfig
from asm.training.sample_source import TrainingData
from tracker.models.face68_data import OpenDirectories, OpenFaces
from tracker.models.face68_self_training import build_pseudo_labelled_source
lazy from asm.training.detector.trainer import train_detector
lazy from asm.training.regression.trainer import train_regression
lazy from tracker.cli.console import show_progress

TERMS = (
    "Commercial use is allowed, with credit to the sources in the model card: FairFace and the Face Research "
    "Lab London Set (CC BY 4.0), Open Images (CC BY 2.0), and public-domain, MIT and Apache-2.0 data."
)
TEACHER_EFFORT = 0.23


def get_detector_config(effort: float) -> asm.DetectorConfig:
    augmentation = AugmentationConfig(
        morph=0.0, composite=0.7, low_resolution=0.0, low_light=0.15, mask=0.08, truncation=0.16
    )
    return asm.DetectorConfig(
        round(25_000 * effort),
        128,
        0.008,
        any_roll=0.4,
        channels=(16, 32, 32, 32, 64, 64),
        reuse=4,
        augmentation=augmentation,
    )


def get_regression_config(effort: float) -> asm.RegressionConfig:
    coarse, *finer = asm.RegressionConfig().levels
    augmentation = AugmentationConfig(
        occlusion=0.2,
        composite=0.4,
        morph=0.0,
        low_resolution=0.15,
        low_light=0.08,
        infrared=0.04,
        eyewear=0.12,
        mask=0.05,
    )
    return asm.RegressionConfig(
        round(21_000 * effort),
        learning_rate=0.007,
        dropout=0.08,
        levels=(
            replace(coarse, hidden_width=384, modes=20),
            *(replace(level, modes=level.modes + 10) for level in finer),
        ),
        augmentation=augmentation,
    )


def train_model(data: TrainingData, effort: float, jobs: int, progress: Progress) -> asm.Model:
    detector = train_detector(data, get_detector_config(effort), jobs=jobs, progress=progress)
    model = train_regression(
        data, get_regression_config(effort), detector=detector, jobs=jobs, progress=progress
    )
    return replace(model, detector=detector)


def add_notes(model: asm.Model, faces: OpenFaces) -> asm.Model:
    held_out = faces.get_validation_set()
    error = (
        f"{asm.evaluate(model, held_out).mean_error:.2f}% of the outer eye distance, on {len(held_out)} faces"
    )
    return replace(model, metadata=(("terms", TERMS), ("validation error", error)))


def build_model(directories: OpenDirectories, effort: float, jobs: int, progress: Progress) -> asm.Model:
    """A short training gives a teacher, which labels the remaining images for the full one."""
    faces = OpenFaces(directories)
    teacher = train_model(faces.build_training_data(), TEACHER_EFFORT * effort, jobs, progress)
    pseudo_labelled = build_pseudo_labelled_source(teacher, faces.list_unlabelled_paths(), jobs, progress)
    return add_notes(train_model(faces.build_training_data(pseudo_labelled), effort, jobs, progress), faces)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("expanded", type=Path, help="the directory of labelled images and arrays.npz")
    parser.add_argument("open", type=Path, help="the directory of portraits, backgrounds and hands")
    parser.add_argument("fairface", type=Path, help="the directory of FairFace's training crops")
    parser.add_argument("-o", "--output", required=True)
    parser.add_argument("--effort", type=float, default=1.0, help="scales the number of training steps")
    parser.add_argument(
        "--jobs", type=int, default=get_core_count() - 1 or 1, help="processes that generate examples"
    )
    args = parser.parse_args()
    with show_progress() as progress:
        directories = OpenDirectories(args.expanded, args.open, args.fairface)
        asm.save_model(build_model(directories, args.effort, args.jobs, progress), args.output)
