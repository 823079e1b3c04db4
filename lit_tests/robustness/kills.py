# REQUIRES: host-cpu, slow
# RUN: %pytest %s
"""A process that is killed at each point where it changes a file, and the run after it."""

import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import oneflow_iree as ofi
from oneflow_iree.checks.bump.applying import CHECKOUT, apply_pin, texts_with
from oneflow_iree.toolchain.pins import PIN_FILE, read_pins

# Before a rename, the new file is written and not yet in its place.
KILLED_AT = """
import itertools, os, sys
count = itertools.count(1)
def watch(event, arguments):
    is_write = event == "os.rename" or event == "open" and str(arguments[0]).endswith(".partial")
    if is_write and "pycache" not in str(arguments[0]) and next(count) == int(sys.argv[1]):
        os.kill(os.getpid(), 9)
sys.addaudithook(watch)
"""


def deaths(code, prepare):
    """Yields after each kill, until a run gets past all of its writes."""
    for point in itertools.count(1):
        prepare()
        ended = subprocess.run([sys.executable, "-c", KILLED_AT + code, str(point)], check=False)
        if not ended.returncode:
            assert point > 4, "a write went unseen"
            return
        assert ended.returncode == -9
        yield


def test_compiling_and_saving(shell):
    x = np.float32([10, 20, 30])
    Path("old.mlir").write_text(shell.model.read_text().replace("1.0", "5.0"))
    old = ofi.compile("old.mlir")

    def prepare():
        old.save("m.ofi")
        shutil.rmtree(shell.cache / "modules", ignore_errors=True)

    code = f"import oneflow_iree; oneflow_iree.compile({str(shell.model)!r}).save('m.ofi')"
    for _ in deaths(code, prepare):
        assert ofi.load("m.ofi")(x).tolist() == [15, 22, 33]
        assert ofi.compile(shell.model)(x).tolist() == [11, 22, 33]
    assert ofi.load("m.ofi")(x).tolist() == [11, 22, 33]


def test_moving_the_pin(shell):
    pins, pin_file = read_pins(), shell.folder / PIN_FILE.relative_to(CHECKOUT)
    moved = pins.with_default(pins.toolchains[1])

    def prepare():
        for path, text in texts_with(CHECKOUT, pins).items():
            (copy := shell.folder / path.relative_to(CHECKOUT)).parent.mkdir(
                parents=True, exist_ok=True
            )
            copy.write_text(text)

    code = (
        "from oneflow_iree.checks.bump.applying import Path, apply_pin, read_pins\n"
        "apply_pin(Path.cwd(), read_pins().toolchains[1])"
    )
    for _ in deaths(code, prepare):
        assert read_pins(pin_file) == pins, "it goes last, so the same bump can be run again"
        apply_pin(shell.folder, moved.default)
        assert {x: x.read_text() for x in texts_with(shell.folder, moved)} == {
            shell.folder / x.relative_to(CHECKOUT): text
            for x, text in texts_with(CHECKOUT, moved).items()
        }


def test_installing_a_toolchain_and_damaging_it(shell, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(shell.folder))  # IREE's linker must bear its name too.
    code = "from oneflow_iree.toolchain import find_toolchain; find_toolchain('3.8.0')"
    assert (
        subprocess.run([sys.executable, "-c", KILLED_AT + code, "1"], check=False).returncode == -9
    )
    assert any(shell.cache.glob("toolchains/.*/content/iree"))
    assert "Installing" in shell.check_result(shell.model, "--toolchain=3.8.0")
    assert list(shell.cache.glob("toolchains/.*")) == []
    (library,) = shell.cache.glob("toolchains/*/iree/compiler/_mlir_libs/libIREECompiler.so")
    assert library.stat().st_nlink == 1, "damage to it would reach uv's cache"
    library.write_text("cut short")
    assert "Installing" in shell.check_result(shell.model, "--toolchain=3.8.0")
    shutil.rmtree(shell.cache)
