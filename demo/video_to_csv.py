"""Track a video to a CSV, and plot its blendshapes beside it: python demo/video_to_csv.py VIDEO OUT.csv"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tracker

BLENDSHAPES = ("eyeBlinkLeft", "eyeBlinkRight", "browInnerUp", "jawOpen", "mouthSmileLeft", "mouthPucker")

if len(sys.argv) != 3:
    sys.exit(__doc__)
video_path, csv_path = map(Path, sys.argv[1:])

table = tracker.analyze(video_path)
table.write(csv_path)

times = [result.timestamp for result in table]
expressions = [result.faces[0].expression if result.faces else {} for result in table]
figure = Figure(figsize=(10, 1.2 * len(BLENDSHAPES)), layout="constrained")
for name, axes in zip(BLENDSHAPES, figure.subplots(len(BLENDSHAPES), sharex=True), strict=True):
    # None becomes NaN, which leaves a gap in the line.
    axes.plot(times, np.array([expression.get(name) for expression in expressions], float), linewidth=1)
    axes.set(ylabel=name, ylim=(-0.05, 1.05))
figure.supxlabel("seconds")
figure.savefig(plot_path := csv_path.with_suffix(".png"))
print(f"Wrote {csv_path} and {plot_path}")
