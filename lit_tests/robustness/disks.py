# REQUIRES: host-cpu, mount-namespaces, slow
# RUN: %pytest %s
"""Real file systems that are full or read-only, each mounted for one command alone."""

import os
import shlex
from pathlib import Path

import pytest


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
    text = shell.model.read_text().replace("[1.0, 2.0, 3.0]", "1.0").replace("<3x", "<300000x")
    Path("large.mlir").write_text(text)
    before = full("disk", "ls -A disk >listing", spare=200)
    output = shell.run("export", "large.mlir", "-o", "disk/m", before=before, status=2)
    assert "is its disk full?" in output
    assert Path("listing").read_text() == "old\n"


def test_a_full_cache_only_costs_time(shell):
    before = full("cache", "find cache -type f -size +0 >listing")
    shell.run("compile", shell.model, "-o", "m.ofi", before=before)
    assert Path("listing").read_text() == "cache/old\n"
    shell.check_result("m.ofi")


def test_a_full_folder_for_temporary_files_is_named(shell, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(shell.folder / "tmp"))
    output = shell.run("compile", shell.model, before=full("tmp", spare=4), status=2)
    assert "No space left on device" in output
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
