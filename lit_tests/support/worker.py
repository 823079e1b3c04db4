# RUN: env PYTHONPATH=%S/Inputs %pytest %s
import ast
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import jobs
import numpy as np
import psutil
import pytest

from oneflow_iree import Error, InputError
from oneflow_iree.support.worker import Step, Worker, WorkerDiedError, survive


@pytest.fixture
def worker():
    with Worker(lambda step: 0.5 if step.stage == "spin" else 60) as started:
        yield started


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def assert_gone(pid, child, folder):
    deadline = time.monotonic() + 20
    while is_running(pid) or is_running(child) or Path(folder).exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_results_and_errors_come_from_one_process_that_needs_no_package(worker):
    pid = worker.call(os.getpid)
    assert worker.call(jobs.packages).isdisjoint({"numpy", "psutil", "platformdirs", "msgspec"})
    arrays = [np.float16([[1, 2], [3, 4]]).T, np.array(True), np.zeros((0, 3), np.int8)]
    path, returned = worker.call(jobs.same, (Path("a"), arrays))
    assert path == Path("a")
    for found, wanted in zip(returned, arrays, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)
    with pytest.raises(InputError, match=r"^no$"):
        worker.call(jobs.refuse)
    assert worker.call(os.getpid) == pid != os.getpid()


def test_a_crash_names_its_signal_step_and_output_and_the_next_call_works(worker):
    items = worker.stream(jobs.crash)
    assert next(items) == "kept"
    with pytest.raises(WorkerDiedError) as caught:
        next(items)
    death = caught.value
    assert (death.kind, death.step) == ("crash", Step("run", "second case"))
    assert death.tail == "F0101 Check failed: size > 0\nstack"
    assert death.with_last_words == "crashed (SIGABRT): Check failed: size > 0"
    assert worker.call(jobs.same, 1) == 1


def test_an_unexpected_exception_counts_as_a_crash(worker):
    with pytest.raises(WorkerDiedError) as caught:
        worker.call(int, "x")
    assert caught.value.with_last_words.startswith("failed (exit status 1): ValueError")


def test_a_crash_is_seen_though_a_fork_holds_the_channel(worker):
    with pytest.raises(WorkerDiedError, match="SIGABRT"):
        worker.call(jobs.crash_behind_a_fork)


def test_a_hang_is_ended_with_its_children_and_files(worker):
    items = worker.stream(jobs.hang)
    left = next(items)
    with pytest.raises(WorkerDiedError, match=r"timed out after 0\.5 s"):
        next(items)
    assert_gone(*left)


def test_a_call_that_is_given_up_does_not_answer_the_next(worker):
    assert_gone(*next(worker.stream(jobs.hang)))
    assert worker.call(jobs.same, 2) == 2


def test_another_thread_can_end_a_call(worker):
    threading.Timer(0.5, worker.close).start()
    with pytest.raises(Error, match="stopped"):
        worker.call(time.sleep, 600)


def test_a_forked_caller_leaves_the_process_alone(worker):
    pid = worker.call(os.getpid)
    if (child := os.fork()) == 0:
        worker.close()
        os._exit(0)
    os.waitpid(child, 0)
    assert worker.call(os.getpid) == pid


def test_nothing_outlives_a_caller_that_is_killed():
    program = (
        "import jobs; from oneflow_iree.support.worker import Worker\n"
        "for item in Worker(600).stream(jobs.hang): print(item, flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as caller:
        left = ast.literal_eval(caller.stdout.readline().decode())
        caller.kill()
    assert_gone(*left)


def test_threads_take_turns(worker):
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda x: worker.call(abs, -x), range(200))) == list(range(200))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("a bad b", ["hello a", ("bad",), "hello b"]),
        ("a shy bad", ["hello a", "hello shy", ("bad",), ("a", "shy", "bad")]),
    ],
)
def test_a_death_costs_only_its_suspects(worker, names, expected):
    answers = survive(names.split(), lambda some: worker.stream(jobs.greet, some))
    assert [getattr(x, "suspects", x) for x in answers] == expected
