"""Round trip, capacity and isolation of `asmtrack serve`: python -m tests.benchmarks.serve [--seconds 6]

The command runs unchanged in another process. The clients run on the same cores, over loopback, and send
640x480 JPEGs of quality 85: motion.mp4 from the research data, or else the demo clip.
"""

import argparse
import asyncio
import multiprocessing
import time
from contextlib import suppress
from itertools import islice

import av
import cv2
import numpy as np
import orjson
import psutil
from websockets.asyncio.client import connect
from websockets.frames import Frame, Opcode

from tests.benchmarks import DATA
from tests.support.server import open_raw_websocket, run_serve_command
from tracker import demo_clip

CLIP_PATH = DATA / "video/motion/motion.mp4"
IMAGE_COUNT = 950
FRAME_RATE = 30
CLIENT_COUNTS = (20, 25, 30, 35, 40, 45, 50, 55, 60)
MAX_DROPPED_FRACTION = 0.01


def load_jpegs():
    def encode_all(images):
        return [cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes() for image in images]

    if not CLIP_PATH.is_file():
        return encode_all(demo_clip.generate_images(180))
    with av.open(CLIP_PATH) as container:
        frames = islice(container.decode(video=0), IMAGE_COUNT)
        return encode_all(frame.to_ndarray(format="bgr24") for frame in frames)


async def run_client(url, jpegs, seconds, phase):
    """Send at `FRAME_RATE`, without waiting for replies. Return (milliseconds, has_face) for each result."""
    frame_count, send_times, samples = round(seconds * FRAME_RATE), [], []

    async def send_images():
        start = time.perf_counter() + phase / FRAME_RATE
        for index in range(frame_count):
            await asyncio.sleep(start + index / FRAME_RATE - time.perf_counter())
            send_times.append(time.perf_counter())
            await connection.send(jpegs[(round(phase * len(jpegs)) + index) % len(jpegs)])

    async with connect(url, proxy=None, compression=None) as connection, asyncio.TaskGroup() as tasks:
        tasks.create_task(send_images())
        async for message in connection:
            now, result = time.perf_counter(), orjson.loads(message)
            samples.append((1000 * (now - send_times[result["frame"] - 1]), bool(result["faces"])))
            if result["frame"] == frame_count:
                break
    return samples


async def run_clients(url, jpegs, seconds, count):
    clients = (run_client(url, jpegs, seconds, index / count) for index in range(count))
    return [sample for samples in await asyncio.gather(*clients) for sample in samples]


async def run_back_to_back(url, jpegs):
    samples = []
    async with connect(url, proxy=None, compression=None) as connection:
        for index, jpeg in enumerate(jpegs):
            start = time.perf_counter()
            await connection.send(f'{{"timestamp": {index / FRAME_RATE}}}')
            await connection.send(jpeg)
            message = await connection.recv()
            samples.append((1000 * (time.perf_counter() - start), bool(orjson.loads(message)["faces"])))
    return samples


def run_faulty_client(url, payload, interval, started):
    """Send `payload` repeatedly and never read."""
    with open_raw_websocket(url) as connection, suppress(OSError):
        started.set()
        while True:
            connection.sendall(payload)
            time.sleep(interval)


def list_faulty_clients(jpeg):
    def serialize(opcode, data):
        return Frame(opcode, data).serialize(mask=True)

    large_png = cv2.imencode(".png", cv2.resize(cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1), (3840, 2160)))
    return {
        "stops in the middle of an image": (serialize(Opcode.BINARY, jpeg)[:999], 3600),
        "sends 30 images a second and never reads": (serialize(Opcode.BINARY, jpeg), 1 / 30),
        "sends 300 corrupt images a second": (serialize(Opcode.BINARY, jpeg[:99] + jpeg[:99:-1]), 1 / 300),
        "floods with pings": (serialize(Opcode.PING, b"") * 10_000, 0),
        "sends two 4K PNGs a second": (serialize(Opcode.BINARY, large_png[1].tobytes()), 0.5),
    }


def measure_row(label, process, sent_count, coroutine):
    """Print a table row, and return the dropped fraction."""
    start_cpu, start = sum(process.cpu_times()[:2]), time.perf_counter()
    milliseconds, has_face = np.array(asyncio.run(coroutine)).T
    cpu_seconds = sum(process.cpu_times()[:2]) - start_cpu
    dropped_fraction = 1 - len(milliseconds) / sent_count
    load = cpu_seconds / (time.perf_counter() - start)
    median, p99 = np.percentile(milliseconds, (50, 99))
    print(
        f"| {label} | {median:.2f} | {p99:.2f} | {dropped_fraction:.2%} | {has_face.mean():.0%} "
        f"| {load:.0%} | {1000 * cpu_seconds / len(milliseconds):.2f} |",
        flush=True,
    )
    return dropped_fraction


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds", type=float, default=6, help="for each row; the first takes three times this"
    )
    parser.add_argument("--clients", type=int, nargs="*", default=CLIENT_COUNTS, help="counts to try in turn")
    args, jpegs = parser.parse_args(), load_jpegs()
    print(f"{len(jpegs)} JPEGs of {np.mean([len(jpeg) for jpeg in jpegs]) / 1000:.0f} kB\n")
    print("| Clients | median ms | p99 ms | dropped | with a face | CPU, of one core | CPU ms per result |")
    print("|---|---|---|---|---|---|---|")
    with run_serve_command() as (child, url):
        process = psutil.Process(child.pid)

        def measure_clients(label, count, seconds=args.seconds):
            sent_count = count * round(seconds * FRAME_RATE)
            return measure_row(label, process, sent_count, run_clients(url, jpegs, seconds, count))

        measure_clients("1 at 30 fps", 1, 3 * args.seconds)
        measure_row("1, back to back", process, len(jpegs), run_back_to_back(url, jpegs))
        for count in args.clients:
            if measure_clients(f"{count} at 30 fps", count) > MAX_DROPPED_FRACTION:
                break
        for description, (payload, interval) in list_faulty_clients(jpegs[0]).items():
            started = multiprocessing.Event()
            faulty = multiprocessing.Process(target=run_faulty_client, args=(url, payload, interval, started))
            faulty.start()
            try:
                assert started.wait(60), "the faulty client did not connect"
                measure_clients(f"1, beside one that {description}", 1)
            finally:
                faulty.kill()


if __name__ == "__main__":
    main()
