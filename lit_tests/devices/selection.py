# RUN: %pytest %s
# END.
"""What a device's name means, and what is said when it is wrong or absent."""

import re
from pathlib import Path

import numpy as np
import pytest
from lab import SCALE, eventually

import oneflow_iree as ofi
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.toolchain import find_toolchain

SAMPLE = Path(__file__).with_name("Inputs") / "devices_format_1.toml"
LIT_CONFIG = (
    "from oneflow_iree.testing.lit_config import configure\nconfigure(config, lit_config)\n"
)
ABSENT = {"target": "aarch64", "emulator": ["no-such-emulator"]}


@pytest.fixture
def device_file(tmp_path, monkeypatch):
    monkeypatch.setenv("ONEFLOW_IREE_DEVICES", str(path := tmp_path / "mine.toml"))
    path.touch()
    return path


def test_format_1_opens(monkeypatch):
    monkeypatch.setenv("ONEFLOW_IREE_DEVICES", str(SAMPLE))
    assert find_device("pi4") == ofi.Device(
        "pi4",
        target="aarch64:cortex-a72",
        flags=["--iree-llvmcpu-debug-symbols=false"],
        ssh="pi@pi4.local",
        ssh_options=["-p", "2222"],
        runtime="~/iree-{version}",
        folder="~/jobs",
    )
    assert (find_device("riscv").emulator[0], find_device("riscv").driver) == (
        "qemu-riscv64",
        "local-sync",
    )
    certificates = str(SAMPLE.with_name("certs"))
    assert find_device("farm") == ofi.Device(
        "farm", key="pi4", tracker="lab:8786", certificates=certificates, wait=30
    )


def test_variables_add_to_a_file_with_crlf_and_a_byte_order_mark(device_file, monkeypatch):
    device_file.write_bytes(b'\xef\xbb\xbf[devices.my-pi]\r\ntarget = "aarch64"\r\nssh = "old"\r\n')
    monkeypatch.setenv("ONEFLOW_IREE_DEVICE_MY_PI__SSH", "new")
    monkeypatch.setenv("ONEFLOW_IREE_DEVICE_MY_PI__SSH_OPTIONS", "-i 'my key'")
    monkeypatch.setenv("ONEFLOW_IREE_DEVICE", "my-pi")
    wanted = ofi.Device("my-pi", target="aarch64", ssh="new", ssh_options=["-i", "my key"])
    assert find_device() == wanted


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there is no device 'x'; choose among cpu, vmvx, vulkan, cuda, qemu-aarch64"),
        ("[devices.x", "is not valid TOML"),
        ("format_version = 2", "has format version 2"),
        ("[x]\nssh = 'a'", "must hold only tables [devices.NAME]"),
        ("[devices.x]\nhost = 'a'", "the unknown setting 'host'"),
        ("[devices.x]\nssh = 'a'", "it needs a target"),
        ("[devices.x]\ntarget = 'z80'", "there is no target 'z80'"),
        ("[devices.x]\nflags = '-O2'", "flags takes a list of strings"),
        ("[devices.x]\nkey = 'a'\nwait = nan", "wait takes a positive number"),
        ("[devices.x]\nkey = 'a'\nssh = 'b'", "ssh belongs to the worker's device"),
        ("[devices.x]\nfolder = 'a'", "folder has no use without ssh"),
        ("[devices.cpu]\ntarget = 'vmvx'", "cannot change the device 'cpu'"),
    ],
)
def test_a_wrong_definition_is_refused(device_file, text, message):
    device_file.write_text(text)
    with pytest.raises(ofi.Error, match=re.escape(message)):
        ofi.compile(SCALE, device="x")


def test_a_foreign_target_needs_a_way_to_it():
    device = ofi.Device("x", target="riscv64")
    assert "give it ssh or an emulator" in device.why_unavailable()
    with pytest.raises(ofi.DeviceError, match="the device 'x' is not available"):
        ofi.compile(SCALE, device=device)


def test_a_named_processor_runs_outside_this_process():
    # It may have instructions that this one lacks.
    device = ofi.Device("x", target="x86-64:nehalem")
    assert device.connection(find_toolchain()).driver_in_process is None
    assert ofi.compile(SCALE, device=device)(np.ones(4, np.float32)).tolist() == [1, 2, 3, 4]


def test_a_killed_client_leaves_no_module_behind(lab):
    gate = lab.gated("near")
    gate.close()
    client = lab.client("near")
    gate.await_job()
    client.kill()
    eventually(lambda: not any(lab.scratch.iterdir()))


def test_a_bundle_moves_between_devices(tmp_path):
    ofi.compile(SCALE, device="vmvx").save(tmp_path / "m.ofi")
    for device, target in (("cpu", "host"), ("vmvx", "")):
        model = ofi.load(tmp_path / "m.ofi", device=device)
        assert model._first.binary.target.cpu == target
        assert model(np.full(4, 2, np.float32)).tolist() == [2, 4, 6, 8]


def test_lit_skips_an_absent_device_only_if_it_was_not_asked_for(lab):
    (suite := lab.folder / "suite").mkdir()
    (suite / "lit.cfg.py").write_text(LIT_CONFIG)
    for name in (lab.define("absent", **ABSENT), "vmvx"):
        (suite / f"{name}.test").write_text(f"REQUIRES: has-{name}\nRUN: true\n")
    log = lab.run("lit", suite, "--xunit-xml-output", lab.folder / "junit.xml")
    assert re.search(r"PASS: .* vmvx.test", log)
    assert re.search(r"UNSUPPORTED: .* absent.test", log)
    assert "absent.test is unsupported: the device 'absent' is not available: no-such-emu" in log
    assert "has-absent" in (lab.folder / "junit.xml").read_text()
    log = lab.run("lit", suite, "--param=device=absent", status=2)
    assert "no-such-emulator is not installed" in log


def test_the_commands_name_an_absent_device(lab):
    lab.define("absent", **ABSENT)
    assert re.search(r"absent +no +no-such-emulator is not", lab.run("oneflow-iree", "devices"))
    for command in (["run", SCALE], ["bench", SCALE], ["toolchain", "bump", "default"]):
        options = ["-o", lab.folder / "out"] if command[0] != "run" else []
        log = lab.run("oneflow-iree", *command, *options, "--device=absent", status=2)
        assert "the device 'absent' is not available" in log
