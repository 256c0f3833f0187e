"""Labelled images in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from asm.arrays import Doubles, Image, Mask, Points
from asm.fit import NO_POINTS
from asm.imputation import impute_missing_points
from asm.scheme import Scheme


@dataclass(frozen=True, eq=False)
class Sample:
    """One labelled object in an image."""

    name: str
    """The image's path, for messages and reports."""
    image: Image
    """(height, width) grayscale."""
    points: Points
    """(n, 2). A missing point is NaN, and is masked in training and scoring."""
    auxiliary_points: Points = field(default_factory=lambda: NO_POINTS)
    """One point for each of the scheme's leading details, such as the pupils, where they are known."""

    def __repr__(self) -> str:
        return f"<Sample: {self.name!r}, {self.is_labelled.sum()} of {len(self.points)} points labelled>"

    @property
    def is_labelled(self) -> Mask:
        """(n,) false for each missing point."""
        return ~np.isnan(self.points).any(axis=1)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples that share one scheme."""

    samples: tuple[Sample, ...]
    scheme: Scheme
    skipped: tuple[str, ...] = ()
    """The images and annotations that `load_dataset` omitted, because they have fewer than 2 points."""

    def __repr__(self) -> str:
        return f"<Dataset: {len(self):,} samples of {self.scheme.point_count} points>"

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.samples)

    def stack_shapes(self) -> Doubles:
        """Return the (m, n, 2) points of all samples, with missing points imputed."""
        return self._imputed_shapes.copy()

    @cached_property
    def _imputed_shapes(self) -> Doubles:
        return impute_missing_points(np.stack([sample.points for sample in self.samples]))

    def impute_missing_points(self) -> Dataset:
        """Return the same samples with missing points imputed, for geometry that needs whole shapes."""
        if not any(np.isnan(sample.points).any() for sample in self):
            return self
        pairs = zip(self, self.stack_shapes(), strict=True)
        return replace(self, samples=tuple(replace(sample, points=points) for sample, points in pairs))

    def subset(self, indices: Iterable[int]) -> Dataset:
        """Return the samples at `indices`."""
        return replace(self, samples=tuple(self.samples[index] for index in indices))

    def split(self, share: float, seed: int) -> tuple[Dataset, Dataset]:
        """Return a training set, and a validation set with the fraction `share` of the samples."""
        order = np.random.default_rng(seed).permutation(len(self))
        validation_count = round(share * len(self))
        return self.subset(sorted(order[validation_count:])), self.subset(sorted(order[:validation_count]))

    def with_mirrors(self) -> Dataset:
        """Return the samples followed by their mirror images, if the scheme has mirror pairs."""
        order = self.scheme.get_mirror_order()
        if order is None:
            return self
        regions = [set(detail.indices) for detail in self.scheme.details]
        mirrored_regions = [{int(order[index]) for index in region} for region in regions]
        auxiliary_order = [
            regions.index(region) if region in regions else index
            for index, region in enumerate(mirrored_regions)
        ]

        def mirror_sample(sample: Sample) -> Sample:
            auxiliary = sample.auxiliary_points[auxiliary_order[: len(sample.auxiliary_points)]]
            points, auxiliary = (
                array * (-1, 1) + (sample.image.shape[1] - 1, 0)
                for array in (sample.points[order], auxiliary)
            )
            return Sample(sample.name, sample.image[:, ::-1].copy(), points, auxiliary)

        return replace(self, samples=self.samples + tuple(map(mirror_sample, self.samples)))
