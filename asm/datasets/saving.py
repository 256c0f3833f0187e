"""Labels and fits to TPS and COCO files."""

from collections.abc import Sequence
from pathlib import Path

from asm.datasets.dataset import Dataset
from asm.files import PathLike, report_write_errors
from asm.formats.annotation import Annotation
from asm.formats.coco import format_coco
from asm.formats.tps import format_tps
from asm.outputs import check_outputs, write_result
from asm.scheme import Scheme
from asm.validation import require


def save_dataset(dataset: Dataset, path: PathLike, *, force: bool = False) -> None:
    """Write the labels to a `.tps` or COCO `.json` file. Each sample's `name` must be its image's path.

    An existing file is replaced only with `force`, unless it is an unedited result of `asmtrack fit`.
    """
    annotations = [Annotation(Path(sample.name), sample.points) for sample in dataset]
    check_outputs([path], [sample.name for sample in dataset], force=force)
    content = format_annotations(annotations, path, dataset.scheme)
    with write_result(path, force=force, origin=None) as temporary, report_write_errors(path):
        temporary.write_bytes(content)


def format_annotations(annotations: Sequence[Annotation], path: PathLike, scheme: Scheme) -> bytes:
    """Return the content of the label file `path`, in the format of its suffix."""
    suffix, directory = Path(path).suffix.lower(), Path(path).parent
    require(suffix in (".tps", ".json"), f"{path}: the suffix must be .tps or .json (COCO), got {suffix!r}")
    for annotation in annotations:
        actual, expected = annotation.points.shape, (scheme.point_count, 2)
        require(actual == expected, f"{annotation.image}: points must have shape {expected}, got {actual}")
    return (
        format_tps(annotations, directory)
        if suffix == ".tps"
        else format_coco(annotations, directory, scheme)
    )
