"""The files that `asmtrack fit` writes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from asm.files import PathLike, report_write_errors
from asm.formats.pts import format_pts
from asm.outputs import write_result
from asm.provenance import mark_reproducible
from tracker.batch.image_paths import (
    assign_outputs,
    check_existing_labels,
    list_pts_paths,
    select_conflicting_paths,
)
from tracker.batch.images import ImageFitResult, ImageFitter
lazy from asm.datasets.saving import format_annotations
lazy from asm.formats.annotation import Annotation

type WriteFunction = Callable[[Path, ImageFitResult], None]

LABEL_FILE_SUFFIXES = (".tps", ".json")
_MAX_SINGLE_WRITE_BYTES = 4096  # one page, which even a killed process writes entirely or not at all


def write_result_bytes(path: PathLike, content: bytes, force: bool) -> None:
    """Write a file under the overwrite policy."""
    if not _create_new_file(Path(path), content):
        with write_result(path, force=force) as temporary, report_write_errors(path):
            temporary.write_bytes(content)


def _create_new_file(path: Path, content: bytes) -> bool:
    """Exclusive creation replaces nothing, and costs a third of a rename under the directory's lock."""
    if len(content) > _MAX_SINGLE_WRITE_BYTES:
        return False
    try:
        file = path.open("xb")
    except OSError:
        return False
    try:
        with report_write_errors(path), file:
            file.write(content)
        mark_reproducible(path)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return True


class ImageWriter(ABC):
    """One output of `fit`."""

    @abstractmethod
    def list_paths_to_check(self) -> list[Path]:
        """Return the paths that the overwrite policy must accept before the run."""

    @abstractmethod
    def open(self) -> AbstractContextManager[WriteFunction]:
        """Yield a function that writes one image's result. The output is complete if the block succeeds."""

    @abstractmethod
    def describe(self) -> str:
        """Return what was written, for the summary line."""

    def list_stale_files(self) -> list[Path]:
        """Return the files of an earlier run for faces that this run did not find."""
        return []


class PtsDirectoryWriter(ImageWriter):
    """A `.pts` file for each fit, and with `fitter.draw` a preview for each image."""

    def __init__(self, directory: PathLike, images: Sequence[Path], fitter: ImageFitter, force: bool) -> None:
        self._directory, self._fitter, self._force = directory, fitter, force
        self._outputs = dict(zip(images, assign_outputs(images, directory), strict=True))
        self._written: set[Path] = set()
        self._possibly_stale: list[Path] = []
        if not force:
            check_existing_labels(list(self._outputs.values()))

    def list_paths_to_check(self) -> list[Path]:
        outputs = list(self._outputs.values())
        previews = [item.preview_path for item in outputs if self._fitter.draw]
        return select_conflicting_paths(list_pts_paths(outputs, self._fitter.max_faces) + previews)

    def open(self) -> AbstractContextManager[WriteFunction]:
        return nullcontext(self._write_files)

    def _write_files(self, image: Path, result: ImageFitResult) -> None:
        outputs = self._outputs[image]
        for number, fit in enumerate(result.fits, 1):
            path = outputs.get_pts_path(number)
            write_result_bytes(path, format_pts(fit.points, self._fitter.origin), self._force)
            self._written.add(path)
        if result.preview:
            write_result_bytes(outputs.preview_path, result.preview, self._force)
        self._possibly_stale.append(outputs.get_pts_path(len(result.fits) + 1))

    def describe(self) -> str:
        count = len(self._written)
        return f"{count:,} .pts file{'s' * (count != 1)} in {self._directory}"

    def list_stale_files(self) -> list[Path]:
        return [path for path in self._possibly_stale if path not in self._written and path.exists()]


class LabelFileWriter(ImageWriter):
    """One TPS or COCO file with every fit."""

    def __init__(self, path: PathLike, fitter: ImageFitter, force: bool) -> None:
        self._path, self._scheme, self._force = Path(path), fitter.model.scheme, force

    def list_paths_to_check(self) -> list[Path]:
        return [self._path]

    @contextmanager
    def open(self) -> Iterator[WriteFunction]:
        annotations: list[Annotation] = []
        with write_result(self._path, force=self._force) as temporary:
            yield lambda image, result: annotations.extend(
                Annotation(image, fit.points, fit.confidence) for fit in result.fits
            )
            content = format_annotations(annotations, self._path, self._scheme)
            with report_write_errors(self._path):
                temporary.write_bytes(content)

    def describe(self) -> str:
        return str(self._path)


def create_points_writer(
    output: PathLike, images: Sequence[Path], fitter: ImageFitter, force: bool
) -> ImageWriter:
    """Return the writer that the suffix of `output` selects."""
    if is_label_file(output):
        return LabelFileWriter(output, fitter, force)
    return PtsDirectoryWriter(output, images, fitter, force)


def is_label_file(output: PathLike) -> bool:
    return Path(output).suffix.lower() in LABEL_FILE_SUFFIXES and not Path(output).is_dir()
