# REQUIRES: sshd, host-cpu, slow
# RUN: %pytest %s
"""A device behind a real sshd."""

import hashlib
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from lab import SCALE, eventually, free_port, has_ended

from oneflow_iree.runtime.devices.ssh import SshMachine, SshSettings
from oneflow_iree.support.errors import DeviceError


@pytest.fixture
def board(lab):
    return lab.sshd()


def run_on(lab, device, status=0):
    return lab.run("oneflow-iree", "run", SCALE, f"--device={device}", status=status)


def test_files_are_sent_once_by_their_hash(lab, board):
    store = lab.folder / "it's $(far)" / "device-files"
    lab.define("board", **board, folder=str(store.parent))
    assert run_on(lab, "board").count("Sending") == 2
    assert "Sending" not in run_on(lab, "board")
    files = sorted(store.iterdir())
    assert [hashlib.sha256(x.read_bytes()).hexdigest() for x in files] == [x.name for x in files]
    files[0].write_bytes(b"cut short")
    assert run_on(lab, "board").count("Sending") == 1
    lab.finish(lab.client("board"))


def test_the_users_host_checking_holds(lab, board):
    (lab.folder / "far" / "known_hosts").write_text("")
    assert "Host key verification failed" in run_on(lab, lab.define("board", **board), status=2)


def test_a_host_that_does_not_answer_fails_the_run(lab, board):
    board["ssh_options"] += ["-p", str(free_port())]
    log = run_on(lab, lab.define("board", **board), status=2)
    assert "the device 'board' is not available: ssh board failed" in log
    assert "Connection refused" in log


@pytest.mark.parametrize("quiet", [[], ["-q"]])
def test_calls_that_sshd_drops_are_made_again(lab, quiet):
    """With sshd's defaults it happens by chance, past ten logins at once."""
    machine = SshMachine("board", [*lab.sshd("MaxStartups 2")["ssh_options"], *quiet])
    log = lab.folder / "runs"

    def call(number):
        return machine.run(f"echo {number} >>'{log}'; head -c 1", [bytes([number])], 60).stdout

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(call, range(8))) == [bytes([number]) for number in range(8)]
    assert "MaxStartups" in lab.running_sshd.log()
    assert sorted(map(int, log.read_text().split())) == list(range(8))


def test_a_refused_login_is_not_tried_again(lab, board):
    (lab.folder / "far" / "user.pub").write_text("")
    with pytest.raises(DeviceError, match="Permission denied"):
        SshMachine("board", board["ssh_options"]).run("exit 0", [], 60)
    eventually(lambda: "[preauth]" in lab.running_sshd.log())
    assert lab.running_sshd.log().count("[preauth]") == 1


@pytest.mark.parametrize(
    ("config", "options", "expected"),
    [
        ("", [], ("30", "10")),
        ("ConnectTimeout 200\nServerAliveInterval 45", [], ("200", "45")),
        ("connecttimeout=none\nServerAliveInterval 0", [], ("none", "0")),
        ("ServerAliveInterval 45", ["-o", "ConnectTimeout=5"], ("5", "45")),
        ("Host other\nConnectTimeout 200", ["-oServerAliveInterval=0"], ("30", "0")),
    ],
)
def test_the_users_time_outs_hold(tmp_path, config, options, expected):
    (tmp_path / "config").write_text(f"Host board\nHostName 127.0.0.1\n{config}\n")
    settings = SshSettings.of("board", ["-F", str(tmp_path / "config"), *options])
    used = subprocess.check_output(["ssh", *settings.options, "-G", "board"], text=True)
    names = ("connecttimeout", "serveraliveinterval")
    assert tuple(re.search(rf"^{name} (.*)", used, re.MULTILINE)[1] for name in names) == expected


def test_a_runtime_of_another_release_is_refused(lab, board):
    (runtime := lab.folder / "runtime").mkdir()
    lab.define("board", **{**board, "runtime": str(runtime)})
    assert f"it has no iree-run-module in {runtime}" in run_on(lab, "board", status=2)
    (runtime / "iree-run-module").touch()
    assert "does not say which release it is" in run_on(lab, "board", status=2)
    (runtime / "COMMIT").write_text("a" * 40)
    assert "its runtime is IREE of another commit (aaaaaaaaaaaa)" in run_on(lab, "board", status=2)


def test_a_job_ends_with_its_client_or_its_time(lab, board):
    gate = lab.gated("board", **board)
    gate.close()
    client = lab.client("board")
    job = gate.await_job()
    client.kill()
    eventually(lambda: has_ended(job))
    client = lab.client("board", ONEFLOW_IREE_TIME_LIMIT="12")
    job = gate.await_job(2)
    assert "timed out after 12 s" in lab.finish(client, status=2)
    eventually(lambda: has_ended(job))
