"""Finds the video that a result was computed from."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from asm.files import resolve_links
from asm.formats.images import IMAGE_SUFFIXES
from asm.provenance import compute_origin, get_origin
from tracker.offline.summary.recording import VideoMatch
from tracker.sources.factory import is_video_file


class VideoIndex:
    """The videos among `files`, and their directories of images."""

    def __init__(self, directory: Path, files: Iterable[Path]) -> None:
        self._directory = directory
        sources = {
            path.parent if is_image else path
            for path in files
            if (is_image := path.suffix.lower() in IMAGE_SUFFIXES) or is_video_file(path)
        }
        self._by_origin = {compute_origin(path): path for path in sources}
        self._by_name: defaultdict[str, list[Path]] = defaultdict(list)
        for path in sorted(sources):
            for name in {path.name, path.stem}:
                self._by_name[name].append(path)

    def find_video(self, result: Path) -> VideoMatch:
        """Prefer the source in the result's provenance record. A moved or edited file is matched by name."""
        if (origin := get_origin(result)) in self._by_origin:
            return VideoMatch(self._by_origin[origin])
        scores = {path: _count_common_parents(path, result) for path in self._by_name.get(result.stem, ())}
        best_score = max(scores.values(), default=0)
        match [path for path, score in scores.items() if score == best_score]:
            case []:
                return VideoMatch(None, f"no thumbnails: {self._directory} has no video named {result.stem}")
            case [path] if origin or best_score < len(path.relative_to(self._directory).parts) - 1:
                return VideoMatch(path, f"thumbnails are from {path}, which matches only by name")
            case [path]:
                return VideoMatch(path)
            case paths:
                return VideoMatch(None, f"no thumbnails: both {paths[0]} and {paths[1]} match its name")


def _count_common_parents(first: Path, second: Path) -> int:
    """Return how many directory names are equal, counted upward from the two files."""
    pairs = zip(*(resolve_links(path.parent).parts[::-1] for path in (first, second)), strict=False)
    return len(list(takewhile(lambda names: names[0] == names[1], pairs)))
