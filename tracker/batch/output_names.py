"""Assigns each input of a batch a unique relative name for its outputs."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from unicodedata import normalize

from asm.files import resolve_input_path
from tracker.batch.discovery import InputPath


def assign_output_names(
    inputs: Sequence[InputPath],
    assignments: Mapping[str, Path],
    is_available: Callable[[str, InputPath], bool] = lambda name, item: True,
) -> list[str]:
    """Return, for each input, the shortest name that no other input could have and that `is_available`.

    `assignments` maps the names of earlier runs to their resolved inputs, which keep them.
    """
    names_by_path = {path: name for name, path in assignments.items()}
    names = [names_by_path.get(resolve_input_path(item.path)) for item in inputs]
    used_keys = set(map(_normalize_name, assignments))
    generators = [_generate_candidates(item, index) for index, item in enumerate(inputs)]
    while None in names:
        candidates = [next(generator) for generator in generators]
        name_counts = Counter(map(_normalize_name, candidates))
        for index, candidate in enumerate(candidates):
            key = _normalize_name(candidate)
            is_unique = names[index] is None and name_counts[key] == 1 and key not in used_keys
            if is_unique and is_available(candidate, inputs[index]):
                names[index] = candidate
                used_keys.add(key)
    return [name for name in names if name is not None]


def _generate_candidates(item: InputPath, index: int) -> Iterator[str]:
    """Yield `clip`, `clip.mp4`, `a/clip`, `a/clip.mp4` and so on up the tree, then numbered names."""
    *directories, name = Path(os.path.abspath(item.path)).parts[1:] or ["root"]  # noqa: PTH100
    stem = name if item.path.is_dir() else Path(name).stem
    for depth in range(item.depth - 1, len(directories) + 1):
        for last_component in (stem, name):
            yield "/".join([*directories[len(directories) - depth :], last_component])
    yield from (f"{stem}-{index + 1}-{attempt}" for attempt in count(1))


def _normalize_name(name: str) -> str:
    """Many file systems ignore case, and some ignore the Unicode normalization form."""
    return normalize("NFC", name).casefold()
