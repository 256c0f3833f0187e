"""Finds the inputs that a list of files and directories stands for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from asm.errors import InputError
from asm.files import get_natural_sort_key, resolve_input_path
from tracker.errors import format_error
lazy from asm.formats.images import IMAGE_SUFFIXES
lazy from tracker.sources.factory import is_video_file

RENDER_SUFFIX = ".overlay.mp4"
_OUTPUT_SUFFIXES = (RENDER_SUFFIX, ".csv", ".jsonl", ".parquet", ".pts", ".fit.jpg")
_MAX_LISTED_FILES = 3


@dataclass(frozen=True)
class InputPath:
    path: Path
    """A video, an image, or a directory of images."""
    depth: int = 1
    """How many trailing path components the output name keeps, so that outputs mirror a directory tree."""


@dataclass
class DiscoveryResult:
    inputs: list[InputPath] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped_files: list[Path] = field(default_factory=list)
    """Files in the searched directories that are neither videos nor images."""


def find_inputs(paths: Iterable[Path]) -> DiscoveryResult:
    """Search directories recursively. An input that is reached twice counts once."""
    result, visited = DiscoveryResult(), set()
    for path in paths:
        inputs = list(_search_directory(path, 0, frozenset(), result)) if path.is_dir() else [InputPath(path)]
        if not inputs:
            raise InputError(f"{path}: the directory holds no videos or images")
        for item in inputs:
            if (resolved := resolve_input_path(item.path)) not in visited:
                visited.add(resolved)
                result.inputs.append(item)
    if skipped := result.skipped_files:
        names = ", ".join(map(str, skipped[:_MAX_LISTED_FILES])) + ", ..." * (
            len(skipped) > _MAX_LISTED_FILES
        )
        result.warnings.append(f"skipped {len(skipped):,} file(s) with no readable video: {names}")
    return result


def _search_directory(
    directory: Path, depth: int, ancestors: frozenset[Path], result: DiscoveryResult
) -> Iterator[InputPath]:
    if (resolved := resolve_input_path(directory)) in ancestors:
        return
    try:
        entries = sorted(
            (path for path in directory.iterdir() if path.name[0] != "."), key=get_natural_sort_key
        )
    except OSError as error:
        if not depth:
            raise InputError(format_error(error)) from None
        yield InputPath(directory, depth)  # its job fails, and the table reports it
        return
    subdirectories: list[Path] = []
    videos: list[Path] = []
    image_count = 0
    for path in entries:
        if path.is_dir():
            subdirectories.append(path)
        elif not path.name.lower().endswith(_OUTPUT_SUFFIXES):
            if path.suffix.lower() in IMAGE_SUFFIXES:
                image_count += 1
            else:
                (videos if is_video_file(path) else result.skipped_files).append(path)
    yield from (InputPath(video, depth + 1) for video in videos)
    if image_count and videos:
        result.warnings.append(
            f"{directory}: skipped {image_count} image(s), since the directory holds videos"
        )
    elif image_count:
        yield InputPath(directory, max(depth, 1))
    for subdirectory in subdirectories:
        yield from _search_directory(subdirectory, depth + 1, ancestors | {resolved}, result)
