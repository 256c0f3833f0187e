import subprocess
import sys

PROGRAM = """
import sys
import numpy as np
from asm.jit import kernel, subkernel

@subkernel
def create_ramp(count):
    if count < 0:
        raise ValueError("negative count")
    return np.arange(count)

@kernel
def double_ramp(count):
    return create_ramp(2 * count), count

@kernel
def sum_ramp(count):
    return double_ramp(count)[0].sum()

print(double_ramp(2), "numba.np.arrayobj" in sys.modules)
if sys.argv[1:]:
    print(sum_ramp(3))
try:
    double_ramp(-1)
except ValueError as error:
    print(error)
"""


def test_cached_kernel_loads_without_the_compiler_and_links_into_a_new_caller(tmp_path, monkeypatch):
    monkeypatch.setenv("ASMTRACK_CACHE_DIR", str(tmp_path / "cache"))
    (script := tmp_path / "program.py").write_text(PROGRAM)
    outputs = [
        subprocess.check_output([sys.executable, script, *["caller"] * run], text=True) for run in range(3)
    ]
    assert outputs[0] == "(array([0, 1, 2, 3]), 2) True\nnegative count\n"
    assert outputs[1] == outputs[2] == "(array([0, 1, 2, 3]), 2) False\n15\nnegative count\n"
