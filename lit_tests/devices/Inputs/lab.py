"""A real sshd, trackers and workers on loopback, and what they leave behind."""

import getpass
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.target import TARGET_NAMES, find_target, host_target

SCALE = Path(__file__).with_name("scale.mlir")
PATIENCE = 120

# As a device's emulator, it stands before the real program. A job waits for as long as `closed`
# exists, and `log` shows whether two were ever inside at once.
GATE = """#!/bin/sh
here=${0%/*}
case "$*" in *--function=*) ;; *) exec "$@" ;; esac
echo "start $$" >>"$here/log"
while [ -e "$here/closed" ]; do sleep 0.05; done
"$@"
status=$?
echo "end $$" >>"$here/log"
exit $status
"""


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Gate:
    def __init__(self, folder):
        folder.mkdir()
        self.program, self._closed, self._log = (folder / x for x in ("gate", "closed", "log"))
        self.program.write_text(GATE)
        self.program.chmod(0o755)
        self._log.touch()

    def close(self):
        self._closed.touch()

    def open(self):
        self._closed.unlink()

    @property
    def events(self):
        return [line.split()[0] for line in self._log.read_text().splitlines()]

    def await_job(self, number=1):
        """The process of that job."""
        eventually(lambda: self.events.count("start") >= number)
        return psutil.Process(int(re.findall(r"start (\d+)", self._log.read_text())[number - 1]))


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def is_at_work(worker):
    """Whether a tracker's worker is in the middle of a part of a bump or of a fuzzer's run."""
    with suppress(psutil.NoSuchProcess):
        children = psutil.Process(worker.pid).children()
        return any(x.children() for x in children if "worker._serve" in " ".join(x.cmdline()))
    return False


class Lab:
    """Everything that it starts, near or far, has its folder `scratch` as TMPDIR."""

    def __init__(self, folder):
        self.folder, self.scratch = folder, folder / "scratch"
        self.scratch.mkdir()
        self.settings = {"target": self._this_machine(), "runtime": str(find_toolchain().folder)}
        self.variables = {"TMPDIR": str(self.scratch)}
        self.variables["ONEFLOW_IREE_DEVICES"] = str(folder / "devices.toml")
        self.variables["ONEFLOW_IREE_DEVICE"] = "cpu"
        self.variables["ONEFLOW_IREE_CERTIFICATES"] = ""
        self.variables["XDG_CONFIG_HOME"] = str(folder / "config")
        (folder / "devices.toml").touch()
        self._started = []

    @staticmethod
    def _this_machine():
        target = host_target().portable()
        return next(name for name in TARGET_NAMES if find_target(name) == target)

    def define(self, name, **settings):
        lines = [f"[devices.{name}]", *(f"{k} = {json.dumps(v)}" for k, v in settings.items())]
        with (self.folder / "devices.toml").open("a") as file:
            print(*lines, sep="\n", file=file)
        return name

    def gated(self, name, **settings):
        gate = Gate(self.folder / name)
        self.define(name, **{**self.settings, **settings}, emulator=[str(gate.program)])
        return gate

    def start(self, *command, **variables):
        log = self.folder / f"log{len(self._started)}"
        with log.open("w") as file:
            process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env={**os.environ, **self.variables, **variables},
            )
        process.log = log.read_text
        self._started.append(process)
        return process

    def run(self, *command, status=0, **variables):
        return self.finish(self.start(*command, **variables), status)

    @staticmethod
    def finish(process, status=0):
        assert process.wait(5 * PATIENCE) == status, process.log()
        return process.log()

    @staticmethod
    def announced(process, pattern):
        def found():
            assert process.poll() is None, process.log()
            return re.search(pattern, process.log())

        return eventually(found)

    def sshd(self, more_config=""):
        """Gives the settings of a device behind it."""
        home, port = self.folder / "far", free_port()
        home.mkdir()
        for key in ("host", "user"):
            self.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / key)
        if os.geteuid() == 0:  # Only then does sshd want this folder.
            Path("/run/sshd").mkdir(exist_ok=True)
        (home / "sshd_config").write_text(
            f'ListenAddress 127.0.0.1:{port}\nHostKey "{home}/host"\nPidFile none\n'
            f'AuthorizedKeysFile "{home}/user.pub"\nStrictModes no\nUsePAM no\n'
            f'PasswordAuthentication no\nSetEnv "HOME={home}" "TMPDIR={self.scratch}"\n'
            f"{more_config}\n"
        )
        (home / "known_hosts").write_text(f"[127.0.0.1]:{port} {(home / 'host.pub').read_text()}")
        (home / "ssh_config").write_text(
            f"Host board\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\n"
            f'IdentityFile "{home}/user"\nIdentitiesOnly yes\n'
            f'UserKnownHostsFile "{home}/known_hosts"\n'
        )
        program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        self.running_sshd = self.start(program, "-D", "-e", "-f", home / "sshd_config")
        self.announced(self.running_sshd, "listening")
        return {**self.settings, "ssh": "board", "ssh_options": ["-F", str(home / "ssh_config")]}

    def tracker(self, *options):
        process = self.start("oneflow-iree", "tracker", "--port=0", "--dashboard-port=0", *options)
        self.variables["ONEFLOW_IREE_TRACKER"] = self.announced(process, r"at \w+://(\S+)")[1]
        return process

    def workers(self, *pairs, options=()):
        """Each is a key and a device. It has a cache of its own, as on another machine."""
        started = [
            self.start(
                *("oneflow-iree", "worker", f"--key={key}", f"--device={device}", *options),
                ONEFLOW_IREE_CACHE=str(self.folder / f"cache{len(self._started)}"),
            )
            for key, device in pairs
        ]
        for process in started:
            self.announced(process, "Offering")
        return started

    def status(self):
        return json.loads(self.run("oneflow-iree", "tracker", "status", "--json"))

    def client(self, device, number=1, calls=1, **variables):
        """It exits with 0 only if each call gave the result for its own input."""
        script = Path(__file__).with_name("client.py")
        return self.start(sys.executable, script, device, number, calls, **variables)

    def _strays(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_ours = Path(process.environ().get("TMPDIR", "/")).is_relative_to(self.scratch)
                if is_ours and not has_ended(process):
                    found.append(process)
        return found

    def close(self):
        """Ends what it started, as a user would, and fails if anything is left."""
        try:
            for process in reversed(self._started):
                process.send_signal(signal.SIGTERM)
                process.wait(PATIENCE)
            with suppress(AssertionError):
                eventually(lambda: not self._strays())
            assert [process.cmdline() for process in self._strays()] == []
            assert [*self.scratch.iterdir(), *self.folder.rglob("*partial*")] == []
        finally:
            for process in self._started:
                process.kill()
            for closed in self.folder.glob("*/closed"):
                closed.unlink()
