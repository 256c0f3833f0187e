"""The exported forms of the search functions, which also take paths."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate

from asm import search
from asm.arrays import Image
from asm.files import PathLike
from asm.formats.model_file import as_model
from asm.model import Model
lazy from asm.formats.images import read_image


def _accept_paths[**Parameters, Value](
    function: Callable[Concatenate[Model, Image, Parameters], Value],
) -> Callable[Concatenate[Model | PathLike, Image | PathLike, Parameters], Value]:
    @wraps(function)
    def call_with_loaded_arguments(model: Any, image: Any, *args: Any, **options: Any) -> Value:
        if options.get("stacked") is not None:
            options["stacked"] = as_model(options["stacked"])
        pixels = read_image(image) if isinstance(image, str | os.PathLike) else image
        return function(as_model(model), pixels, *args, **options)

    call_with_loaded_arguments.__doc__ = f"{function.__doc__}\n\n`model` and `image` may be paths."
    return call_with_loaded_arguments


fit_box = _accept_paths(search.fit_box)
fit_image = _accept_paths(search.fit_image)
fit_points = _accept_paths(search.fit_points)
fit_shape = _accept_paths(search.fit_shape)
