"""The CSV of `asmtrack fit --table`: `image`, then the columns of `track`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import BinaryIO

from asm.files import report_write_errors
from asm.model import Model
from asm.outputs import write_result
from asm.validation import require
from tracker.batch.image_outputs import ImageWriter, WriteFunction
from tracker.batch.images import ImageFitResult
from tracker.config import TrackerConfig
from tracker.face.analyzer import analyze_still, predicts_pupils, supports_analysis
from tracker.face.camera import create_camera
from tracker.result import Result
from tracker.schema import Capabilities, select_columns
from tracker.sinks.csv import CsvSink

_OTHER_SUFFIXES = (".json", ".jsonl", ".parquet", ".tsv", ".xls", ".xlsx")


@dataclass
class TableWriter(ImageWriter):
    """A row for each image and face. An image without a face has one row, with `success` 0."""

    path: str
    """A file, or "-" for standard output."""
    model: Model
    groups: Sequence[str] | None
    config: TrackerConfig
    """Holds the validated focal length or field of view."""
    force: bool

    def __post_init__(self) -> None:
        require(Path(self.path).suffix.lower() not in _OTHER_SUFFIXES, f"--table writes CSV, got {self.path}")

    def list_paths_to_check(self) -> list[Path]:
        return [] if self.path == "-" else [Path(self.path)]

    @contextmanager
    def open(self) -> Iterator[WriteFunction]:
        if self.path == "-":
            yield self._create_write_function(sys.stdout.buffer)
            return
        with (
            write_result(self.path, force=self.force) as temporary,
            report_write_errors(self.path),
            temporary.open("wb") as file,
        ):
            yield self._create_write_function(file)

    def _create_write_function(self, file: BinaryIO) -> WriteFunction:
        model, numbers = self.model, count(1)
        capabilities = Capabilities(
            model.scheme.point_count, supports_analysis(model), predicts_pupils(model)
        )
        sink = CsvSink(file, select_columns(capabilities, self.groups), text_column="image")

        def write_rows(image: Path, result: ImageFitResult) -> None:
            number = next(numbers)
            if result.error:  # a row would claim that the image has no face
                return
            camera = create_camera(*result.size, self.config.focal_length, self.config.fov)
            faces = [analyze_still(face_id, fit, model, camera) for face_id, fit in enumerate(result.fits)]
            sink.write_with_text(Result(number, 0.0, *result.size, faces), str(image))

        return write_rows

    def describe(self) -> str:
        return "standard output" if self.path == "-" else self.path
