"""The thesis's studies on 300-W: one setting varied at a time, under its own search and under ours."""

from dataclasses import replace
from functools import cache

from matplotlib.figure import Figure

import asm
from asm.appearance.schedules import with_search
from asm.training.classical_settings import THESIS
from tests.benchmarks.papers.runner import format_table

SEARCHES = {"THESIS": THESIS, "defaults": asm.ProfileConfig()}
LENGTHS = (7, 9, 11, 13)


def run_studies(runner, base):
    """{study: {setting: mean error}}"""
    train, test = runner.load_dataset("300w/train"), runner.load_dataset("300w/test-common")
    depth = base.levels_2d
    one_d, two_d = replace(base, levels_1d=depth, levels_2d=0), replace(base, levels_1d=0)

    @cache
    def train_model(config, parts=True):
        return runner.train_search(
            train if parts else replace(train, scheme=replace(train.scheme, parts=())), config
        )

    @cache
    def compute_error(result, stacked=None):
        return runner.evaluate(result, test, stacked=stacked).mean_error

    along_normal = replace(two_d, along_whisker=True, reach_2d=THESIS.reach_2d)
    finer_model = train_model(replace(base, size=200 if base is THESIS else 160, levels_2d=2))
    return {
        "1-D length": {n: compute_error(train_model(replace(one_d, length_1d=n))) for n in LENGTHS},
        "2-D length": {n: compute_error(train_model(replace(two_d, length_2d=n))) for n in LENGTHS},
        "2-D levels": {n: compute_error(train_model(replace(two_d, levels_2d=n))) for n in (1, 2, 3, 4)},
        "Variance (%)": {
            n: compute_error(with_search(train_model(base), variance=n / 100)) for n in (65, 75, 85, 95)
        },
        "Stacking": {
            "none": compute_error(train_model(base)),
            "same model": compute_error(train_model(base), train_model(base)),
            "finer model": compute_error(train_model(base), finer_model),
        },
        "Parts": {
            "1-D with": compute_error(train_model(one_d)),
            "1-D without": compute_error(train_model(one_d, False)),
            "2-D with": compute_error(train_model(along_normal)),
            "2-D without": compute_error(train_model(along_normal, False)),
        },
    }


def run_benchmark(runner):
    results = {name: run_studies(runner, base) for name, base in SEARCHES.items()}
    figure = Figure(figsize=(8.4, 4.8), layout="constrained")
    figure.supylabel("Mean error (% of the outer eye distance)", fontsize=10)
    rows = []
    for axes, study in zip(figure.subplots(2, 3, sharey=True).flat, results["THESIS"], strict=True):
        settings = list(results["THESIS"][study])
        labels = [str(item).replace(" ", "\n") for item in settings]
        for name, result in results.items():
            style = "o" if isinstance(settings[0], str) else "o-"
            axes.plot(labels, list(result[study].values()), style, label=name)
        axes.set_title(study, fontsize=10)
        axes.margins(x=0.15)
        axes.grid(alpha=0.3)
        errors = (" / ".join(f"{item:.2f}" for item in result[study].values()) for result in results.values())
        rows.append([study, " / ".join(map(str, settings)), *errors])
    figure.axes[0].set_ylim(0)
    figure.axes[0].legend()
    return format_table(["Study", "Settings", *results], rows), figure
