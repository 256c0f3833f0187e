import numpy as np
import pytest

import asm
from asm.geometry import compute_bounding_box, transform_about_centroid
from asm.imputation import impute_missing_points
from asm.shape_model import ShapeModel


def make_shapes(seed, count=60):
    """Shapes of 12 points with 2 modes of variation, in arbitrary poses."""
    rng = np.random.default_rng(seed)
    mean, modes = rng.uniform(0, 100, (12, 2)), rng.normal(0, 4, (2, 12, 2))
    shapes = mean + np.tensordot(rng.normal(size=(count, 2)), modes, 1)
    poses = zip(
        rng.normal(0, 50, (count, 2)), rng.uniform(0.5, 2, count), rng.uniform(-3, 3, count), strict=True
    )
    return np.stack(
        [transform_about_centroid(shape, *pose) for shape, pose in zip(shapes, poses, strict=True)]
    )


@pytest.mark.parametrize("seed", range(4))
def test_imputation_recovers_missing_points_and_keeps_labelled_ones(seed):
    expected = make_shapes(seed)
    is_missing = np.random.default_rng(seed).random(expected.shape[:2]) < 0.15
    is_missing[np.arange(60), np.arange(60) % 12] = True  # no shape is complete
    actual = impute_missing_points(np.where(is_missing[..., None], np.nan, expected))
    assert np.array_equal(actual[~is_missing], expected[~is_missing])
    assert np.linalg.norm(actual - expected, axis=2)[is_missing].mean() < 1  # the mean shape gives about 8


def test_point_without_any_label_is_named():
    shapes = make_shapes(0)
    shapes[:, 7] = np.nan
    with pytest.raises(asm.InputError, match=r"none for \[7\]"):
        impute_missing_points(shapes)


def test_shape_model_and_bounding_box_ignore_missing_points():
    complete = make_shapes(1)
    shapes = complete.copy()
    shapes[::4, 3] = np.nan
    np.testing.assert_allclose(
        ShapeModel.from_shapes(shapes).mean, ShapeModel.from_shapes(complete).mean, atol=2e-3
    )
    for index in (0, 3, 11):
        points = complete[0].copy()
        points[index] = np.nan
        assert compute_bounding_box(points) == compute_bounding_box(np.delete(points, index, axis=0))


def test_mirroring_moves_a_missing_point_to_its_pair():
    points = np.array([[1.0, 1.0], [np.nan, np.nan], [3.0, 5.0]])
    sample = asm.Sample("a", np.zeros((8, 8), np.uint8), points)
    mirrored = asm.Dataset((sample,), asm.Scheme(3, mirror_pairs=((0, 1),))).with_mirrors().samples[1]
    assert mirrored.is_labelled.tolist() == [False, True, True]
