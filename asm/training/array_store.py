"""Many arrays in one temporary file, which worker processes map instead of copying."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


class ArrayStore(Sequence[np.ndarray]):
    """Read-only arrays of one dtype. The file is deleted with the original store, not with a pickled copy."""

    def __init__(self, arrays: Iterable[np.ndarray], dtype: DTypeLike = np.uint8) -> None:
        self._directory = TemporaryDirectory(prefix="asmtrack-", ignore_cleanup_errors=True)
        self._path, self._dtype = Path(self._directory.name, "arrays"), np.dtype(dtype)
        self._shapes: list[tuple[int, ...]] = []
        with self._path.open("wb") as file:
            for array in arrays:
                file.write(np.ascontiguousarray(array, dtype).data)
                self._shapes.append(array.shape)
        self._offsets = np.cumsum([0, *map(math.prod, self._shapes)])

    @cached_property
    def _values(self) -> np.ndarray:
        return np.asarray(np.memmap(self._path, self._dtype, "r"))

    def __len__(self) -> int:
        return len(self._shapes)

    def __getitem__(self, index: Any) -> Any:
        shape = self._shapes[index]
        return self._values[self._offsets[index] : self._offsets[index + 1]].reshape(shape)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_directory", "_values")}
