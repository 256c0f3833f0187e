"""The scripts of docs/migrating.md, and other programs' own formats, on our output."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tracker

PAGE = Path(__file__).parents[3] / "docs/migrating.md"


@pytest.fixture(scope="module")
def variables(sample_inputs, tmp_path_factory):
    directory, variables = tmp_path_factory.mktemp("migration"), {}
    (directory / "clip.mp4").write_bytes((sample_inputs / "clip.mp4").read_bytes())
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        for script in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
            exec(script, variables)
    return variables


def test_openface_script_reads_our_csv(variables):
    assert len(variables["table"]) > 20
    assert variables["smiling_fraction"] < 0.2
    assert variables["mean_intensities"].between(0, 5).sum() == 20
    assert variables["table"]["gaze_0_z"].max() < -0.7


def test_mediapipe_script_gets_its_conventions(variables):
    landmarks, matrix = variables["landmarks"], variables["matrix"]
    assert len(variables["scores"]) == 51
    assert landmarks.shape == (478, 3)
    assert ((landmarks[:, :2] > 0) & (landmarks[:, :2] < 1)).all()
    assert landmarks[4, 2] < 0 < landmarks[234, 2]
    assert -200 < matrix[2, 3] < -15
    assert np.diag(matrix).min() > 0.8


def test_only_the_documented_openface_columns_are_missing(data, sample_inputs):
    expected = pd.read_csv(data / "video/openface/full_header.csv", skipinitialspace=True).columns
    actual = tracker.analyze(sample_inputs / "clip.mp4", columns="default,points_3d").to_pandas().columns
    assert {name.split("_")[0] for name in expected.difference(actual)} == {"eye", "p"}


def test_blendshape_names_are_mediapipes(data, variables):
    assert set(variables["scores"]) == set(np.load(data / "open/labels.npz")["blendshape_names"])
