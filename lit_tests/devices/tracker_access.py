# REQUIRES: dask, host-cpu
# RUN: %pytest %s
"""Who can reach a tracker."""

import shutil
import stat

import psutil
import pytest
from lab import free_port


def listening(process):
    sockets = psutil.Process(process.pid).net_connections()
    return [x.laddr.ip for x in sockets if x.status == psutil.CONN_LISTEN]


def test_by_default_every_port_is_on_loopback(lab):
    tracker = lab.tracker()
    (worker,) = lab.workers(("k", "cpu"))
    assert listening(tracker) == ["127.0.0.1"] * 2  # Its dashboard too.
    assert set(listening(worker)) == {"127.0.0.1"}


@pytest.mark.parametrize(
    "command",
    [
        ["tracker", "--host=0.0.0.0"],
        ["tracker", "--host=::"],
        ["tracker", "status", "--tracker=tls://127.0.0.1:1"],
        ["worker", "--key=k", "--tracker=0.0.0.0:1"],
    ],
)
def test_another_address_needs_certificates(lab, command):
    assert "needs mutual TLS" in lab.run("oneflow-iree", *command, status=2)


def test_only_a_client_with_the_certificate_is_served(lab):
    ours, others, mixed = (str(lab.folder / name) for name in ("ours", "others", "mixed"))
    for folder in (ours, others):
        lab.run("oneflow-iree", "tracker", "certificates", folder)
    # It trusts the tracker, so here it is the tracker that must refuse.
    shutil.copytree(others, mixed)
    shutil.copy(f"{ours}/authority.pem", mixed)
    lab.tracker("--certificates", ours)
    lab.workers(("k", "cpu"), options=["--certificates", ours])
    strangers = [lab.client("tracker:k", ONEFLOW_IREE_CERTIFICATES=x) for x in ("", others, mixed)]
    for stranger in strangers:
        assert "refused the connection" in lab.finish(stranger, status=2)
    lab.finish(lab.client("tracker:k", ONEFLOW_IREE_CERTIFICATES=ours))


def test_certificates_are_private_and_never_replaced(lab):
    command = ["oneflow-iree", "tracker", "certificates", folder := lab.folder / "certificates"]
    lab.run(*command)
    key = (folder / "key.pem").read_bytes()
    assert stat.S_IMODE((folder / "key.pem").stat().st_mode) == 0o600
    assert "exists already" in lab.run(*command, status=2)
    assert (folder / "key.pem").read_bytes() == key


def test_an_absent_tracker_is_named(lab):
    option = f"--tracker=127.0.0.1:{free_port()}"
    for command in (["tracker", "status"], ["worker", "--key=k"]):
        assert "no tracker answers at" in lab.run("oneflow-iree", *command, option, status=2)
