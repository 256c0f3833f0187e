"""Writes docs/api.md from the docstrings of the exported names: python docs/generate_api.py"""

import ast
import inspect
import re
import textwrap
from annotationlib import Format
from collections.abc import Iterator
from enum import Enum
from itertools import pairwise
from pathlib import Path
from typing import Any

import asm
import tracker

PAGE = Path(__file__).with_name("api.md")
HEADER = """# API reference

Generated from the docstrings by `python docs/generate_api.py`. Arrays are NumPy's, and coordinates are pixels
with (0, 0) at the center of the top-left pixel.
"""


class _DefaultText(str):
    __repr__ = str.__str__


def format_signature(name: str, function: Any) -> str:
    """Return the call without annotations, and with long defaults elided."""
    parameters = []
    for parameter in inspect.signature(function, annotation_format=Format.STRING).parameters.values():
        default = parameter.default
        if default is not parameter.empty and not re.fullmatch(r"[^<]{1,24}", repr(default)):
            default = _DefaultText(getattr(default, "__name__", "..."))
        if parameter.name != "self" and not parameter.name.startswith("_"):
            parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return f"{name}{inspect.Signature(parameters)}"


def parse_class(cls: type) -> ast.ClassDef:
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    assert isinstance(definition, ast.ClassDef)
    return definition


def get_docstring(value: Any) -> str:
    """Return the docstring in the source, and not one that `dataclass` or `NamedTuple` generated."""
    return (ast.get_docstring(parse_class(value)) if isinstance(value, type) else inspect.getdoc(value)) or ""


def list_members(cls: type) -> Iterator[tuple[str, str]]:
    """Yield (label, docstring) for each documented public attribute and method that `cls` defines."""
    body = parse_class(cls).body
    # Attributes are documented by a string after their assignment, in the class or in `__init__`.
    initializers = [
        node.body for node in body if isinstance(node, ast.FunctionDef) and node.name == "__init__"
    ]
    for statements in (body, *initializers):
        for node, following in pairwise(statements):
            match node, following:
                case (
                    ast.AnnAssign(target=target) | ast.Assign(targets=[target]),
                    ast.Expr(value=ast.Constant(value=str(docstring))),
                ):
                    yield ast.unparse(target).removeprefix("self."), docstring
    for node in body:
        if isinstance(node, ast.FunctionDef) and (text := ast.get_docstring(node)):
            member = getattr(cls, node.name)
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            yield format_signature(node.name, member) if is_method else node.name, text


def format_entry(qualified_name: str, value: Any) -> Iterator[str]:
    yield f"### {qualified_name}\n"
    if isinstance(value, type) and issubclass(value, Enum):
        yield ", ".join(f"`{name}`" for name in value.__members__) + "\n"
    elif not (isinstance(value, type) and issubclass(value, Exception)):
        yield f"`{format_signature(value.__name__, value)}`\n"
    yield f"{get_docstring(value)}\n"
    if isinstance(value, type):
        members = [(label, text) for label, text in list_members(value) if not label.startswith("_")]
        if members:
            yield "".join(f"- `{label}`: {' '.join(text.split())}\n" for label, text in members)


def generate_page() -> str:
    blocks = [HEADER]
    for package in (tracker, asm):
        blocks.append(f"## {package.__name__}\n")
        for name in sorted(package.__all__, key=lambda name: (name[0].isupper(), name)):
            blocks += format_entry(f"{package.__name__}.{name}", getattr(package, name))
    return "\n".join(blocks)


if __name__ == "__main__":
    PAGE.write_text(generate_page(), encoding="utf-8", newline="\n")
