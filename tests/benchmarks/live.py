"""Latency and CPU load of `asmtrack live`: python -m tests.benchmarks.live [--seconds 8]

This process plays a Motion JPEG camera at 30 frames a second, and is the feed's client too. The command runs
unchanged in another process, so each latency covers receiving, decoding, tracking and delivering a frame.
The browser is headless Chromium showing the page at 1440x900; the CPU load is the command's alone.
"""

import argparse
import json
import os
import time
from contextlib import contextmanager, nullcontext

import numpy as np
import psutil

from tests.support.browser import launch_browser
from tests.support.live import (
    DIRECT,
    TIMEOUT_SECONDS,
    CameraServer,
    connect_client,
    encode_jpeg,
    live_command,
    wait_until,
)
from tracker import demo_clip

WARM_UP_SECONDS = 1.0
SLOW_CLIENT_DELAY = 0.1
COUNT_IMAGES = """
window.imageCount = 0;
new MutationObserver(() => window.imageCount++).observe(video, { attributeFilter: ["data-frame"] });
"""


def measure_latencies(camera, client, seconds, delay=0.0):
    """Return the milliseconds from sending each frame to receiving its result."""
    latencies, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        message = client.recv(TIMEOUT_SECONDS)
        now = time.perf_counter()
        latencies.append(1000 * (now - camera.sent[json.loads(message)["frame"] - 1]))
        time.sleep(delay)
    return latencies


@contextmanager
def watch_page(url):
    with launch_browser() as browser:
        browser.get(url)
        wait_until(lambda: browser.execute_script("return video.dataset.frame"))
        time.sleep(WARM_UP_SECONDS)
        yield browser


def measure_row(label, camera, live, seconds, other_client=None, delay=0.0):
    process = psutil.Process(live.process.pid)
    with other_client or nullcontext() as other, connect_client(live.feed) as client:
        if is_browser := hasattr(other, "execute_script"):
            other.execute_script(COUNT_IMAGES)
        start_cpu = sum(process.cpu_times()[:2])
        median, p99 = np.percentile(measure_latencies(camera, client, seconds, delay), (50, 99))
        load = (sum(process.cpu_times()[:2]) - start_cpu) / seconds
        if is_browser:
            label += f", which shows {other.execute_script('return imageCount') / seconds:.0f} fps"
    print(f"| {label} | {median:.1f} | {p99:.1f} | {load:.1%} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8, help="for each of six rows")
    seconds = parser.parse_args().seconds
    os.environ.update(DIRECT)
    print("| Headless, at 30 fps | median ms | p99 ms | CPU, of one core |\n|---|---|---|---|")
    for width, height in ((640, 480), (1920, 1080)):
        jpegs = [encode_jpeg(image) for image in demo_clip.generate_images(180, (width, height))]
        with CameraServer(jpegs) as camera, live_command(camera.url, "--headless") as live:
            time.sleep(WARM_UP_SECONDS)
            measure_row(f"{width}x{height}, one client", camera, live, seconds)
            measure_row("And a browser on the page", camera, live, seconds, watch_page(live.page))
            if height == 480:
                measure_row("And a stalled client instead", camera, live, seconds, connect_client(live.feed))
                measure_row("A client that takes 10 a second", camera, live, seconds, delay=SLOW_CLIENT_DELAY)


if __name__ == "__main__":
    main()
