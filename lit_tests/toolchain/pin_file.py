# The pin file, the names of toolchains, and installing releases from wheels made here.
# RUN: %pytest %s

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from oneflow_iree import Error
from oneflow_iree.checks.bump.applying import apply_pin, texts_with
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.pins import Package, read_pins
from oneflow_iree.toolchain.releases import Release, find_release, versions_between

ROOT = Path(__file__).parents[2]
SAMPLE = Path(__file__).parent / "Inputs" / "pins_format_1.json"


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a release in a package index of this test's own."""
    index = tmp_path / "index"
    monkeypatch.setenv("ONEFLOW_IREE_CACHE", str(tmp_path / "a cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.as_uri())

    def add(version, reported=None, llvm="99.0.0git"):
        banner = f"IREE compiler version {reported or version} @ abc123\nLLVM version {llvm}"
        for part in ("compiler", "runtime"):
            name = f"iree_base_{part}"
            path = index / name.replace("_", "-") / f"{name}-{version}-py3-none-any.whl"
            path.parent.mkdir(parents=True, exist_ok=True)
            with zipfile.ZipFile(path, "w") as wheel:
                program = zipfile.ZipInfo(f"iree/{part}/_mlir_libs/iree-compile")
                program.external_attr = 0o100755 << 16
                wheel.writestr(program, f"#!/bin/sh\necho {shlex.quote(banner)}\n")
                for file, text in {
                    "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
                    "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
                    "RECORD": "",
                }.items():
                    wheel.writestr(f"{name}-{version}.dist-info/{file}", text)
            links = (
                f'<a href="{x.name}#sha256={hashlib.sha256(x.read_bytes()).hexdigest()}">{x.name}</a>'
                for x in path.parent.glob("*.whl")
            )
            (path.parent / "index.html").write_text("\n".join(links))

    return add


def test_every_file_that_states_the_pin_agrees_with_the_pin_file():
    for path, text in texts_with(ROOT, read_pins()).items():
        assert path.read_text() == text, path


def test_format_1_opens_also_as_an_editor_saves_it(tmp_path):
    (tmp_path / "pins").write_bytes(b"\xef\xbb\xbf" + SAMPLE.read_bytes().replace(b"\n", b"\r\n"))
    pins = read_pins(tmp_path / "pins")
    assert pins.text() == SAMPLE.read_text()
    assert [x.llvm_name for x in pins.toolchains] == ["llvm-20", "llvm-22", "llvm-23", "llvm-24"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "has format version 2"),
        ('"default": "3.14.0"', '"default": "3.1.0"', "3.1.0, is not among its toolchains"),
        ('"iree_commit"', '"commit"', "lacks the field 'iree_commit'"),
        ('"3.8.0"', '"three"', "is not a pin file"),
        ("{", "", "is not a pin file"),
    ],
)
def test_a_damaged_pin_file(tmp_path, old, new, message):
    (tmp_path / "pins").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(Error, match=message):
        read_pins(tmp_path / "pins")


def test_names():
    pins = read_pins()
    assert find_release("default").pin == pins.default
    for pin in pins.toolchains:
        assert find_release(pin.version).pin == find_release(pin.llvm_name).pin == pin
    assert find_release("3.2") == find_release("3.2.0") == Release("3.2.0")
    assert find_release("./3.2.0") is find_release(Path("3.2.0")) is None
    with pytest.raises(Error, match="no pin has llvm-3"):
        find_release("llvm-3")


def test_an_unpinned_release_is_installed_once(publish):
    publish("9.0.0")
    toolchain = find_toolchain("9.0.0")
    assert toolchain.features == {"iree-9.0", "llvm-99"}
    inode = toolchain.folder.stat().st_ino
    assert find_toolchain("latest").folder.stat().st_ino == inode


