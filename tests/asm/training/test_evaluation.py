from dataclasses import replace

import numpy as np
import pytest

import asm
from asm.errors import InputError
from asm.geometry import apply_similarity, estimate_similarity
from asm.training import plots
from asm.training.evaluation import compute_point_errors, sample_perturbed_start
from tests.support.synthetic_shapes import KITE, make_kite_dataset, train_kite_model

SCHEME = asm.Scheme(6, outer_corners=(1, 5), eye_centres=((1, 2), (4, 5)))


@pytest.mark.parametrize(("unit", "length"), [(None, 56), ("eyes", 44), ("size", 65), ("pixels", 100)])
def test_units_scale_the_error(unit, length):
    np.testing.assert_allclose(
        compute_point_errors(KITE + np.array([3, 4]), KITE, SCHEME, unit), 500 / length
    )


def test_unit_that_the_scheme_lacks_is_rejected():
    with pytest.raises(InputError, match="needs a scheme with eye_centres"):
        asm.evaluate(train_kite_model(), make_kite_dataset(1), unit="eyes")


def test_perturbed_starts_fill_the_protocol_range():
    model, rng = replace(train_kite_model(), scheme=SCHEME), np.random.default_rng(0)
    aligned = apply_similarity(estimate_similarity(model.shape_model.mean, KITE), model.shape_model.mean)
    perturbations = []
    for _ in range(300):
        start = sample_perturbed_start(model, KITE, rng)
        a, b, _, _ = estimate_similarity(aligned, start)
        perturbations.append(
            [*(start - KITE).mean(axis=0) / 4.4, (np.hypot(a, b) - 1) * 10, np.degrees(np.arctan2(b, a)) / 5]
        )
    np.testing.assert_allclose(
        [np.min(perturbations, axis=0), np.max(perturbations, axis=0)], [[-0.98] * 4, [0.98] * 4], atol=0.0201
    )


def test_results_depend_on_the_seed_but_not_the_job_count():
    results = [
        asm.evaluate(train_kite_model(), make_kite_dataset(5, 100), start="perturbed", seed=seed, jobs=jobs)
        for seed, jobs in ((1, 1), (1, 2), (2, 1))
    ]
    assert np.array_equal(results[0].points, results[1].points)
    assert not np.array_equal(results[0].start_errors, results[2].start_errors)


def test_missed_object_lowers_the_found_rate_but_not_the_error(tmp_path):
    detectable = make_kite_dataset(3, 100)
    blank = asm.Sample("$blank^$.png", np.zeros((128, 128), np.uint8), detectable.samples[0].points)
    dataset = replace(detectable, samples=(*detectable.samples, blank))
    result = asm.evaluate(train_kite_model(), dataset, start="detector", detector=asm.WholeImage())
    summary = result.summary()
    assert (summary["images"], summary["found"], summary["found_rate"], summary["failure_rate"]) == (
        4,
        3,
        75,
        0,
    )
    assert summary["mean_error"] == pytest.approx(result.errors[:3].mean(), abs=1e-4)

    results = {"_$a^$": result, "b": asm.evaluate(train_kite_model(), detectable)}
    curves, chart = plots.error_curves(results), plots.point_error_chart(results)
    assert [line.get_ydata()[-1] for line in curves.axes[0].lines] == [75, 100]
    assert len(curves.axes[0].get_legend().texts) == 2
    np.testing.assert_allclose(chart.axes[0].lines[0].get_ydata(), result.point_errors[:3].mean(axis=0))
    worst = plots.worst_fits(result, dataset.scheme, 2)
    assert [axes.get_title().split(": ")[1] for axes in worst.axes] == [
        "missed",
        f"{result.errors[:3].max():.1f}",
    ]
    for figure in (curves, worst):
        plots.save_figure(figure, tmp_path / "figure.png")
        assert asm.read_image(tmp_path / "figure.png").std() > 5


@pytest.mark.parametrize("sample_count", [1, 8])
def test_missing_labels_are_not_scored(sample_count):
    model, complete = replace(train_kite_model(), scheme=SCHEME), make_kite_dataset(sample_count, 100)
    points = complete.samples[0].points.copy()
    points[[1, 3]] = np.nan  # an outer corner, and the bottom of the box
    dataset = replace(complete, samples=(replace(complete.samples[0], points=points), *complete.samples[1:]))
    expected, actual = asm.evaluate(model, complete), asm.evaluate(model, dataset)
    assert np.argwhere(np.isnan(actual.point_errors)).tolist() == [[0, 1], [0, 3]]
    assert actual.errors[0] == pytest.approx(actual.point_errors[0, [0, 2, 4, 5]].mean())
    assert actual.errors[0] < 1.25 * expected.errors[0]
    assert actual.summary()["found"] == sample_count
