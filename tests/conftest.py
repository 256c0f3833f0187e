import shutil
import signal

import cv2
import hypothesis
import numpy as np
import pytest
from matplotlib import cbook

import asm
from tests.benchmarks import DATA
from tests.support.faces import load_face_fixture, make_background
from tests.support.synthetic_video import add_noise
from tracker import demo_clip
from tracker.bundled import default_model

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
# A background shell job ignores Ctrl-C, and would pass that on to the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("needs the research data in ../shared/data")
    return DATA


@pytest.fixture(scope="session")
def portrait():
    """Grace Hopper, 512x600, BGR; public domain."""
    image = cv2.imread(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    image.flags.writeable = False
    return image


@pytest.fixture(scope="session")
def model():
    return default_model()


@pytest.fixture(scope="session")
def sample_inputs(tmp_path_factory, portrait):
    """The inputs of the documented programs: clip.mp4, portrait.jpg and labelled faces/."""
    directory, rng = tmp_path_factory.mktemp("docs"), np.random.default_rng(0)
    demo_clip.write_clip(directory / "clip.mp4", 30)
    cv2.imwrite(str(directory / "portrait.jpg"), portrait)
    (directory / "faces").mkdir()
    for index in range(24):
        subject, pose = (
            load_face_fixture(("hopper", "collins")[index % 2]),
            (rng.normal(80, 2, 2), rng.normal(110, 3), rng.normal(0, 0.05)),
        )
        cv2.imwrite(
            str(directory / f"faces/{index}.jpg"),
            add_noise(subject.render_onto(make_background((160, 160)), *pose), rng),
        )
        asm.write_pts(
            directory / f"faces/{index}.pts", subject.get_landmarks(*pose) + rng.normal(0, 0.3, (68, 2))
        )
    return directory


@pytest.fixture
def sample_directory(sample_inputs, tmp_path):
    return shutil.copytree(sample_inputs, tmp_path / "samples")
