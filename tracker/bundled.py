"""The model that ships with the package, and the models and detectors that options name."""

import os
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from asm.detection.base import Detector
from asm.errors import InputError
from asm.face68 import FACE68
from asm.files import PathLike
from asm.formats.model_file import load_model
from asm.model import Model
from asm.scheme import Scheme
lazy from asm.datasets.given_boxes import GivenBoxes
lazy from asm.detection.adapters import WholeImage, as_detector
lazy from asm.detection.opencv import ViolaJones, YuNet


@cache
def default_model() -> Model:
    """Return the bundled 68-point face model."""
    return load_model(Path(import_module("tracker.models").__path__[0], "face68.asm"))


def default_detector(model: Model) -> Detector:
    """Return the model's detector, or else that of its scheme."""
    return model.detector or get_scheme_detector(model.scheme)


def get_scheme_detector(scheme: Scheme) -> Detector:
    """Return the bundled detector for the 68 face points, and otherwise the whole image."""
    return (default_model().detector if scheme.name == FACE68.name else None) or WholeImage()


def open_model(option: str | None) -> Model:
    """Return the model that a `--model` value names."""
    return default_model() if option is None or option == "bundled" else load_model(option)


def open_detector(option: PathLike | Detector | Callable[..., Any] | None, model: Model) -> Detector:
    """Return the detector for a `--detector` value, a detector or a function. The default is the model's."""
    if isinstance(option, str | os.PathLike):
        return load_detector(os.fspath(option))
    return default_detector(model) if option is None else as_detector(option)


def load_detector(option: str) -> Detector:
    """Return the detector that a `--detector` value names."""
    suffix = Path(option).suffix.lower()
    if option == "whole":
        return WholeImage()
    if suffix == ".asm" or option == "bundled":
        if detector := open_model(option).detector:
            return detector
        raise InputError(f"{option}: this model holds no detector")
    if suffix == ".xml":
        return ViolaJones(option)
    if suffix == ".onnx":
        return YuNet(option)
    if suffix in (".csv", ".tsv", ".txt"):
        return GivenBoxes.read(option)
    module, _, function = option.partition(":")
    if not all(name.isidentifier() for name in (function, *module.split("."))):
        raise InputError(
            f"unknown detector {option!r}: expected whole, bundled, MODULE:FUNCTION, "
            "or an .asm, .xml, .onnx or .csv file"
        )
    sys.path.append(str(Path.cwd()))  # last, so that a local file cannot shadow a library
    try:
        return as_detector(getattr(import_module(module), function))
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot load the detector {option}: {error}") from None
