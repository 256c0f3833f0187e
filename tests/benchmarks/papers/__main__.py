"""Print the classical models' tables for docs/benchmarks.md, and draw their plots.

Named sections are measured again. With none named, all are shown, and those already in the cache
directory are not measured again.
"""

import argparse
import tempfile
from pathlib import Path

from asm.training.plots import save_figure
from tests.benchmarks import DATA
from tests.benchmarks.papers import faces, li_ito, schemes, speed, thesis
from tests.benchmarks.papers.runner import BenchmarkRunner

SECTIONS = {
    "faces": faces.run_benchmark,
    "thesis": thesis.run_benchmark,
    "li-ito": li_ito.run_benchmark,
    "schemes": schemes.compare_classical,
    "regression": schemes.compare_regression,
    "speed": speed.run_benchmark,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.papers", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "asmtrack-papers")
    parser.add_argument("--plots", type=Path, help="directory for the plots (default: the cache directory)")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--steps", type=int, help="of each regression model (default: the trainer's)")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"expected a section of {', '.join(SECTIONS)}, got {min(unknown)}")
    if not args.data.is_dir():
        parser.error(f"{args.data} is not a directory: give --data")
    args.cache.mkdir(parents=True, exist_ok=True)
    runner = BenchmarkRunner(args.data, args.jobs, args.steps)
    for name in args.sections or SECTIONS:
        cached = args.cache / f"{name}.md"
        if args.sections or not cached.exists():
            text, figure = SECTIONS[name](runner)
            if figure:
                save_figure(figure, (args.plots or args.cache) / f"classical-{name}.png")
            cached.write_text(text, encoding="utf-8")
        print(f"## {name}\n\n{cached.read_text(encoding='utf-8')}", flush=True)


if __name__ == "__main__":
    main()
