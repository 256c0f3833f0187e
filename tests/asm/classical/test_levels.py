"""Each step of the two papers, against a direct NumPy implementation."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import asm
from asm.appearance import boosted, profile
from asm.appearance.local_search import AlignedCrop, LocalSearch, build_search_offsets, find_contour_neighbors
from asm.fit import Fit
from asm.geometry import transform_about_centroid
from asm.sampling import ImageSampler
from asm.training.classical.adaboost import train_adaboost
from asm.training.classical.profile import fit_gaussian
from tests.support.classical_models import get_trained_model
from tests.support.synthetic_shapes import KITE, make_kite_sample

SQUARE = np.array([(0, 0), (10, 0), (10, 10), (0, 10), (5, 5)], float)
BLANK = ImageSampler(np.zeros((20, 20), np.uint8))


def make_fit(points):
    return Fit(points, 0.0, np.zeros(len(points)))


def compute_normals(parts, points=SQUARE):
    return (
        LocalSearch(SQUARE, find_contour_neighbors(asm.Scheme(5, parts=parts)))
        .extract_crop(BLANK, points, 3)
        .normals
    )


def test_normals_are_perpendicular_to_the_line_between_neighbors():
    half = np.sqrt(0.5)
    closed = [(half, half), (-half, half), (-half, -half), (half, -half), (0, 1)]
    assert compute_normals((asm.Part("ring", (0, 1, 2, 3), True),)) == pytest.approx(np.array(closed))
    opened = [(0, 1), (-half, half), (-half, -half), (0, -1), (0, 1)]
    assert compute_normals((asm.Part("line", (0, 1, 2, 3)),)) == pytest.approx(np.array(opened))


def test_isolated_points_have_vertical_normals():
    assert compute_normals((asm.Part("dot", (2,)),)) == pytest.approx(np.tile((0, 1), (5, 1)))


@given(st.floats(0.3, 3), st.floats(-3, 3))
def test_crop_removes_scale_and_roll(scale, angle):
    parts = (asm.Part("line", (0, 1, 2)),)
    assert compute_normals(parts, transform_about_centroid(SQUARE, (3, 4), scale, angle)) == pytest.approx(
        compute_normals(parts), abs=1e-9
    )


def make_noise_crop():
    crop = np.random.default_rng(0).uniform(0, 255, (21, 21)).astype(np.float32)
    return AlignedCrop(
        crop, np.array([[10.5, 10.5], [10.0, 10.5]]), np.array([[1.0, 0.0], [0.0, 1.0]]), (1, 0, 0, 0)
    )


def test_1d_profile_is_normalized_first_differences():
    crop = make_noise_crop()
    differences = np.diff(crop.pixels[8:14, 10])
    actual = profile.normalize_profiles(profile.compute_gradients_1d(crop, 5))[1]
    assert actual == pytest.approx(differences / np.abs(differences).sum(), abs=1e-4)


def test_2d_profile_is_correlated_normalized_and_equalized():
    gray = make_noise_crop().pixels[8:14, 8:14]
    masked = (gray[:-1, 1:] + gray[1:, :-1] - 2 * gray[:-1, :-1]).ravel()
    x = masked * profile.MEAN_MAGNITUDE / np.abs(masked).mean()
    actual = profile.normalize_profiles(profile.compute_gradients_2d(make_noise_crop(), 5))[0]
    assert actual == pytest.approx(x / (np.abs(x) + 10), abs=1e-4)


@pytest.mark.parametrize(
    ("rows", "length", "contrast"), [(1, 9, False), (7, 7, False), (7, 7, True), (1, 21, True)]
)
def test_scores_are_mahalanobis_distances(rows, length, contrast):
    rng, size = np.random.default_rng(0), rows * length
    example_sets = [
        (rng.normal(0.1, 0.2, (400, size)) * rng.uniform(0.5, 2, size)).astype(np.float32) for _ in range(2)
    ]
    near, far = (
        profile.LowRankGaussians(*(np.array([item], np.float32) for item in fit_gaussian(s, size)))
        for s in example_sets
    )
    gradients, offsets = (
        rng.normal(0, 9, (1, rows + 2, length + 4)).astype(np.float32),
        build_search_offsets(1, 2, 1),
    )
    patches = [gradients[0, 1 + y : 1 + y + rows, 2 + x : 2 + x + length] for x, y in offsets[0]]
    profiles = profile.normalize_profiles(np.array(patches))

    def compute_distances(examples):
        covariance = np.cov(examples.T, bias=True)
        inverse = np.linalg.inv(covariance + 0.01 * covariance.diagonal().mean() * np.eye(size))
        residuals = profiles - examples.mean(axis=0)
        return np.einsum("ci,ij,cj->c", residuals, inverse, residuals)

    expected = (contrast * compute_distances(example_sets[1]) - compute_distances(example_sets[0])) / 2
    actual = profile._compute_scores(
        gradients, offsets, rows, length, *profile._build_quadratic_form(near, far if contrast else None)
    )[0]
    assert actual - actual[0] == pytest.approx(expected - expected[0], abs=0.02)


def test_low_rank_covariance_keeps_the_leading_eigenvector():
    examples = np.random.default_rng(0).normal(0, (1, 1, 10, 1, 1), (4000, 5))
    _, axes, precision = fit_gaussian(examples, 1)
    assert axes.shape == (1, 5)
    assert 1 / (precision - axes[0] ** 2) == pytest.approx([1.2, 1.2, 100, 1.2, 1.2], rel=0.1)


def test_thesis_candidates_lie_along_the_normal():
    level = replace(get_trained_model("profile").levels[0], along_whisker=True, search_radius=4)
    offsets = level.get_offsets(make_noise_crop())[0]
    assert set(map(tuple, offsets.tolist())) == {(x, y) for x in (-4, -2, 0, 2, 4) for y in (-1, 0, 1)}


def move_square(scores, min_score=-np.inf, **parameters):
    search = LocalSearch(SQUARE, find_contour_neighbors(asm.Scheme(5)), **parameters)
    crop, offsets = search.extract_crop(BLANK, SQUARE, 3), np.tile([(0, 0), (1, 0), (4, 0)], (5, 1, 1))
    fit = search.move_points(
        crop, make_fit(SQUARE), crop.normals, offsets, np.array(scores, np.float32), min_score
    )
    return (fit.points - SQUARE)[:, 1], fit.converged


def test_level_converges_when_enough_points_are_static():
    near, far, parameters = (0, 1, 0), (0, 0, 1), {"convergence_fraction": 0.51, "convergence_distance": 3.0}
    assert move_square([near] * 3 + [far] * 2, **parameters)[1]
    assert not move_square([near] * 2 + [far] * 3, **parameters)[1]


def test_move_follows_min_score_penalty_and_temperature():
    scores = [(0, 1, 2), (-3, -2, -1), (1, 1, 1), (-9, 5, 5), (-1, -1, 0.1)]
    assert move_square(scores)[0] == pytest.approx([4, 4, 0, 1, 4])
    assert move_square(scores, min_score=0.0)[0] == pytest.approx([4, 0, 0, 1, 4])
    assert move_square(scores, distance_penalty=0.1)[0] == pytest.approx([1, 1, 0, 1, 0])
    assert move_square(scores, temperature=1.0)[0][2:4] == pytest.approx([5 / 3, 2.5])


def test_quantization_has_five_levels_at_any_contrast():
    ramp = np.linspace(-1, 1, 15, dtype=np.float32)[None, None]
    dim, bright, flat = (
        boosted.quantize_profiles(100 + gain * ramp, build_search_offsets(1, 0, 0), 1, 15)
        for gain in (20, 100, 0)
    )
    assert dim.ravel().tolist() == bright.ravel().tolist() == [0, 0, 0, 0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 4, 4]
    assert (flat == 2).all()


def test_boosted_score_is_the_sum_of_its_bin_scores():
    level, (image, points) = get_trained_model("boosted").levels[2], make_kite_sample(99)
    sides = (level.length, level.width, level.lateral_range)
    crop = level.search.extract_crop(ImageSampler(image), points, boosted.compute_crop_radius(*sides))
    windows, offsets = (
        boosted.sample_search_windows(crop, *sides),
        build_search_offsets(6, level.length, level.lateral_range),
    )
    assert windows.shape[2] == 3 * level.length
    levels = boosted.quantize_profiles(windows, offsets, level.width, level.length)
    actual = boosted._compute_scores(
        windows, offsets, level.width, level.length, level.feature_indices, level.bin_scores
    )
    for point in range(6):
        bins = levels[point][:, level.feature_indices[point]] @ (25, 5, 1)
        expected = level.bin_scores[point][np.arange(bins.shape[1]), bins].sum(axis=1)
        assert actual[point] == pytest.approx(expected, abs=1e-3)
    assert np.abs(offsets[0, actual.argmax(axis=1)]).max() <= 1


def test_negative_score_moves_no_point():
    level, (image, points) = get_trained_model("boosted").levels[2], make_kite_sample(99)
    negative_level, start = replace(level, bin_scores=level.bin_scores - 10), make_fit(points + 3)
    assert negative_level.suggest(ImageSampler(image), start).points == pytest.approx(start.points)
    assert (
        np.abs(
            replace(negative_level, no_move=False).suggest(ImageSampler(image), start).points - start.points
        ).max()
        > 2
    )


def test_adaboost_selects_the_best_triple_and_reweights():
    rng = np.random.default_rng(0)
    profiles = rng.integers(5, size=(3000, 6)).astype(np.uint8)
    positive = profiles[:, [1, 3, 4]].sum(axis=1) + 0.5 * profiles[:, 0] + rng.normal(0, 1, 3000) > 8
    feature_indices, bin_scores = train_adaboost(profiles[positive], profiles[~positive], 4, 20, rng)
    weights = np.where(positive, 0.5 / positive.sum(), 0.5 / (~positive).sum())

    def compute_histograms(triple):
        bins = profiles[:, list(triple)] @ (25, 5, 1)
        return bins, *(np.bincount(bins, weights * side, 125) for side in (positive, ~positive))

    for triple, answer in zip(feature_indices, bin_scores, strict=True):
        best = min(
            combinations(range(6), 3),
            key=lambda item: np.sqrt(np.multiply(*compute_histograms(item)[1:])).sum(),
        )
        assert tuple(triple) == best
        bins, positive_weights, negative_weights = compute_histograms(best)
        assert answer == pytest.approx(
            0.5 * np.log((positive_weights + 1e-3) / (negative_weights + 1e-3)), abs=1e-3
        )
        weights *= np.exp(-np.where(positive, 1, -1) * answer[bins])
        weights /= weights.sum()
    assert tuple(feature_indices[0]) == (1, 3, 4)


def test_random_search_finds_the_informative_features():
    rng = np.random.default_rng(0)
    profiles = rng.integers(5, size=(3000, 40)).astype(np.uint8)
    positive = profiles[:, [7, 20, 33]].sum(axis=1) > 6
    assert set(train_adaboost(profiles[positive], profiles[~positive], 1, 500, rng)[0][0]) == {7, 20, 33}


def generate_invalid_levels(level):
    yield lambda: replace(level.search, neighbors=level.search.neighbors + 6)
    yield lambda: replace(level.search, neighbors=level.search.neighbors - 6)
    yield lambda: replace(level.search, reference=level.search.reference * 1e9)
    yield lambda: replace(level, search=LocalSearch(SQUARE, np.zeros((5, 2), np.int64)))
    if isinstance(level, boosted.BoostedLevel):
        changes = [
            ("feature_indices", level.feature_indices + 1000),
            ("feature_indices", level.feature_indices - 1000),
            ("width", 1),
            ("length", 10**6),
        ]
        changes += [
            ("bin_scores", level.bin_scores[..., :124].copy()),
            ("bin_scores", level.bin_scores[:, 1:].copy()),
        ]
        changes += [("lateral_range", -1), ("lateral_range", 10**6), ("length", float(level.length))]
    elif hasattr(level, "foreground"):
        yield lambda: replace(level.foreground, axes=level.foreground.axes[..., 1:].copy())
        yield lambda: replace(level.foreground, precision=level.foreground.precision * np.nan)
        smaller = profile.LowRankGaussians(*(np.zeros(shape, np.float32) for shape in ((6, 4), (6, 0, 4), 6)))
        changes = [
            ("length", level.length + 2),
            ("search_radius", 0),
            ("search_radius", 10**6),
            ("search_radius", 2.5),
            ("background", smaller),
        ]
    else:
        changes = [("weights", level.weights[:, 1:].copy()), ("biases", level.biases[1:]), ("gain", np.nan)]
    for name, value in changes:
        yield lambda name=name, value=value: replace(level, **{name: value})


def test_level_rejects_arrays_that_kernels_cannot_index(classical):
    for level in classical.levels:
        for create_level in generate_invalid_levels(level):
            with pytest.raises(asm.InputError):
                create_level()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("scale", [0, 1e-9, 1e9, 1e300, np.inf, np.nan])
def test_degenerate_shape_gives_a_rejected_fit(classical, scale):
    stretched = KITE * (1, scale)
    levels = [
        replace(item, along_whisker=True) for item in classical.levels if hasattr(item, "along_whisker")
    ]
    for level in (*classical.levels, *levels):
        for points in (KITE * scale, stretched):
            fit = level.suggest(BLANK, make_fit(points))
            assert fit.points.shape == KITE.shape
            assert not fit.accepted
        with pytest.raises(asm.InputError):
            level.suggest(BLANK, make_fit(KITE[:4]))
