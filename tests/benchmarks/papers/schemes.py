"""Other objects and point schemes, and a small set of faces: each appearance beside its start shape."""

import asm
from tests.benchmarks.papers.runner import format_table

SMALL_SET_SIZE = 50


def load_cases(runner):
    for name in ("wings12", "dense189", "profile30"):
        yield name, runner.load_dataset(f"{name}/train"), runner.load_dataset(f"{name}/test")
    faces = runner.load_dataset("300w/train")
    yield "300w", faces.split(SMALL_SET_SIZE / len(faces), seed=0)[1], runner.load_dataset("300w/test-common")


def compare_trainers(runner, trainers):
    rows = []
    for name, train, test in load_cases(runner):
        results = [runner.evaluate(trainer(train), test) for trainer in trainers.values()]
        rows.append(
            [name, len(train), results[0].start_errors.mean(), *(item.mean_error for item in results)]
        )
    return format_table(["Set", "Training images", "Start", *trainers], rows), None


def compare_classical(runner):
    trainers = {
        "profile": lambda dataset: runner.train_search(dataset, asm.ProfileConfig()),
        "boosted": lambda dataset: runner.train_search(dataset, asm.BoostedConfig()),
    }
    return compare_trainers(runner, trainers)


def compare_regression(runner):
    config = asm.TrainConfig(asm.RegressionConfig(steps=runner.steps), asm.WholeImage(), validation=0)
    name = f"regression, {runner.steps or 'default'} steps"
    return compare_trainers(runner, {name: lambda dataset: asm.train(dataset, config)})
