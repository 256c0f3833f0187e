"""Times on 300-W with one process and with two. It needs two idle cores."""

import time

import asm
from asm.sampling import ImageSampler
from asm.search import run_schedule
from tests.benchmarks.papers.runner import format_table

REPEAT_COUNT = 4  # of the test set, so that starting the workers is not most of the time


def measure_time(function, *args, **options):
    start = time.perf_counter()
    return function(*args, **options), time.perf_counter() - start


def run_benchmark(runner):
    train, test = runner.load_dataset("300w/train"), runner.load_dataset("300w/test-common")
    repeated, backgrounds = test.subset(list(range(len(test))) * REPEAT_COUNT), runner.load_backgrounds()[0]
    rows = []
    for name, settings in (("profile", asm.ProfileConfig), ("boosted", asm.BoostedConfig)):
        asm.train(train.subset(range(10)), settings(examples=0, scenes=20))  # compiles the kernels
        configs = (asm.TrainConfig(name, validation=0, jobs=jobs) for jobs in (1, 2))
        (model, serial_training), (_, parallel_training) = (
            measure_time(asm.train, train, item, backgrounds=backgrounds) for item in configs
        )
        serial_fitting, parallel_fitting = (
            measure_time(asm.evaluate, model, repeated, jobs=jobs)[1] for jobs in (1, 2)
        )
        stacked = measure_time(asm.evaluate, model, test, stacked=model)[1]
        warm = sum(
            measure_time(run_schedule, model, ImageSampler(item.image), item.points, model.warm)[1]
            for item in test
        )
        times_per_image = (serial_fitting / len(repeated), stacked / len(test), warm / len(test))
        speed_ups = (
            f"{serial_training / parallel_training:.2f}x",
            f"{serial_fitting / parallel_fitting:.2f}x",
        )
        rows.append(
            [
                name,
                *(f"{1000 * item:.1f} ms" for item in times_per_image),
                f"{serial_training:.0f} s",
                *speed_ups,
            ]
        )
    header = ["Model", "Fit", "Stacked", "Warm", "Training", "Training on two cores", "Fitting on two cores"]
    return format_table(header, rows), None
