# REQUIRES: host-cpu, slow
# RUN: %pytest %s
"""A cache that is crowded, damaged, too large or cleared."""

import json
import os
from pathlib import Path

import pytest

import oneflow_iree as ofi
from oneflow_iree.backend.iree import cache
from oneflow_iree.support.files import cache_root, digest, disk_usage


def store(name, size=100_000):
    """Whether it had to be made."""
    made = []
    cache.cached(cache_root(), "modules", digest(name), lambda: made.append(name) or bytes(size))
    return bool(made)


def test_eight_processes_fill_one_cache(shell):
    started = [shell.start("compile", shell.model, "-o", "m.ofi") for _ in range(8)]
    assert "".join(map(shell.finish, started)).count("Compiling with IREE") == 1
    assert "Compiling" not in shell.check_result("m.ofi")
    assert list(shell.folder.rglob("*.partial")) == []


def test_a_cache_in_which_every_file_is_damaged(shell):
    shell.check_result()
    for path in filter(Path.is_file, shell.cache.rglob("*")):
        path.write_bytes(path.read_bytes()[:-1] + b"?!")
    assert "Compiling" in shell.check_result()
    assert "Compiling" not in shell.check_result()


def test_the_entries_used_longest_ago_make_room(shell, monkeypatch):
    monkeypatch.setenv("ONEFLOW_IREE_CACHE_LIMIT", "1 MB")
    for name in range(30):
        assert store(name)
        assert not store(0), "it is in steady use"
        assert disk_usage(shell.cache / "modules") <= 1_010_000
    assert not store(29)
    assert store(1)
    assert len(os.listdir(shell.cache / "modules")) <= 20, "locks go with their entries"


def test_a_lower_limit_holds_from_the_next_write_and_spares_it(shell, monkeypatch):
    for name in range(5):
        store(name)
    monkeypatch.setenv("ONEFLOW_IREE_CACHE_LIMIT", "10KiB")
    store("large")
    assert [x.name for x in cache.entries(shell.cache) if not x.suffix] == [digest("large")]


@pytest.mark.parametrize("text", ["2", "-1GB", "lots", "1,5GB"])
def test_a_limit_that_is_no_size(shell, monkeypatch, text):
    monkeypatch.setenv("ONEFLOW_IREE_CACHE_LIMIT", text)
    with pytest.raises(ofi.Error, match=f"such as 500MB or 2GB, not '{text}'"):
        store(0)


def test_clearing_removes_only_what_is_ours(shell):
    store(0)
    installed = ["toolchains/3.8.0-0123456789ab", "environments/.capture-0123456789abcdef-x1y2z3_4"]
    users = ["modules/mine", "environments/my-venv", "toolchains/iree-3f2a9c81d4e7"]
    for folder in (*installed, *users):
        (shell.cache / folder).mkdir(parents=True)
    (shell.cache / installed[0] / ".inventory.json").write_text("{}")
    assert json.loads(shell.run("cache", "--json"))["bytes"] >= 100_000
    cleared = json.loads(shell.run("cache", "clear", "--json"))
    assert (cleared["bytes"], len(cleared["installed"])) == (0, 2)
    shell.run("cache", "clear", "--all")
    assert [x for x in (*installed, *users) if (shell.cache / x).exists()] == users
    assert store(0)