def test_releases_are_listed_in_order(publish):
    for version in ("9.0.0", "9.2.0", "9.10.0", "9.11.0", "10.0.0"):
        publish(version)
    assert versions_between("9.2.0", "10.0.0") == ["9.2.0", "9.10.0", "9.11.0", "10.0.0"]


def test_an_index_without_the_releases_does_not_make_them_neighbours(publish):
    publish("1.0.0")
    with pytest.raises(Error, match="cannot list the releases"):
        versions_between("9.2.0", "10.0.0")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"runtime": Package("iree-base-runtime", ("0" * 64,))}, "(?i)hash mismatch"),
        ({"llvm_version": "98.0.0git"}, "reports the LLVM version 99.0.0git, which should be 98"),
        ({"iree_commit": "def456"}, "reports the commit abc123, which should be def456"),
    ],
)
def test_a_release_that_is_not_what_its_pin_says_is_refused(publish, change, message):
    publish("9.0.0")
    release = Release("9.0.0", replace(Release("9.0.0").as_pin(), **change))
    with pytest.raises(Error, match=message):
        release.install()
    assert not release.folder.exists()


def test_a_release_that_reports_another_version_is_refused(publish):
    publish("9.0.0", reported="9.1.0")
    with pytest.raises(Error, match=r"reports the version 9\.1\.0, which should be 9\.0\.0"):
        find_toolchain("9.0.0")


@pytest.mark.parametrize("keeps_llvm", [True, False])
def test_applying_a_pin_rewrites_each_file(publish, checkout, keeps_llvm):
    old = read_pins()
    publish("9.0.0", llvm=old.default.llvm_version if keeps_llvm else "99.0.0git")
    apply_pin(checkout.folder, Release("9.0.0").as_pin())
    assert all("9.0.0" in text for text in checkout.pins().values())
    assert f"=={old.default.version}" not in checkout.pins()["pyproject.toml"]
    listed = json.loads(checkout.run("list", "--json").stdout)["toolchains"]
    kept = [x.version for x in old.toolchains if not (keeps_llvm and x == old.default)]
    assert [x["version"] for x in listed] == [*kept, "9.0.0"]
    assert listed[-1]["default"]
    # The packages of the old default are still the ones that Python imports.
    assert "IREE 9.0.0" in checkout.run("install", "default").stdout


def test_no_file_is_rewritten_unless_all_can_be(checkout):
    (checkout.folder / "README.md").write_text("No version here.")
    before = checkout.pins()
    with pytest.raises(Error, match=r"README\.md states the pin"):
        apply_pin(checkout.folder, read_pins().toolchains[0])
    assert checkout.pins() == before


def test_a_build_folder_follows_the_pins_and_keeps_an_explicit_choice(publish, checkout):
    def run(*command):
        variables = os.environ | {"PYTHONPATH": str(checkout.folder / "python")}
        variables.pop("ONEFLOW_IREE_TOOLCHAIN", None)
        done = subprocess.run(
            command, cwd=checkout.folder, env=variables, capture_output=True, text=True, check=False
        )
        return done.stdout + done.stderr

    shutil.copytree(ROOT / "cmake", checkout.folder / "cmake")
    for name in ("CMakeLists.txt", "lit_tests/lit.site.cfg.py.in"):
        shutil.copy(ROOT / name, checkout.folder / name)
    # These releases only say what they are, so lit stops at them and names the one it was given.
    publish("9.0.0")
    publish("9.1.0")
    run("cmake", "-GNinja", "-Bfollows")
    run("cmake", "-GNinja", "-Bexplicit", "-DONEFLOW_IREE_TOOLCHAIN=9.1.0")
    apply_pin(checkout.folder, Release("9.0.0").as_pin())
    assert "toolchains/9.0.0-" in run("ninja", "-Cfollows", "check-lit")
    assert "toolchains/9.1.0-" in run("ninja", "-Cexplicit", "check-lit")
    assert "check-iree-9.0.0" in run("ninja", "-Cfollows", "-t", "query", "check-toolchains")
