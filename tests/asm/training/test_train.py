import subprocess
import sys

import numpy as np
import pytest

import asm
from asm.errors import InputError
from asm.geometry import compute_bounding_box
from asm.search import initialize_shape_from_box
from tests.support.synthetic_shapes import SMALL, make_kite_dataset, make_kite_sample, train_kite_model


@pytest.mark.parametrize("appearance", SMALL)
def test_classical_model_improves_on_its_start_and_records_it(appearance):
    model = train_kite_model(appearance)
    result = asm.evaluate(model, make_kite_dataset(10, 100))
    assert model.appearance == appearance and result.mean_error < 0.6 * result.start_errors.mean()
    metadata = dict(model.metadata)
    assert metadata["trained on"] == "18 samples" and "2 held-out" in metadata["validation error"]


def test_placement_is_learned_for_the_given_detector():
    def detect_offset_box(image):
        x, y, width, height = compute_bounding_box(
            np.argwhere(image > 150)[:, ::-1].astype(float, order="C")
        )[:4]
        return [(x - 0.7 * width, y - 0.2 * height, 1.8 * width, 1.8 * height), (0, 0, 40, 40)]

    detector = asm.as_detector(detect_offset_box)
    model = asm.with_placement(train_kite_model(), asm.learn_placement(make_kite_dataset(10), detector))
    image, points = make_kite_sample(100)
    box = detector.detect(image, 32)[0]
    errors = [
        np.abs(initialize_shape_from_box(model, box, name) - points).mean() for name in (detector.name, "")
    ]
    assert errors[0] < 3 and errors[1] > 15
    assert [placement.detector for placement in model.box_calibrations] == ["whole", "detect_offset_box"]


@pytest.mark.parametrize(
    ("count", "config", "message"),
    [
        (9, {"appearance": "profile"}, "at least 10 samples, got 9"),
        (12, {"appearance": "magic"}, "one of regression, profile, boosted"),
        (12, {"validation": 0.9}, "validation must be from 0 to 0.5, got 0.9"),
        (12, {"appearance": "boosted", "detector": lambda image: []}, "at least 3 objects, got 0 of 11"),
    ],
)
def test_invalid_input_is_rejected_before_training(count, config, message):
    with pytest.raises(InputError, match=message):
        asm.train(make_kite_dataset(count), asm.TrainConfig(**config))


def test_only_regression_needs_the_train_extra(pytestconfig):
    script = """
import sys
sys.modules["jax"] = sys.modules["optax"] = None
import asm, asm.training.classical.boosted
from tests.support.synthetic_shapes import SMALL, make_kite_dataset
print(asm.train(make_kite_dataset(10), SMALL["profile"]).appearance)
asm.train(make_kite_dataset(10))
"""
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=pytestconfig.rootpath
    )
    assert process.stdout == "profile\n" and "InputError: the regression appearance" in process.stderr


def test_every_public_name_resolves():
    assert all(getattr(asm, name).__name__ == name for name in asm.__all__)
