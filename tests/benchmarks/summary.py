"""Time and peak memory of `asmtrack summarize` on ten-minute results.

python -m tests.benchmarks.summary [--counts 10 100 1000] [--formats csv parquet jsonl]

The result is a tracked clip, repeated. 1,000 copies would need 30 GB of disk, so one file is parsed and
summarized that many times, from the page cache.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks import DATA

CLIP = DATA / "video/clips/liveportrait_d14.mp4"
SECONDS = 600
PROGRAM = """
import resource, sys
from pathlib import Path
from asm.parallel import get_core_count
from tracker.offline.summary.recording import ResultFile
from tracker.offline.summary.study import write_study
path = Path(sys.argv[1])
files = [ResultFile(path, f"{index}{path.suffix}") for index in range(int(sys.argv[2]))]
write_study(files, path.parent, lambda recording: None, get_core_count())
print(*(resource.getrusage(scope).ru_maxrss for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)))
"""
WRITE_PROGRAM = f"""
import sys, tracker
from pathlib import Path
from tests.support.synthetic_results import RATE, write_results
with tracker.track(sys.argv[1]) as session:
    results = list(session)
write_results(Path(sys.argv[2]), lambda time: results[round(time * RATE) % len(results)].faces, {SECONDS})
"""


def measure_summary(path, count):
    """Return wall seconds, CPU seconds, and the peak megabytes of the main process and of a worker."""
    start_usage, start_time = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    peaks = subprocess.check_output([sys.executable, "-c", PROGRAM, path, str(count)]).split()
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(start_usage[:2])
    return time.perf_counter() - start_time, cpu_seconds, *(int(peak) / 1024 for peak in peaks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--formats", nargs="+", default=["csv"])
    args = parser.parse_args()
    print(
        "| Results | Input, MB | Wall, s | CPU, s | Main, MB | Worker, MB | report.html, MB |\n"
        + "|---" * 7
        + "|"
    )
    with tempfile.TemporaryDirectory() as directory:
        for suffix in args.formats:
            path = Path(directory, f"result.{suffix}")
            # In a subprocess, since a child's peak memory starts at its parent's.
            subprocess.run([sys.executable, "-c", WRITE_PROGRAM, CLIP, path], check=True)
            for count in args.counts:
                measurements = measure_summary(path, count)
                values = (
                    count * path.stat().st_size / 1e6,
                    *measurements,
                    (path.parent / "report.html").stat().st_size / 1e6,
                )
                print(f"| {count:,} {suffix} |", *(f"{value:,.1f} |" for value in values), flush=True)


if __name__ == "__main__":
    main()
