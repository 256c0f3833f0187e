import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

import tracker
from tests.support.live import TIMEOUT_SECONDS, wait_until
from tracker import demo_clip
from tracker.batch import dask_executor
from tracker.batch.job import TrackingJob
from tracker.cli import exit_codes
from tracker.cli.main import main

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """A loopback cluster whose one worker is a thread of this process."""
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    demo_clip.write_clip("in/clip.mp4", 5, (160, 120))
    options = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": "127.0.0.1:0",
        "processes": False,
    }
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        yield cluster


def make_job(make_tracker=tracker.Tracker):
    return TrackingJob(Path("in/clip.mp4").absolute(), Path("out.csv").absolute(), None, make_tracker)


def test_cluster_gives_the_same_bytes_as_a_single_run(cluster, capsys):
    Path("in/bad.mp4").touch()
    assert main(["track", "in", "-o", "out", "--scheduler", cluster.scheduler_address]) == exit_codes.FAILED
    assert "1 failed, 1 done" in capsys.readouterr().err
    assert main(["track", "in/clip.mp4", "-o", "single.csv"]) == exit_codes.OK
    assert Path("out/clip.csv").read_bytes() == Path("single.csv").read_bytes()


def test_missing_workers_and_a_killed_scheduler_each_print_one_line(tmp_path):
    demo_clip.write_clip(tmp_path / "clip.mp4", 1, (160, 120))
    options = "--host 127.0.0.1 --port 0 --no-dashboard --dashboard-address 127.0.0.1:0"
    with ExitStack() as stack:

        def start_module(*arguments):
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", *arguments], stderr=subprocess.PIPE, text=True)
            )
            stack.callback(process.kill)
            return process

        scheduler = start_module("distributed.cli.dask_scheduler", *options.split())
        address = next(line.split()[-1] for line in scheduler.stderr if "Scheduler at" in line)
        batch = start_module("tracker.cli.main", "track", tmp_path, "-o", tmp_path, "--scheduler", address)
        assert "has no workers" in batch.stderr.readline()
        scheduler.kill()
        assert batch.wait(TIMEOUT_SECONDS) == exit_codes.FAILED
        stderr = batch.stderr.read()
        assert "lost the connection" in stderr and stderr.count("\n") == 1, stderr


def test_closing_the_executor_cancels_a_running_job(cluster):
    def make_tracker_when_released():
        distributed.get_worker().release_event.wait(TIMEOUT_SECONDS)
        return tracker.Tracker()

    (worker,) = cluster.workers.values()
    worker.release_event = threading.Event()
    events = dask_executor.run_on_dask([make_job(make_tracker_when_released)], cluster.scheduler_address)
    assert next(events) == (0, (0, 0))
    events.close()
    wait_until(lambda: [task.state for task in worker.state.tasks.values()] == ["cancelled"])
    worker.release_event.set()
    wait_until(lambda: not worker.state.executing)
    assert [path.name for path in Path().iterdir()] == ["in"]
