"""Gaze, action units and blendshapes against their references, and the cost of the analysis.

python -m tests.benchmarks.expression [gaze] [openface] [speech] [nod] [eyes] [trim] [speed]
"""

import sys
import time

import numpy as np
import pandas as pd

import tracker
from tests.benchmarks import DATA
from tracker import schema
from tracker.face.analyzer import FaceAnalyzer
from tracker.face.camera import create_camera
from tracker.models.analysis_synthesis import is_gaze_calibration_portrait
from tracker.result import Face

GAZE_ANGLES = ["gaze_angle_x", "gaze_angle_y"]
BLINKS = ["eyeBlinkLeft", "eyeBlinkRight"]


def find_clip(pattern):
    return next(path for path in sorted(DATA.glob(pattern)) if path.suffix not in (".npz", ".csv"))


def analyze_clip(name, **options):
    table = tracker.analyze(find_clip(f"video/clips/{name}*"), **options).to_pandas()
    return table.set_index("frame").astype(float)


def benchmark_gaze():
    portraits = sorted((DATA / "open/portraits").glob("congress*"))
    paths = [path for path in portraits if not is_gaze_calibration_portrait(path.name)]
    faces = [face for path in paths for face in tracker.analyze_image(path, max_faces=1).faces]
    angles = np.degrees(pd.DataFrame(face.gaze for face in faces)[GAZE_ANGLES].dropna().to_numpy(float))
    print(
        f"{len(angles)} of {len(paths)} portraits: {np.hypot(*angles.T).mean():.2f} degrees from the camera"
    )
    print(f"bias in x and y: {np.median(angles, axis=0).round(1)}")
    print(np.degrees(analyze_clip("liveportrait_d14").loc[[1, 85, 100], GAZE_ANGLES]).round(1))


def benchmark_openface():
    """Correlate each unit whose intensity in OpenFace's output has a standard deviation over 0.25."""
    for name in ("default", "changeLighting"):
        expected = pd.read_csv(DATA / f"video/openface/{name}.csv", index_col="frame")
        units = expected.filter(regex="_r$")
        columns = [*units.columns[units.std() > 0.25], "pose_Rx", "pose_Ry", "pose_Rz"]
        actual = analyze_clip(f"openface_{name}")[columns]
        summary = {
            "r": actual.corrwith(expected[columns]),
            "std": actual.std(),
            "OpenFace std": expected.std(),
        }
        print(name, pd.DataFrame(summary).loc[columns].round(2).T.to_string(), sep="\n")


def benchmark_speech():
    for name in sorted({path.stem for path in DATA.glob("video/clips/grid*")}):
        values = analyze_clip(name)[["jawOpen", "mouthPucker", "mouthFunnel"]]
        print(name, "range:", (values.max() - values.min()).round(2).to_dict())


def benchmark_nod():
    frames = analyze_clip("openface_2015").loc[400:700]
    is_lowered = frames[["browDownLeft", "browDownRight"]].max(axis=1) > 0.3
    print(f"browDown over 0.3 while the head turns and nods: {is_lowered.mean():.1%} of frames")


def benchmark_eyes():
    for name in ("glare", "sunglasses"):
        table = tracker.analyze(find_clip(f"failures/{name}*")).to_pandas()
        closures = table.loc[table["success"] == 1, BLINKS].astype(float)
        shut, unknown = (closures > 0.5).to_numpy().mean(), closures.isna().to_numpy().mean()
        print(f"{name}: {len(closures)} frames, eyes shut {shut:.1%}, unknown {unknown:.1%}")


def benchmark_trim():
    for name in ("liveportrait_d14", "liveportrait_d18", "openface_default", "openface_2015", "pyfeat_Wolf"):
        whole, trimmed = (analyze_clip(name, start=start)[list(schema.BLENDSHAPE_NAMES)] for start in (0, 3))
        differences = (whole - trimmed).abs().max(axis=1).dropna()
        print(f"{name}: {(differences <= 0.1).mean():.1%} of {len(differences)} frames within 0.1")


def benchmark_speed():
    with tracker.track(find_clip("video/clips/openface_default*")) as results:
        samples = [(result, face) for result in results for face in result.faces]
    camera, durations = create_camera(samples[0][0].width, samples[0][0].height), []
    for _ in range(30):
        analyzer, start = FaceAnalyzer(), time.process_time()
        for index, (_, face) in enumerate(samples):
            pupils = face.points[36:48:6] if np.isnan(face.pupils[0, 0] + face.pupils[1, 0]) else face.pupils
            analyzer.analyze_face(
                Face(0, 1.0, face.points, face.point_confidence, pupils), index / 30, camera
            )
        durations.append((time.process_time() - start) / len(samples))
    print(f"causal analysis: {1e6 * min(durations):.1f} microseconds of CPU per face and frame")


if __name__ == "__main__":
    for section in sys.argv[1:] or ["gaze", "openface", "speech", "nod", "eyes", "trim", "speed"]:
        print(f"# {section}")
        globals()[f"benchmark_{section}"]()
