"""Collection and naming of the result files to summarize."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from asm.errors import InputError
from asm.files import PathLike, get_file_id, get_natural_sort_key, prefix_errors_with_path
from tracker.offline.summary.readers import READERS
from tracker.offline.summary.recording import ResultFile
lazy from tracker.offline.summary.video_index import VideoIndex

OUTPUT_HEADER = b'"recording","person_id",'
"""The start of summary.csv and events.csv, which are not inputs of a later summary."""


def find_results(arguments: Sequence[PathLike], video_directory: Path | None = None) -> list[ResultFile]:
    """Return each file once, named by its path below the inputs' common directory."""
    found: dict[object, tuple[Path, bool]] = {}
    roots = []
    for argument in arguments:
        with prefix_errors_with_path(argument):
            (path := Path(os.path.abspath(argument))).stat()  # noqa: PTH100 (links keep their names)
            is_directory = path.is_dir()
            roots.append(path if is_directory else path.parent)
            for file_path in (
                sorted(_walk_results(path), key=get_natural_sort_key) if is_directory else [path]
            ):
                found.setdefault(get_file_id(file_path), (file_path, not is_directory))
    if not found:
        raise InputError(f"no {', '.join(READERS)} file was found in {', '.join(map(str, arguments))}")
    root = Path(os.path.commonpath(roots)) if len({path.drive for path in roots}) == 1 else None
    names = [path.relative_to(root) if root else path for path, _ in found.values()]
    videos = VideoIndex(video_directory, _walk_files(video_directory)) if video_directory else None
    return [
        ResultFile(path, _format_name(name), is_named, videos.find_video(path) if videos else None)
        for (path, is_named), name in zip(found.values(), names, strict=True)
    ]


def _walk_files(directory: Path) -> Iterator[Path]:
    def raise_error(error: OSError) -> None:
        raise InputError(f"cannot list {error.filename}: {error.strerror}")

    for parent, subdirectories, names in os.walk(directory, onerror=raise_error):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _walk_results(directory: Path) -> Iterator[Path]:
    for path in _walk_files(directory):
        # An interrupted Parquet recording leaves its rows in a CSV file, and may be unreadable itself.
        has_journal = path.suffix.lower() == ".parquet" and os.path.isfile(f"{path}.csv")  # noqa: PTH113
        if path.suffix.lower() in READERS and not (has_journal or _is_summary(path)):
            yield path


def _is_summary(path: Path) -> bool:
    if path.name not in ("summary.csv", "events.csv"):
        return False
    with path.open("rb") as file:
        return OUTPUT_HEADER in file.read(64)


def _format_name(path: Path) -> str:
    """The suffix, and "./" before a leading symbol, keep a spreadsheet from parsing a number or a formula."""
    name = path.as_posix().encode(errors="backslashreplace").decode()
    return name if name[0].isalnum() or name[0] in "_/" else f"./{name}"
