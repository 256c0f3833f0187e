"""DASM's configuration file."""

import configparser
import os
import re
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from asm.appearance.local_search import MAX_LENGTH
from asm.errors import InputError
from asm.files import PathLike, normalize_separators, prefix_errors_with_path, read_lines
from asm.limits import MAX_FRAME_SIDE, MAX_LEVELS
from asm.validation import require

SECTION = "DASM_Config"
MODEL_NAME = "model.asm"
"""The file in `model-dir`."""

_SETTINGS = {
    "profLength1d": ("length_1d", 3, MAX_LENGTH),
    "profLength2d": ("length_2d", 3, MAX_LENGTH),
    "num1DLevels": ("levels_1d", 0, MAX_LEVELS),
    "num2DLevels": ("levels_2d", 0, MAX_LEVELS),
    "stdWidth": ("standard_width", 16, MAX_FRAME_SIDE),
    "stdHeight": ("standard_height", 16, MAX_FRAME_SIDE),
}
_RANGES = {key: bounds[1:] for key, bounds in _SETTINGS.items()}
_RANGES |= {"searchParam": (1, 2), "eigPercent": (1, 100), "stacked": (1, 2)}
_PATHS = ("input-dir", "detector-vj", "model-dir", "model-path", "parts-path", "out-dir")
_QUOTED = re.compile(r"""["'“]([^"“”]*?)["'”]\s*(?:[#;].*)?""")
_KEYS = {key.lower(): key for key in ("train", "search", *_PATHS, *_RANGES)}


@dataclass(frozen=True)
class DasmConfig:
    train: bool
    """False for a search."""
    input_dir: Path
    model_path: Path
    cascade: Path | None
    parts_path: Path | None
    settings: dict[str, int]
    """Those fields of `ProfileConfig` that the file sets."""
    out_dir: Path
    only_1d: bool
    variance: float | None
    stacked: bool
    ignored: tuple[str, ...]
    """Keys of unsupported detectors, given beside `detector-vj`."""


def read_dasm_config(path: PathLike) -> DasmConfig:
    with prefix_errors_with_path(path):
        return parse_dasm_config(read_lines(path), Path(path).parent)


def parse_dasm_config(lines: list[str], directory: Path) -> DasmConfig:
    """As in DASM, paths start at the working directory, unless `input-dir` exists only in `directory`."""
    values, ignored = _parse_values(lines)
    if ignored and "detector-vj" not in values:
        raise InputError(f"{ignored[0]} names an unsupported detector: use detector-vj, or remove the key")
    train, search = (_parse_bool(key, values.get(key, "false")) for key in ("train", "search"))
    require(train != search, "set exactly one of train = true and search = true")
    numbers = {key: _parse_int(key, values[key]) for key in _RANGES if key in values}
    settings = {_SETTINGS[key][0]: number for key, number in numbers.items() if key in _SETTINGS}
    require(
        settings.get("levels_1d", 1) or settings.get("levels_2d", 1), "num1DLevels and num2DLevels are both 0"
    )
    unused = ["out-dir" if train else "parts-path"]
    unused += ["model-dir"] if search and "model-path" in values else []
    paths = {key: _parse_path(key, values[key]) for key in _PATHS if key in values and key not in unused}
    require("input-dir" in paths, "input-dir is missing")
    require(
        "model-dir" in paths or "model-path" in paths, f"{'model-dir' if train else 'model-path'} is missing"
    )
    if not os.path.exists(paths["input-dir"]) and os.path.exists(directory / paths["input-dir"]):  # noqa: PTH110
        paths = {key: directory / path for key, path in paths.items()}
    return DasmConfig(
        train=train,
        input_dir=paths["input-dir"],
        model_path=_resolve_model_path(paths.get("model-dir"), paths.get("model-path")),
        cascade=paths.get("detector-vj"),
        parts_path=paths.get("parts-path"),
        settings=settings,
        out_dir=paths.get("out-dir", Path()),
        only_1d=numbers.get("searchParam") == 1,
        variance=numbers["eigPercent"] / 100 if "eigPercent" in numbers else None,
        stacked=numbers.get("stacked") == 2,
        ignored=tuple(ignored),
    )


def _parse_values(lines: list[str]) -> tuple[dict[str, str], list[str]]:
    parser = configparser.ConfigParser(interpolation=None, default_section="\n")
    lines = [line.strip() for line in lines]  # an indented line would continue the one above
    is_header_added = not any(line.startswith("[") for line in lines)
    try:
        parser.read_file([f"[{SECTION}]"] * is_header_added + lines)
    except configparser.DuplicateOptionError as error:
        key = _KEYS.get(error.option, error.option)
        raise InputError(f"line {(error.lineno or 0) - is_header_added}: {key} is set twice") from None
    except configparser.Error as error:
        number = getattr(error, "lineno", None) or getattr(error, "errors", [(1,)])[0][0]
        raise InputError(
            f"line {number - is_header_added}: expected key = value, under one [{SECTION}]"
        ) from None
    sections = [name.strip().lower() for name in parser.sections()]
    require(sections == [SECTION.lower()], f"the file must have one section, [{SECTION}]")
    values: dict[str, str] = {}
    ignored: list[str] = []
    for key, text in parser.items(parser.sections()[0]):
        quoted = _QUOTED.fullmatch(text)
        text = quoted[1] if quoted else re.split(r"(?:^|\s)[#;]", text)[0].strip()
        if key in _KEYS:
            values |= {_KEYS[key]: text} if text else {}
        elif key.startswith("detector-"):
            ignored += [key] if text else []
        else:
            hint = "".join(
                f"; did you mean {_KEYS[match]}?" for match in get_close_matches(key[:40], _KEYS, 1)
            )
            raise InputError(f"unknown key {key[:40]!r}{hint}")
    return values, ignored


def _parse_bool(key: str, text: str) -> bool:
    states = configparser.ConfigParser.BOOLEAN_STATES
    require(text.lower() in states, f"{key} must be true or false, got {text[:40]!r}")
    return states[text.lower()]


def _parse_int(key: str, text: str) -> int:
    low, high = _RANGES[key]
    digits, must_be_odd = re.fullmatch(r"\+?([0-9]{1,9})(?:\.0*)?", text), key.startswith("profLength")
    number = int(digits[1]) if digits else -1
    is_valid = low <= number <= high and (number % 2 or not must_be_odd)
    require(
        is_valid,
        f"{key} must be {'an odd' if must_be_odd else 'an'} integer from {low} to {high}, got {text[:40]!r}",
    )
    return number


def _parse_path(key: str, text: str) -> Path:
    require("\0" not in text, f"{key} must be a path, got {text[:60]!r}")
    drive = os.name != "nt" and re.match(r"[A-Za-z]:[\\/]", text)
    require(not drive, f"{key} is on a Windows drive, {text[:80]}: give its path on this machine")
    return Path(os.path.expanduser(normalize_separators(text)))  # noqa: PTH111


def _resolve_model_path(directory: Path | None, path: Path | None) -> Path:
    if directory is not None:
        return (
            path if path is not None and path.parent == directory and path.suffix else directory / MODEL_NAME
        )
    assert path is not None
    is_directory = os.path.isdir(path) or not (path.suffix or os.path.exists(path))  # noqa: PTH110, PTH112
    return path / MODEL_NAME if is_directory else path
