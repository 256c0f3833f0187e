"""Runs the commands of docs/training.md verbatim, and scores the tracked video.

python -m tests.benchmarks.custom_landmarks [OUTPUT_DIRECTORY]
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd

import asm
from asm.training.evaluation import compute_point_errors

ROOT = Path(__file__).resolve().parents[2]
WINGS = ROOT.parent / "shared/data/wings12"
FRAMES_PER_WING = 60


def render_video(wings, path):
    """Translate, rotate and scale each wing in turn. Return each frame's true points."""
    height, width = wings.samples[0].image.shape
    ground_truth = []
    with av.open(str(path), "w") as video:
        stream = video.add_stream("libx264", 30, width=width // 2 * 2, height=height // 2 * 2)
        for wing in wings:
            for phase in np.linspace(0, 2 * np.pi, FRAMES_PER_WING):
                amplitude = (1 - np.cos(phase)) / 2
                affine = cv2.getRotationMatrix2D(
                    (width / 2, height / 2), 20 * np.sin(phase) * amplitude, 1 - 0.3 * amplitude
                )
                affine[:, 2] += 50 * amplitude * np.array([np.cos(phase), np.sin(phase)])
                size = stream.codec_context.width, stream.codec_context.height
                image = cv2.warpAffine(wing.image, affine, size, borderMode=cv2.BORDER_REPLICATE)
                video.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
                ground_truth.append(wing.points @ affine[:, :2].T + affine[:, 2])
        video.mux(stream.encode())
    return ground_truth


def main(directory):
    guide = (ROOT / "docs/training.md").read_text(encoding="utf-8")
    shutil.copytree(WINGS, directory / "wings", dirs_exist_ok=True)
    (directory / "wings.toml").write_text(re.findall(r"```toml\n(.*?)```", guide, re.DOTALL)[0])
    wings = asm.load_dataset(WINGS / "test")
    ground_truth = render_video(wings, directory / "wing.mp4")
    for line in re.findall(r"^asmtrack (.*)", guide, re.MULTILINE):
        print(f"$ asmtrack {line}", flush=True)
        subprocess.run(
            [sys.executable, "-m", "tracker.cli.main", *shlex.split(line)], cwd=directory, check=True
        )
    rows = pd.read_csv(directory / "wing.csv")
    points = np.stack([rows.filter(regex=rf"^{axis}_\d+$") for axis in "xy"], axis=-1)
    errors = [
        compute_point_errors(*pair, wings.scheme).mean() for pair in zip(points, ground_truth, strict=True)
    ]
    print(
        f"Video: {rows.success.sum()} of {len(rows)} frames held, error {np.nanmean(errors):.2f}% of the size"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).resolve())
