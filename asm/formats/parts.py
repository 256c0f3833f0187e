"""`.parts` files, as DASM and Cootes's tools write them."""

import re
from dataclasses import dataclass, field

from asm.errors import InputError
from asm.scheme import Part, check_point_index
from asm.validation import require

_TOKEN = re.compile(r'"[^"]*"|“[^”]*”|#.*|//.*|[^\s{}(),;:|"#]+|"')
_IS_CLOSED = {"open_boundary": False, "closed_boundary": True}


@dataclass
class _PartBuilder:
    location: str
    name: str = ""
    indices: list[int] = field(default_factory=list)
    closed: bool = False


def parse_parts(lines: list[str], point_count: int) -> tuple[Part, ...]:
    """White space, braces, parentheses and commas are all separators."""
    tokens = (
        (f"line {line_number}", token)
        for line_number, line in enumerate(lines, 1)
        for token in _TOKEN.findall(line)
        if not token.startswith(("#", "//"))
    )
    parts: list[_PartBuilder] = []
    keyword = ""
    for location, token in tokens:
        word = token.lower()
        if keyword == "part" and word != "indices":
            require(token != '"', f"{location}: the name's closing quote is missing")
            parts[-1].name, keyword = token.strip('"“”'), ""
        elif word == "part":
            parts.append(_PartBuilder(location))
            keyword = word
        elif not parts:
            raise InputError(f'{location}: expected `part "name"`, got {token[:40]!r}')
        elif word in _IS_CLOSED:
            parts[-1].closed, keyword = _IS_CLOSED[word], ""
        elif keyword == "form":
            raise InputError(f"{location}: form must be {' or '.join(_IS_CLOSED)}, got {token[:40]!r}")
        elif word in ("indices", "form", "point_density", "jagged", "smooth"):
            keyword = word
        elif keyword == "point_density":
            keyword = ""
        elif keyword == "indices" and re.fullmatch(r"-?[0-9]{1,9}", token):
            check_point_index(int(token), point_count, location)
            parts[-1].indices.append(int(token))
        else:
            expected = "a point index" if keyword == "indices" else "indices, form or point_density"
            raise InputError(f"{location}: expected {expected}, got {token[:40]!r}")
    require(parts, "expected at least 1 part, got none")
    for part in parts:
        require(part.indices, f"{part.location}: part {part.name[:40]!r} has no indices")
    return tuple(Part(part.name, tuple(part.indices), part.closed) for part in parts)
