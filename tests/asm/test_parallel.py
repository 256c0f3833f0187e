import itertools
import os
import time

import multiprocess
import pytest

from asm.errors import InputError
from asm.parallel import imap_jobs, map_jobs, run_jobs, send_progress


def test_closure_results_keep_item_order_when_a_later_job_ends_first(tmp_path):
    reports = []

    def square(number):
        (tmp_path / str(number)).touch()
        while number == 0 and not (tmp_path / "5").exists():
            time.sleep(0.01)
        return number**2, os.getpid()

    results = map_jobs(square, range(6), 2, task="t", progress=lambda *report: reports.append(report))
    assert [value for value, _ in results] == [0, 1, 4, 9, 16, 25]
    assert len({pid for _, pid in results} - {os.getpid()}) == 2
    assert reports == [("t", done, 6) for done in range(7)]


@pytest.mark.parametrize("jobs", [1, 2])
def test_imap_takes_exactly_lookahead_items_ahead(jobs):
    taken = []
    items = (taken.append(index) or index for index in range(6))
    actual = [(value, len(taken)) for value in imap_jobs(lambda index: -index, items, jobs, 3)]
    assert actual == [(0, 4), (-1, 5), (-2, 6), (-3, 6), (-4, 6), (-5, 6)]


def test_imap_workers_run_ahead_of_a_busy_consumer_and_stop_on_close(tmp_path):
    def make_large_result(index):
        (tmp_path / str(index)).touch()
        return bytes(2**22)

    results = imap_jobs(make_large_result, itertools.count(), 2, 6)
    next(results)
    while len(list(tmp_path.iterdir())) < 7:
        time.sleep(0.01)
    results.close()
    assert not multiprocess.active_children()


def test_dead_worker_is_replaced_and_progress_arrives_before_the_result():
    def report_or_exit(index):
        send_progress("half")
        return index or os._exit(9)

    replies = [reply for _, reply in run_jobs(report_or_exit, [0, 1], 1)]
    assert [reply.value for reply in replies] == ["half", None, "half", 1]
    assert replies[1].error.reason == "exit status 9"


def test_one_job_stays_in_this_process():
    assert map_jobs(lambda _: os.getpid(), "ab") == [os.getpid()] * 2
    assert map_jobs(len, [], 4) == []


@pytest.mark.parametrize(
    ("job", "error", "message"),
    [
        (lambda n: 1 / n and time.sleep(60), ZeroDivisionError, "zero"),
        (lambda n: os._exit(9), InputError, "died"),
    ],
)
def test_failure_is_raised_and_terminates_every_worker(job, error, message):
    with pytest.raises(error, match=message):
        map_jobs(job, range(4), 2)
    assert not multiprocess.active_children()
