"""The data, trainers and table format that every section uses."""

import asm
from asm.training.classical.boosted import train_boosted_search
from asm.training.classical.profile import train_profile_search


class BenchmarkRunner:
    def __init__(self, data, jobs, steps):
        self.data, self.jobs, self.steps = data, jobs, steps
        self._loaded = {}

    def load_dataset(self, name):
        if name not in self._loaded:
            directory = self.data / name
            self._loaded[name] = asm.load_dataset(
                directory, scheme=next(directory.parent.glob("*.parts"), None)
            )
        return self._loaded[name]

    def load_backgrounds(self):
        """Return the training images, and the eighth that is held out for testing."""
        images = asm.load_backgrounds(self.data / "backgrounds")
        return [image for k, image in enumerate(images) if k % 8], images[::8]

    def train_search(self, dataset, config):
        """Train without the confidence, which moves no point."""
        train = train_boosted_search if isinstance(config, asm.BoostedConfig) else train_profile_search
        return train(dataset, config, jobs=self.jobs)

    def evaluate(self, model, dataset, **options):
        return asm.evaluate(model, dataset, jobs=self.jobs, **options)


def format_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = [[f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in line] for line in lines]
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)
