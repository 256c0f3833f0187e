"""MediaPipe's side of the speed tables. It runs in MediaPipe's environment, and imports nothing of ours.

python baselines.py TASK PEER MODEL_PATH ARGUMENT...    PEER is face_mesh or face_landmarker
"""

import csv
import itertools
import json
import sys
import time
from pathlib import Path

import cv2
import numpy as np


def measure_cpu_per_frame(process_frame, frames, lap_count):
    """CPU time of all threads in the best lap after the first. Laps play forward and back, without a jump."""
    order, times = [*frames, *frames[::-1]], []
    for _ in range(lap_count + 1):
        start = time.process_time()
        for frame in order:
            process_frame(frame)
        times.append((time.process_time() - start) / len(order))
    return min(times[1:])


def create_peer(name, model_path, max_faces, is_still=False):
    """A function from an RGB image to each face's landmarks and blendshapes."""
    import mediapipe

    if name == "face_mesh":
        mesh = mediapipe.solutions.face_mesh.FaceMesh(is_still, int(max_faces), refine_landmarks=True)
        return lambda image: [(face.landmark, []) for face in mesh.process(image).multi_face_landmarks or []]
    vision, timestamps = mediapipe.tasks.vision, itertools.count(0, 33)
    options = vision.FaceLandmarkerOptions(
        mediapipe.tasks.BaseOptions(model_asset_path=model_path),
        vision.RunningMode.IMAGE if is_still else vision.RunningMode.VIDEO,
        num_faces=int(max_faces),
        output_face_blendshapes=True,
        output_facial_transformation_matrixes=True,
    )
    landmarker = vision.FaceLandmarker.create_from_options(options)

    def process_image(array):
        image = mediapipe.Image(mediapipe.ImageFormat.SRGB, array)
        result = (
            landmarker.detect(image) if is_still else landmarker.detect_for_video(image, next(timestamps))
        )
        return list(zip(result.face_landmarks, result.face_blendshapes, strict=True))

    return process_image


def time_frames(name, model_path, path, max_faces):
    """Frames are handed over in RGB, so their conversion is not counted."""
    peer = create_peer(name, model_path, max_faces)
    frames = [cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) for frame in np.load(path, mmap_mode="r")]
    print(json.dumps({"seconds": measure_cpu_per_frame(peer, frames, 1), "faces": len(peer(frames[0]))}))


def write_rows(peer, frames, output_path):
    """68 of its points and its blendshapes, which is less than we write."""
    with Path(output_path).open("w", newline="") as file:
        writer = csv.writer(file)
        for number, frame in enumerate(frames, 1):
            height, width = frame.shape[:2]
            for landmarks, blendshapes in peer(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)) or [([], [])]:
                cells = [
                    round(value, 2)
                    for point in landmarks[:68]
                    for value in (point.x * width, point.y * height)
                ]
                writer.writerow([number, *cells, *(round(shape.score, 3) for shape in blendshapes)])


def track_video(name, model_path, path, output_path, max_faces):
    def read_frames(capture):
        while (frame := capture.read()[1]) is not None:
            yield frame

    write_rows(create_peer(name, model_path, max_faces), read_frames(cv2.VideoCapture(path)), output_path)


def fit_stills(name, model_path, directory, output_path):
    images = (cv2.imread(str(path)) for path in Path(directory).glob("*.jpg"))
    write_rows(create_peer(name, model_path, 1, is_still=True), images, output_path)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
