"""Both models as they train by default, on 300-W from the labels' box, and on images with no face."""

import numpy as np

import asm
from asm.training.classical_settings import THESIS
from asm.training.plots import error_curves
from tests.benchmarks.papers.runner import format_table

BACKGROUND_STARTS = 4


def measure_false_acceptance(model, backgrounds):
    """The percentage of searches from random boxes that end accepted."""
    rng, accepted = np.random.default_rng(0), []
    for image in backgrounds * BACKGROUND_STARTS:
        size = min(image.shape) * rng.uniform(0.2, 0.7)
        top, left = rng.uniform(0, np.array(image.shape) - size)
        accepted.append(asm.fit_box(model, image, asm.Box(left, top, size, size)).accepted)
    return 100 * np.mean(accepted)


def run_benchmark(runner):
    train, common, challenging = (
        runner.load_dataset(f"300w/{item}") for item in ("train", "test-common", "test-challenging")
    )
    backgrounds, test_backgrounds = runner.load_backgrounds()
    rows, curves = [], {}
    for name, settings in (("profile", "profile"), ("boosted", "boosted"), ("profile, THESIS", THESIS)):
        model = asm.train(
            train, asm.TrainConfig(settings, validation=0, jobs=runner.jobs), backgrounds=backgrounds
        )
        curves[name], challenging_result = runner.evaluate(model, common), runner.evaluate(model, challenging)
        summary = curves[name].summary()
        rates = (
            summary["failure_rate"],
            summary["accepted_rate"],
            measure_false_acceptance(model, test_backgrounds),
        )
        rows.append(
            [
                name,
                summary["mean_error"],
                summary["median_error"],
                challenging_result.mean_error,
                *(f"{item:.1f}%" for item in rates),
            ]
        )
    starts = curves["profile"].start_errors
    rows.append(
        ["start shape", starts.mean(), np.median(starts), challenging_result.start_errors.mean(), "", "", ""]
    )
    header = ["Model", "Common", "Median", "Challenging", "Over 10", "Faces accepted", "Backgrounds accepted"]
    return format_table(header, rows), error_curves(curves)
