"""asmtrack.js under Node.js, and its types and the page's scripts under tsc."""

import itertools
import json
import shutil
import subprocess
import threading
import urllib.request
from pathlib import Path

import numpy as np
import pytest

from tests.support.live import build_environment, encode_jpeg
from tests.support.server import make_face, make_frame, make_result
from tracker import demo_clip
from tracker.result import Blink
from tracker.server.app import STATIC_DIRECTORY
from tracker.server.protocol import OPTIONAL_OUTPUTS, ResultEncoder
from tracker.server.tracking import TrackingServer
from tracker.sinks.feed import Feed
from tracker.tracker import Tracker

SCRIPT_DIRECTORY = Path(__file__).parent / "javascript"
TSC_PATH = Path(__file__).parents[3] / "node_modules/.bin/tsc"

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")


def run_command(command, **options):
    process = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.skipif(not TSC_PATH.exists(), reason="needs `npm ci`")
def test_declarations_match_the_client_the_page_and_real_results(tmp_path):
    shutil.copytree(STATIC_DIRECTORY, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.d.ts"))
    (tmp_path / "asmtrack.js").rename(tmp_path / "implementation.js")
    shutil.copy(SCRIPT_DIRECTORY / "usage.ts", tmp_path)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with Feed(Tracker(), port=0) as feed:
        declarations, info = (opener.open(feed.url + path).read() for path in ("asmtrack.d.ts", "info"))
    (tmp_path / "asmtrack.d.ts").write_bytes(declarations)
    result, encoder = make_result(1, [make_face(events=(Blink("left", 0, 0.1),))]), ResultEncoder(Tracker())
    samples = [
        encoder.encode(result, include).decode() for include in (frozenset(), frozenset(OPTIONAL_OUTPUTS))
    ]
    (tmp_path / "samples.ts").write_text(
        'import type { Info, Result } from "./asmtrack.js";\n'
        f"const results: Result[] = [{','.join(samples)}];\nconst info: Info = {info.decode()};\n"
    )
    options = {
        "strict": True,
        "checkJs": True,
        "noEmit": True,
        "target": "esnext",
        "module": "preserve",
        "types": [],
    }
    (tmp_path / "tsconfig.json").write_text(json.dumps({"compilerOptions": options}))
    run_command([TSC_PATH, "-p", tmp_path])


def test_client_under_node(tmp_path):
    (tmp_path / "face.jpg").write_bytes(encode_jpeg(next(demo_clip.generate_images(1, (320, 240)))))
    (tmp_path / "empty.jpg").write_bytes(encode_jpeg(np.zeros((240, 320), np.uint8)))
    face, stop = make_face(events=(Blink("both", 0, 0.1),)), threading.Event()

    def write_results():
        for number in itertools.takewhile(lambda _: not stop.wait(0.02), itertools.count(1)):
            feed.write(make_frame(number), make_result(number, [face]))

    with TrackingServer(Tracker, port=0, token="test-token") as server, Feed(Tracker(), port=0) as feed:
        variables = {"SERVE_URL": server.url, "LIVE_URL": feed.feed_url}
        variables |= {f"{name.upper()}_JPEG": str(tmp_path / f"{name}.jpg") for name in ("face", "empty")}
        threading.Thread(target=write_results).start()
        try:
            command = ["node", "--test", "--test-timeout=60000", SCRIPT_DIRECTORY / "client.test.js"]
            run_command(command, env=build_environment(variables))
        finally:
            stop.set()
