"""Any model as indented text: attributes, parts, mean shape, modes and levels."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from asm.formats.serialization import encode
from asm.model import Model


def model_text(model: Model, full: bool = True) -> Iterator[str]:
    """Yield the lines of the model as text. Without `full`, an array shows only its type and shape."""
    for name, value in encode(model, Model, lambda array: array).items():
        yield from _format_lines(name, value, full)


def _format_lines(name: str, value: Any, full: bool, indent: str = "") -> Iterator[str]:
    if isinstance(value, np.ndarray):
        yield f"{indent}{name}: {value.dtype} {list(value.shape)}"
        if full and value.size:
            for row in value.reshape(-1, value.shape[-1] if value.ndim else 1):
                yield f"{indent}  {' '.join(row.astype(str))}"
    elif isinstance(value, dict) and set(value) == {"kind", "fields"}:
        yield from _format_lines(f"{name} ({value['kind']})", value["fields"], full, indent)
    elif (line := _format_inline(value)) is not None:
        yield f"{indent}{name}: {line}"
    else:
        yield f"{indent}{name}:"
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _format_lines(str(key), item, full, indent + "  ")


def _format_inline(value: Any) -> str | None:
    """Return one line for a short or flat value without arrays, and otherwise None."""
    try:
        line = json.dumps(value, ensure_ascii=False)
    except TypeError:
        return None
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    is_flat = not any(isinstance(item, dict | list) for item in items)
    return (line if line.isprintable() else json.dumps(value)) if is_flat or len(line) <= 90 else None
