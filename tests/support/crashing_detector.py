"""A detector that exits its process on an image 200 px wide."""

import os
import sys

assert sys.modules.get("scipy", True), "tracking must not block SciPy for user code"


def detect(image):
    if image.shape[1] == 200:
        os._exit(9)
    return []
