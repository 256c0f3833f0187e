"""The input and output paths of `asmtrack fit`."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from asm.files import PathLike, resolve_links
from asm.formats.images import PREVIEW_SUFFIX, list_files
from asm.outputs import OutputExistsError, is_protected
from asm.urls import redact_url
from asm.validation import require

UNSUPPORTED_SUFFIXES = (".heic", ".heif", ".avif", ".gif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw")


class ImageOutputs(NamedTuple):
    """The files for one image in the output directory."""

    base: Path
    """Their path without its suffix."""

    def get_pts_path(self, number: int = 1) -> Path:
        return Path(f"{self.base}.pts" if number == 1 else f"{self.base}.{number}.pts")

    @property
    def preview_path(self) -> Path:
        return Path(f"{self.base}{PREVIEW_SUFFIX}")


def find_images(sources: Sequence[PathLike]) -> tuple[list[Path], list[Path]]:
    """Return the distinct images of these files and directories, and those in unsupported formats."""
    images: dict[Path, Path] = {}
    unsupported = []
    for source in sources:
        path = Path(source)
        require(os.path.exists(path), f"{redact_url(source)}: no such file or directory")  # noqa: PTH110
        if path.is_dir():
            paths, others = list_files(path), list_files(path, UNSUPPORTED_SUFFIXES)
            hint = f"convert {others[0].name} to JPEG or PNG" if others else "subdirectories are not searched"
            require(paths, f"{source}: the directory holds no readable images ({hint})")
            unsupported += others
        else:
            path, paths = path.parent, [path]
        directory = resolve_links(path)
        images |= {directory / image.name: image for image in paths}
    return list(images.values()), unsupported


def assign_outputs(images: Sequence[Path], directory: PathLike) -> list[ImageOutputs]:
    """Name each image's outputs. Images of the same stem are distinguished by directory or by suffix."""
    require(not Path(directory).is_file(), f"{directory} is a file, expected a directory for the .pts files")
    parents = {parent: resolve_links(parent) for parent in {image.parent for image in images}}
    stem_counts = Counter((parents[image.parent], image.stem.casefold()) for image in images)
    is_nested = len({stem for _, stem in stem_counts}) < len(stem_counts)
    root = os.path.commonpath(parents.values()) if is_nested else ""
    outputs = []
    for image in images:
        parent = parents[image.parent]
        name = image.stem if stem_counts[parent, image.stem.casefold()] == 1 else image.name
        outputs.append(ImageOutputs(Path(directory, parent.relative_to(root) if is_nested else "", name)))
    return outputs


def list_pts_paths(outputs: Sequence[ImageOutputs], max_faces: int) -> list[Path]:
    """Return each image's first `.pts` path, and those of further faces that another file already claims."""
    paths = [item.get_pts_path() for item in outputs]
    bases, claimed = {item.base for item in outputs}, set(paths)
    for directory in filter(Path.is_dir, {base.parent for base in bases}):
        claimed.update(list_files(directory, (".pts",)))
    for path in sorted(claimed):
        match = re.fullmatch(r"(.+)\.([1-9][0-9]{0,8})\.pts", path.name)
        if match and 2 <= int(match[2]) <= max_faces and path.parent / match[1] in bases:
            paths.append(path)
    return paths


def select_conflicting_paths(paths: Sequence[Path]) -> list[Path]:
    """Return the paths that exist or are repeated. No other can be an input, or be protected."""
    counts = Counter(paths)
    directories = {parent: resolve_links(parent) for parent in {path.parent for path in paths}}
    return [
        path
        for path in paths
        if counts[path] > 1 or os.path.lexists(f"{directories[path.parent]}/{path.name}")
    ]


def check_existing_labels(outputs: Sequence[ImageOutputs]) -> None:
    """Reject an output that would be a second label of an image: `a.pts` beside `a.PTS` or `a.jpg.pts`."""
    directories = {item.base.parent: resolve_links(item.base.parent) for item in outputs}
    labels = {name: label for directory in directories.values() for name, label in _find_labels(directory)}
    for item in outputs:
        label = labels.get(directories[item.base.parent] / item.base.name.casefold())
        if label and is_protected(label):
            raise OutputExistsError(
                f"{label} labels the image beside it: choose another output directory, or use --force"
            )


def _find_labels(directory: Path) -> Iterator[tuple[Path, Path]]:
    """Yield each `.pts` file beside its image, under both base names that the image's label can have."""
    if directory.is_dir():
        labels = {path.stem.casefold(): path for path in list_files(directory, (".pts",))}
        for image in list_files(directory):
            names = image.stem.casefold(), image.name.casefold()
            if label := labels.get(names[1]) or labels.get(names[0]):
                yield from ((directory / name, label) for name in names)
