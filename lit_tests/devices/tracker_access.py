# REQUIRES: dask, host-cpu
# RUN: %pytest %s %if !slow %{ -k "not at_once" %}
"""Who can reach a tracker."""

import re
import shutil
import stat
import sys
from urllib.error import HTTPError
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import psutil
import pytest
from lab import free_port

STATUS = ["oneflow-iree", "tracker", "status"]
OWN = "config/oneflow-iree/tracker-certificates"


def listening(process):
    sockets = psutil.Process(process.pid).net_connections()
    return [x.laddr.ip for x in sockets if x.status == psutil.CONN_LISTEN]


def test_by_default_every_port_is_on_loopback(lab):
    tracker = lab.tracker()
    (worker,) = lab.workers(("k", "cpu"))
    assert listening(tracker) == ["127.0.0.1"] * 2  # Its dashboard too.
    assert set(listening(worker)) == {"127.0.0.1"}


def test_by_default_only_its_owner_is_served(lab):
    lab.tracker()
    assert stat.S_IMODE((lab.folder / OWN).stat().st_mode) == 0o700
    assert "No worker has joined tls://" in lab.run(*STATUS)
    # Dask's own client, with no certificates.
    code = "import sys, distributed; distributed.Client(sys.argv[1], timeout=1).submit(int)"
    address = f"tcp://{lab.variables['ONEFLOW_IREE_TRACKER']}"
    assert "CommClosedError" in lab.run(sys.executable, "-c", code, address, status=1)
    other = {"XDG_CONFIG_HOME": str(lab.folder / "other")}
    assert "you have no tracker's certificates" in lab.run(*STATUS, status=2, **other)
    lab.run(*STATUS, "--certificates", lab.folder / OWN, **other)
    (lab.folder / OWN / "key.pem").chmod(0o644)
    assert "is not yours alone" in lab.run(*STATUS, status=2)


def test_trackers_that_start_at_once_share_their_owners_certificates(lab):
    command = ["oneflow-iree", "tracker", "--port=0", "--dashboard-port=0"]
    for tracker in [lab.start(*command) for _ in range(2)]:
        lab.run(*STATUS, "--tracker", lab.announced(tracker, r"at (tls://\S+)")[1])


def test_the_dashboard_needs_its_token(lab):
    root, token = re.search(r"\((http://\S+)/\?token=(\S+)\)", lab.tracker().log()).groups()
    browser = build_opener(HTTPCookieProcessor(), ProxyHandler({}))
    for path in ("/", "/json/identity.json", "/health?token=", f"/?token={token[:-1]}"):
        with pytest.raises(HTTPError, match="403"):
            browser.open(root + path)
    assert browser.open(f"{root}/health?token={token}").read() == b"ok"
    browser.open(f"{root}/?token={token}").close()
    assert b"Scheduler" in browser.open(f"{root}/json/identity.json").read()


@pytest.mark.parametrize(
    "command",
    [
        ["tracker", "--host=0.0.0.0"],
        ["tracker", "--host=::"],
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
    assert "you have no tracker's certificates" in lab.finish(strangers.pop(0), status=2)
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


def test_a_tracker_of_another_release_is_named(lab):
    # It lacks the module whose functions a client has it run.
    code = (
        "import sys, oneflow_iree.runtime.tracker.servers; from oneflow_iree.cli.main import main;"
        "sys.modules['oneflow_iree.runtime.tracker.protocol'] = None;"
        "main(['tracker', '--port=0', '--dashboard-port=0'])"
    )
    address = lab.announced(lab.start(sys.executable, "-c", code), r"at (tls://\S+)")[1]
    assert "has another release" in lab.run(*STATUS, "--tracker", address, status=2)
