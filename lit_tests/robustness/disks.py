# REQUIRES: host-cpu, mount-namespaces, slow
# RUN: %pytest %s
"""Real file systems that are full or read-only, each mounted for one command alone."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from oneflow_iree.checks.bump.applying import CHECKOUT, texts_with
from oneflow_iree.toolchain.pins import read_pins


def mounted(script, then=":"):
    line = f'{script} && "$@"; status=$?; {then}; exit $status'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", line, "sh"]


def full(folder, then=":", spare=0):
    Path(folder).mkdir(exist_ok=True)
    place = shlex.quote(str(folder))
    fill = (
        f"mount -t tmpfs -o size={64 + spare}k none {place} && head -c 64k /dev/zero >{place}/old"
    )
    return mounted(fill, then)


def test_a_bundle_that_does_not_fit_leaves_the_old_file_alone(shell):
    before = full("disk", "ls -A disk >listing; wc -c <disk/old >size", spare=4)
    Path("m.ofi").symlink_to("disk/old")
    output = shell.run("compile", shell.model, "-o", "m.ofi", before=before, status=2)
    assert "cannot write m.ofi: No space left on device" in output
    assert (Path("listing").read_text(), Path("size").read_text()) == ("old\n", "65536\n")


def test_an_export_whose_weights_do_not_fit(shell):
    model = with_size(shell, 300_000)
    before = full("disk", "ls -A disk >listing", spare=200)
    output = shell.run("export", model, "-o", "disk/m", before=before, status=2)
    assert "is its disk full?" in output
    assert Path("listing").read_text() == "old\n"


def with_size(shell, size):
    text = shell.model.read_text().replace("[1.0, 2.0, 3.0]", "1.0").replace("<3x", f"<{size}x")
    Path("sized.mlir").write_text(text)
    return "sized.mlir"


def test_outputs_of_which_the_last_bytes_do_not_fit(shell):
    two = Path(with_size(shell, 1000))
    first = '%z = "oneflow.reduce_sum"(%x) {axis = [0], keepdims = false} : (tensor<1000xf32>)'
    ending = f"{first} -> tensor<f32>\n return %z, %y : tensor<f32>, tensor<1000xf32>\n}}"
    text = two.read_text().replace("-> tensor<1000xf32> {", "-> (tensor<f32>, tensor<1000xf32>) {")
    two.write_text(text.partition("return")[0] + ending)
    before = full("disk", "ls -A disk >listing", spare=8)
    output = shell.run("run", two, "--save-outputs=disk", before=before, status=2)
    assert "cannot write disk/output1.npy: No space left on device" in output
    assert Path("listing").read_text() == "old\n"


def test_an_export_is_whole_or_absent_wherever_the_disk_fills(shell):
    model = with_size(shell, 1100)
    shell.run("export", model, "-o", "whole")
    blocks = sum(-(-x.stat().st_size // 4096) for x in Path("whole").iterdir())
    for spare in range(blocks - 6, blocks):
        before = full("disk", "ls -A disk >listing", spare=4 * spare)
        shell.run("export", model, "-o", "disk/m", before=before, status=2)
        assert Path("listing").read_text() == "old\n"
    shell.run("export", model, "-o", "disk/m", before=full("disk", spare=4 * blocks))


def test_a_toolchain_that_does_not_fit(shell):
    before = full("cache", "find cache -type f -size +0 >listing", spare=1000)
    output = shell.run("toolchain", "install", "3.8.0", before=before, status=2)
    assert "No space left on device" in output
    assert Path("listing").read_text() == "cache/old\n"


def test_a_pin_that_does_not_fit_changes_no_file(shell):
    texts = texts_with(CHECKOUT, read_pins())
    for path, text in texts.items():
        (copy := "before" / path.relative_to(CHECKOUT)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(text)
    Path("disk").mkdir()
    # The small files come first, and are rewritten before a large one fails.
    script = (
        "mount -t tmpfs -o size=1m none disk && cp -r before disk && head -c 8k /dev/zero >disk/gap"
        " && ! cat /dev/zero >disk/filler && rm disk/gap"
    )
    code = (
        "from oneflow_iree.checks.bump.applying import Path, apply_pin, read_pins\n"
        "apply_pin(Path('disk/before'), read_pins().toolchains[1])"
    )
    command = [*mounted(script, "diff -r before disk/before >changes"), sys.executable, "-c", code]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert re.search("Error: cannot write .*: No space left on device", ended.stderr)
    assert Path("changes").read_text() == ""


def test_a_full_cache_only_costs_time(shell):
    before = full("cache", "find cache -type f -size +0 >listing")
    shell.run("compile", shell.model, "-o", "m.ofi", before=before)
    assert Path("listing").read_text() == "cache/old\n"
    shell.check_result("m.ofi")


@pytest.mark.parametrize("length", [1, 60])
def test_a_full_folder_for_temporary_files_is_named(shell, monkeypatch, length):
    """The small program fails in the compiler, and the long one before it."""
    monkeypatch.setenv("TMPDIR", str(shell.folder / "tmp"))
    kind = "tensor<3xf32>"
    steps = [f'%x{i + 1} = "oneflow.relu"(%x{i}) : ({kind}) -> {kind}' for i in range(length)]
    body = "\n".join([*steps, f"return %x{len(steps)} : {kind}"])
    Path("m.mlir").write_text(f"func.func @main(%x0: {kind}) -> {kind} {{\n{body}\n}}")
    output = shell.run("compile", "m.mlir", before=full("tmp", spare=4), status=2)
    assert "No space left on device" in output
    assert str(shell.folder / "tmp") in output
    shell.check_result()


@pytest.mark.parametrize("is_filled", [False, True])
def test_a_read_only_cache(shell, is_filled):
    shell.cache.mkdir()
    if is_filled:
        shell.check_result()
    before = mounted("mount --bind cache cache && mount -o remount,ro,bind cache")
    assert ("Compiling" in shell.run("run", shell.model, before=before)) != is_filled
    assert bool(os.listdir("cache")) == is_filled
    output = shell.run("toolchain", "install", "3.8.0", before=before, status=2)
    assert "Read-only file system; ONEFLOW_IREE_CACHE names another place" in output
