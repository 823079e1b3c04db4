# REQUIRES: oneflow
# RUN: %pytest %s
"""State in files, other processes, native code and Python's own modules is refused if it matters."""

import ctypes
import email.utils
import itertools
import json
import logging
import os
import socket
import sqlite3
import string
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import oneflow as flow
import pytest
import scipy.special

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program

X = np.ones(3, np.float32)
LIBC, TABLE = ctypes.CDLL(None), flow.zeros(100)
LOGGER = logging.getLogger(__name__)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(string, "calls", 0, raising=False)
    monkeypatch.setenv("CALLS", "0")
    Path("count").write_text("0")
    Path("config").write_text('{"scale": 2}')
    Path("log").write_text("earlier\n")


def log(text="called"):
    with open("log", "a") as file:
        print(text, file=file)


def in_a_file():
    count = int(Path("count").read_text()) + 1
    Path("count").write_text(str(count))
    return count


def in_a_position():
    with open("log", "a") as file:
        file.write(".")
        return file.tell()


def in_a_folder():
    Path(f"dump{len(os.listdir())}").touch()
    return len(os.listdir())


def in_numbered_files():
    number = next(n for n in itertools.count() if not os.path.exists(f"dump{n}"))
    Path(f"dump{number}").write_text("called")
    return number


def in_a_setting():
    sys.setrecursionlimit(sys.getrecursionlimit() + 1)
    return sys.getrecursionlimit()


def in_a_logger():
    LOGGER.level += 1
    return LOGGER.level


def in_a_database():
    with sqlite3.connect("database") as database:
        database.execute("create table if not exists calls (x)")
        database.execute("insert into calls values (1)")
        return database.execute("select count(*) from calls").fetchone()[0]


def from_a_socket():
    near, far = socket.socketpair()
    with near, far:
        far.send(b"1")
        return near.recv(1)[0]


def from_a_device():
    with open("/dev/urandom", "rb") as file:
        return file.read(1)[0]


def in_pythons_module():
    string.calls += 1
    return string.calls


def in_the_environment():
    os.environ["CALLS"] = str(int(os.environ["CALLS"]) + 1)
    return int(os.environ["CALLS"])


def in_a_large_tensor():
    TABLE.numpy()[70] += 1
    return TABLE.numpy()[70]


@pytest.mark.parametrize(
    ("read", "cause"),
    [
        (in_a_file, "outside Python"),
        (in_a_position, "outside Python"),
        (lambda: log() or os.path.getsize("log"), "outside Python"),
        (lambda: log() or Path("log").stat().st_size, "outside Python"),
        (lambda: np.savetxt("count", [np.loadtxt("count") + 1]) or np.loadtxt("count"), "outside"),
        (in_a_folder, "outside Python"),
        (in_numbered_files, "outside Python"),
        (in_a_setting, "getrecursionlimit"),
        (in_a_logger, "LOGGER"),
        (in_a_database, "outside Python"),
        (from_a_socket, "outside Python"),
        (from_a_device, "outside Python"),
        (lambda: len(Path("/proc/self/stat").read_text()), "outside Python"),
        (lambda: len(subprocess.check_output(["date"])), "outside Python"),
        (lambda: LIBC.time(None), "native code"),
        (lambda: ctypes.CDLL(None).rand(), "native code"),
        (lambda: np.datetime64("now").astype(int), "clock"),
        (lambda: np.array("today", "datetime64[D]").astype(int), "clock"),
        (lambda: len(email.utils.formatdate()), "clock"),
        (in_pythons_module, "string.calls"),
        (in_the_environment, "environ"),
        (in_a_large_tensor, "TABLE"),
    ],
)
def test_what_matters_only_at_a_much_later_call_is_refused(read, cause):
    with pytest.raises(ofi.Error, match=cause) as caught:
        to_program(lambda x: x * 3 if read() == 5000 else x * 2, X)
    assert caught.value.diagnostics[0].source.file == __file__
    assert float(Path("count").read_text()) >= 0


def test_so_is_a_tensor_that_shares_a_changing_arrays_memory():
    array = np.zeros(100, np.float32)
    tensor = flow.from_numpy(array)
    with pytest.raises(ofi.Error, match=r"changes '(array|tensor)'"):
        to_program(lambda x: (np.add(array, 1, out=array), x * tensor[:3])[1], X)


def through_a_scratch_file():
    Path("scratch").write_text("2")
    return int(Path("scratch").read_text())


def with_a_cache_file():
    if not os.path.exists("cache"):
        Path("cache").write_text("2")
    return int(Path("cache").read_text())


def with_a_limited_log():
    if os.path.getsize("log") > 10**6:
        os.remove("log")
        Path("log").write_text("")
    log()
    return 2


def with_a_logger():
    handler = logging.FileHandler("log")
    handler.emit(logging.makeLogRecord({"msg": "called"}))
    handler.close()
    warnings.warn("called", stacklevel=1)
    return 2


@pytest.mark.filterwarnings("ignore:called")
@pytest.mark.parametrize(
    "read",
    [
        lambda: log() or json.loads(Path("config").read_text())["scale"],
        lambda: log(Path("/proc/self/statm").read_text()) or 2,
        lambda: log(in_a_file()) or 2,
        lambda: Path(tempfile.mkstemp(dir=".")[1]).write_text("called") and 2,
        lambda: log(LIBC.getpid()) or 2,
        lambda: log(np.datetime64("now")) or 2,
        lambda: int(scipy.special.comb(2, 1)),
        lambda: __import__("colorsys").rgb_to_hsv(2, 2, 2)[2],
        through_a_scratch_file,
        with_a_cache_file,
        with_a_limited_log,
        with_a_logger,
    ],
)
def test_logs_settings_and_helpers_compile(read):
    (op,) = to_program(lambda x: x * read(), X).ops()
    assert op.attributes["int_operand"] == 2
    assert Path("log").read_text().startswith("earlier\n")


COUNT = itertools.count()


@pytest.mark.parametrize(
    ("read", "cause"),
    [(time.time, "clock"), (lambda: next(COUNT), "COUNT"), (in_a_file, "outside Python")],
)
def test_a_program_that_needs_the_callers_threads_is_refused_too(read, cause):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with pytest.raises(ofi.Error, match=cause):
            to_program(lambda x: x * (pool.submit(abs, 2).result() + (read() == 5000)), X)


def test_a_masked_array_is_refused_unless_nothing_is_masked():
    model = ofi.compile(lambda x: x * 2, X)
    with pytest.raises(ofi.Error, match=r"masked array.*filled"):
        model(np.ma.array(X, mask=[0, 1, 0]))
    assert model(np.ma.array(X)).tolist() == [2, 2, 2]
