# REQUIRES: dask, sshd, host-cpu, slow
# RUN: %pytest %s
"""Workers, jobs, clients and trackers that die, hang or crowd."""

import pytest
from lab import eventually, has_ended


@pytest.fixture
def gate(lab):
    """Before the one device of a tracker."""
    gate = lab.gated("board")
    lab.running_tracker = lab.tracker()
    return gate


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_the_job_of_a_killed_worker_runs_on_the_other(lab, ending):
    gates = [lab.gated(name) for name in ("first", "second")]
    lab.tracker()
    workers = lab.workers(("k", "first"), ("k", "second"))
    for gate in gates:
        gate.close()
    client = lab.client("tracker:k")
    (busy,) = eventually(lambda: [index for index in (0, 1) if gates[index].events])
    job = gates[busy].await_job()
    getattr(workers[busy], ending)()
    gates[1 - busy].open()
    lab.finish(client)
    assert (gates[busy].events, gates[1 - busy].events) == (["start"], ["start", "end"])
    eventually(lambda: has_ended(job))


def test_a_waiting_job_moves_to_the_worker_that_comes_free(lab):
    gates = [lab.gated(name) for name in ("first", "second", "crowded")]
    lab.tracker()
    lab.workers(("k", "first"), ("k", "second"), ("other", "crowded"))
    for gate in gates:
        gate.close()
    crowd = [lab.client("tracker:other", number) for number in range(4)]
    clients = [lab.client("tracker:k", number) for number in range(4)]
    eventually(lambda: all(gate.events for gate in gates) and len(lab.status()["queue"]) == 5)
    gates[1].open()
    eventually(lambda: gates[1].events == ["start", "end"] * 3)
    for gate in gates[::2]:
        gate.open()
    for client in (*crowd, *clients):
        lab.finish(client)


def test_jobs_pass_over_a_worker_whose_board_is_gone(lab):
    lab.define("board", **lab.sshd())
    lab.tracker()
    _, healthy = lab.workers(("k", "board"), ("k", "cpu"))
    lab.running_sshd.terminate()
    lab.running_sshd.wait()
    for client in [lab.client("tracker:k", number, calls=4) for number in (1, 2)]:
        lab.finish(client)
    healthy.terminate()
    lab.finish(healthy)
    assert "ssh board failed" in lab.finish(lab.client("tracker:k"), status=2)


def test_a_job_whose_emulator_is_gone_runs_on_the_other_worker(lab):
    gates = [lab.gated(name) for name in ("first", "second")]
    lab.tracker()
    lab.workers(("k", "first"), ("k", "second"))
    gates[0].program.unlink()
    gates[1].close()
    clients = [lab.client("tracker:k", number) for number in (1, 2)]
    eventually(lambda: gates[1].events and lab.status()["queue"])  # so one was offered to the first
    gates[1].open()
    for client in clients:
        lab.finish(client)
    assert gates[1].events == ["start", "end"] * 2


def test_a_client_cannot_name_what_the_worker_may_not_run(lab):
    flags, target = ["--iree-llvmcpu-debug-symbols=false"], lab.settings["target"]
    lab.tracker()
    lab.workers(("k", lab.define("board", **lab.settings, flags=flags)))
    lab.define("newer", key="k", target=f"{target}:znver5", flags=flags)
    lab.define("flagless", key="k", target=target)
    assert "which may not run" in lab.finish(lab.client("newer"), status=2)
    assert f"needs the flags {flags[0]}" in lab.finish(lab.client("flagless"), status=2)


def test_a_hung_job_is_ended_and_frees_its_device(lab, gate):
    lab.workers(("k", "board"), options=["--time-limit=3"])
    gate.close()
    client = lab.client("tracker:k")
    job = gate.await_job()
    assert "ExecutionError: iree-run-module timed out after 3 s" in lab.finish(client, status=2)
    eventually(lambda: has_ended(job))
    gate.open()
    lab.finish(lab.client("tracker:k"))


def test_a_client_that_vanishes_frees_its_place(lab, gate):
    lab.workers(("k", "board"))
    gate.close()
    running = lab.client("tracker:k", 1)
    job = gate.await_job()
    waiting = lab.client("tracker:k", 2)
    eventually(lambda: len(lab.status()["queue"]) == 1)
    patient = lab.client("tracker:k", 3)
    status = eventually(lambda: len((found := lab.status())["queue"]) == 2 and found)
    assert status["devices"][0]["running_for"].endswith(f":{running.pid}")
    assert [int(x["client"].split(":")[1]) for x in status["queue"]] == [waiting.pid, patient.pid]
    waiting.kill()
    eventually(lambda: len(lab.status()["queue"]) == 1)
    running.kill()
    eventually(lambda: has_ended(job))
    gate.open()
    lab.finish(patient)
    assert gate.events == ["start", "start", "end"]


def test_four_clients_take_turns_and_get_their_own_results(lab, gate):
    lab.workers(("k", "board"))
    gate.close()
    clients = [lab.client("tracker:k", number, calls=5) for number in range(4)]
    eventually(lambda: gate.events and len(lab.status()["queue"]) == 3)
    gate.open()
    for client in clients:
        lab.finish(client)
    assert gate.events == ["start", "end"] * 20


def test_waiting_has_a_limit_and_a_lost_tracker_is_an_error(lab, gate):
    (worker,) = lab.workers(("k", "board"))
    gate.close()
    running = lab.client(lab.define("hasty", key="k", wait=8))
    job = gate.await_job()
    assert "no device with the key 'k' came free in 8 s" in lab.finish(lab.client("hasty"), 2)
    assert running.poll() is None, "running is not waiting"
    lab.running_tracker.kill()
    assert "DeviceError: the tracker at tls://127.0.0.1" in lab.finish(running, status=2)
    assert "has gone" in lab.finish(worker, status=2)
    eventually(lambda: has_ended(job))
