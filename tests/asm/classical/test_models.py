"""Whole profile and boosted models: training, search, confidence and tracking."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

import asm
from asm.appearance.profile import ProfileLevel1D
from asm.appearance.schedules import with_search
from asm.geometry import compute_bounding_box, transform_about_centroid
from asm.sampling import ImageSampler
from asm.search import initialize_shape_from_box, run_schedule
from asm.training.classical.common import ClassicalTrainingSet, compute_standard_size
from asm.training.classical_settings import LI_ITO, THESIS
from tests.support.classical_models import (
    CONFIGS,
    OUTLINE,
    compute_mean_pixel_error,
    get_trained_model,
    make_background,
    make_oval_dataset,
    train_model,
)
from tests.support.synthetic_shapes import make_kite_dataset, make_kite_sample
from tracker.tracker import Tracker

TEST_SET = make_kite_dataset(20, first=100)


def fit_from_perturbed_start(model):
    """Fits from starts about 8 px off."""
    starts = (
        transform_about_centroid(
            initialize_shape_from_box(model, compute_bounding_box(item.points)), (5, -5), 1.05, 0.1
        )
        for item in TEST_SET
    )
    fits = [asm.fit_shape(model, item.image, start) for item, start in zip(TEST_SET, starts, strict=True)]
    return fits, np.mean(
        [compute_mean_pixel_error(fit.points, item.points) for fit, item in zip(fits, TEST_SET, strict=True)]
    )


def test_model_from_fifty_images_converges_and_accepts(classical):
    fits, mean_error = fit_from_perturbed_start(classical)
    assert mean_error < 1
    assert all(fit.accepted for fit in fits)


@pytest.mark.parametrize("name", CONFIGS)
def test_scheme_without_parts_trains(name):
    assert fit_from_perturbed_start(train_model(replace(CONFIGS[name], scenes=20), asm.Scheme(6)))[1] < 1


@pytest.mark.parametrize("paper", [THESIS, LI_ITO])
def test_paper_settings_fit_an_outline(paper):
    config = asm.TrainConfig(replace(paper, size=80, scenes=20), validation=0)
    result = asm.evaluate(
        asm.train(make_oval_dataset(50, 0), config),
        make_oval_dataset(20, 1),
        start="perturbed",
        unit="pixels",
    )
    assert result.mean_error < 0.6 * result.start_errors.mean()


def test_fits_on_backgrounds_are_rejected(classical):
    for image in [*map(make_background, range(20)), np.full((128, 128), 90, np.uint8)]:
        fit = asm.fit_box(classical, image, asm.Box(35, 28, 56, 74))
        assert not fit.accepted
        assert not run_schedule(classical, ImageSampler(image), fit.points, classical.warm).accepted


def test_occluded_point_has_low_confidence(classical):
    confidences = []
    for sample in TEST_SET:
        image = cv2.circle(sample.image.copy(), sample.points[3].astype(int).tolist(), 16, 60, cv2.FILLED)
        confidences.append(
            asm.fit_box(classical, image, compute_bounding_box(sample.points)).point_confidence
        )
    median = np.median(confidences, axis=0)
    assert median[3] < 0.5 < median[[0, 1, 5]].min()


@pytest.mark.parametrize("schedule", ["warm", "rest"])
def test_repeated_search_does_not_drift(classical, schedule):
    (image, labels), rng = make_kite_sample(101), np.random.default_rng(0)
    points, errors = labels, []
    for _ in range(400):
        noisy = cv2.add(image, rng.integers(0, 12, image.shape, np.uint8))
        points = run_schedule(classical, ImageSampler(noisy), points, getattr(classical, schedule)).points
        errors.append(compute_mean_pixel_error(points, labels))
    assert np.percentile(errors, 95) < 1
    assert np.median(errors[-100:]) < np.median(errors[:100]) + 0.05


def test_tracker_follows_loses_and_redetects_the_object(classical):
    image, labels = make_kite_sample(102)
    tracker = Tracker(
        classical, detector=asm.as_detector(lambda _: [compute_bounding_box(labels)]), smooth=False
    )
    shifts = [*range(8), *[None] * 6, *[0] * 8]
    frames = (make_background(1) if shift is None else np.roll(image, 2 * shift, axis=1) for shift in shifts)
    faces = [tracker.update(frame, k / 30).faces for k, frame in enumerate(frames)]
    assert compute_mean_pixel_error(faces[7][0].points, labels + np.array([14, 0])) < 1.5
    assert not any(faces[9:14])
    assert compute_mean_pixel_error(faces[-1][0].points, labels) < 1.5


def test_saved_model_gives_the_same_fit(classical, tmp_path):
    asm.save_model(classical, tmp_path / "kite.asm")
    expected, actual = (
        fit_from_perturbed_start(model)[0][0] for model in (classical, asm.load_model(tmp_path / "kite.asm"))
    )
    assert (expected.points == actual.points).all()
    assert expected.confidence == actual.confidence


@pytest.mark.parametrize("name", CONFIGS)
def test_model_is_independent_of_the_job_count(name):
    assert list(asm.model_text(train_model(CONFIGS[name], jobs=2))) == list(
        asm.model_text(get_trained_model(name))
    )


def test_training_does_not_import_jax():
    code = "import sys; from asm.training.classical import boosted, profile; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_schedules_run_coarse_to_fine_and_relax_the_final_constraint():
    model = get_trained_model("profile")

    def get_level_sizes(schedule):
        return [
            round(compute_bounding_box(model.levels[item.level].search.reference).size)
            for item in schedule.stages[:-1]
        ]

    assert [get_level_sizes(item) for item in (model.cold, model.warm, model.rest)] == [
        [16, 32, 64, 64],
        [32, 64, 64],
        [64, 64],
    ]
    assert isinstance(model.levels[2], ProfileLevel1D)
    mode_count = len(model.shape_model.components)
    assert [item.limits.mode_count for item in model.cold.stages] == [
        mode_count // 4,
        mode_count // 2,
        mode_count,
        mode_count,
        mode_count + 10,
    ]


def test_variance_can_change_after_training():
    model = get_trained_model("profile")
    mode_count = model.shape_model.count_modes_for_variance(0.5)
    assert mode_count < len(model.shape_model.components)
    changed = with_search(model, variance=0.5)
    assert [item.limits.mode_count for item in changed.rest.stages] == [
        mode_count,
        mode_count,
        mode_count + 10,
    ]
    assert changed.cold.stages[0].limits.mode_count == 1
    assert with_search(model) is model


def test_1d_search_omits_2d_levels_and_keeps_confidence():
    model, (image, points) = with_search(get_trained_model("profile"), only_1d=True), make_kite_sample(100)
    assert [stage.level for stage in model.cold.stages] == [2, 4]
    assert asm.fit_shape(model, image, points).accepted


def test_no_move_can_be_disabled():
    assert [
        level.no_move for level in with_search(get_trained_model("boosted"), no_move=False).levels[:-1]
    ] == [False] * 3


@pytest.mark.parametrize(
    ("name", "options"),
    [("boosted", {"only_1d": True}), ("profile", {"no_move": True}), ("profile", {"variance": 75})],
)
def test_inapplicable_search_option_is_rejected(name, options):
    with pytest.raises(asm.InputError):
        with_search(get_trained_model(name), **options)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"length_2d": 10}, "length_2d must be odd"),
        ({"length_1d": 99}, "length_1d must be from"),
        ({"size": 50.5}, "size must be an integer"),
        ({"variance": "all"}, "variance must be a number"),
        ({"levels_2d": 0}, "at least 1"),
        ({"size": 32, "levels_2d": 6}, "use fewer levels"),
    ],
)
def test_invalid_setting_is_named(settings, named):
    with pytest.raises(asm.InputError, match=named):
        train_model(asm.ProfileConfig(**settings))


def test_standard_size_is_the_object_size_in_the_resized_image():
    object_size = np.median([compute_bounding_box(item.points).size for item in TEST_SET])
    assert compute_standard_size(
        TEST_SET.samples, asm.ProfileConfig(standard_width=256, standard_height=400)
    ) == pytest.approx(2 * object_size)
    assert compute_standard_size(TEST_SET.samples, asm.ProfileConfig(standard_height=64)) == pytest.approx(
        object_size / 2
    )


@pytest.mark.parametrize("bias", [0.0, 0.4])
def test_mirrored_labels_keep_the_original_bias(bias):
    samples = tuple(
        replace(item, points=item.points + np.array([bias, 0])) for item in make_kite_dataset(100)
    )
    dataset = asm.Dataset(samples, OUTLINE)
    used = (
        ClassicalTrainingSet(dataset, replace(CONFIGS["profile"], examples=0), seed=0).batches[0].samples[-1]
    )
    assert used.points[0] - dataset.with_mirrors().samples[-1].points[0] == pytest.approx(
        (2 * bias, 0), abs=0.25
    )


@pytest.mark.parametrize("name", CONFIGS)
def test_missing_points_are_masked_in_training(name):
    samples = list(make_kite_dataset(50))
    for index, sample in enumerate(samples):
        if index % 3:  # imputing two thirds of a point's labels would blur its appearance
            samples[index] = replace(
                sample, points=np.where(np.arange(6)[:, None] == 3, np.nan, sample.points)
            )
    config = asm.TrainConfig(replace(CONFIGS[name], scenes=60), validation=0)
    result = asm.evaluate(asm.train(asm.Dataset(tuple(samples), OUTLINE), config), TEST_SET, unit="pixels")
    assert result.point_errors.mean(axis=0).max() < 1 and result.is_accepted.all()
