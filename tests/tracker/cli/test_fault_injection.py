import json
import subprocess
import sys
from pathlib import Path

import pytest

RUN_COUNT = 200


@pytest.mark.skipif(sys.platform != "linux", reason="forks a process that has loaded FFmpeg")
def test_no_signal_or_write_error_changes_an_earlier_file_or_ruins_a_recording(tmp_path):
    command = [sys.executable, "-m", "tests.support.fault_injection", tmp_path, str(RUN_COUNT)]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[3])
    runs = [json.loads(line) for line in output.splitlines()]
    assert [run for run in runs if run["error"]] == []
    assert len(runs) == RUN_COUNT and len({(run["command"], run["fault"]) for run in runs}) == 21
    assert {0, 1, 130, -9} <= {run["status"] for run in runs}
