# Side environments are made on demand, once, and whole or not at all.
# REQUIRES: slow
# RUN: %pytest %s

import os
import subprocess
import sys
import zipfile
from contextlib import nullcontext
from dataclasses import replace

import pytest

from oneflow_iree import Error
from oneflow_iree.support import progress
from oneflow_iree.support.environments import Environment

VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
SAMPLE = Environment("sample", VERSION, ("ofi-sample==1",))


@pytest.fixture(autouse=True)
def wheels(tmp_path, monkeypatch):
    folder = tmp_path / "wheels"
    folder.mkdir()
    with zipfile.ZipFile(folder / "ofi_sample-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("ofi_sample.py", "def main(): print('sample')")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: ofi-sample\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\nsample = ofi_sample:main\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"ofi_sample-1.dist-info/{name}", text)
    monkeypatch.setenv("ONEFLOW_IREE_CACHE", str(tmp_path / "a cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.delenv("UV_FIND_LINKS", raising=False)
    monkeypatch.setenv("PIP_FIND_LINKS", f"{tmp_path / 'absent'} {folder}")
    return folder


def folders_in_cache():
    return [path for path in SAMPLE.folder.parent.iterdir() if path.is_dir()]


def test_it_is_made_once_and_its_scripts_work():
    steps = []
    with progress.reported_to(lambda step: nullcontext(steps.append(step))):
        SAMPLE.install()
        SAMPLE.install()
    assert steps == ["Installing the sample environment"]
    assert subprocess.check_output([SAMPLE.folder / "bin" / "sample"]) == b"sample\n"


def test_other_requirements_make_another_environment():
    assert replace(SAMPLE, requirements=("ofi-sample==2",)).folder != SAMPLE.folder
    assert replace(SAMPLE, python_version="3.99").folder != SAMPLE.folder


def test_it_tells_whether_its_python_is_here():
    assert SAMPLE.finds_python()
    assert not replace(SAMPLE, python_version="3.99").finds_python()


def test_it_sees_our_package_but_not_its_neighbours():
    code = "import oneflow_iree, importlib.util as x; assert not x.find_spec('numpy')"
    subprocess.run([SAMPLE.python, "-c", code], env=SAMPLE.variables(), check=True)


@pytest.mark.parametrize(
    "change", [{"requirements": ("ofi-sample==2",)}, {"python_version": "3.99"}]
)
def test_a_failure_names_the_cause_and_leaves_nothing(change):
    with pytest.raises(Error, match=r"(?s)cannot install the sample environment.*\n.*(==2|3\.99)"):
        replace(SAMPLE, **change).install()
    assert folders_in_cache() == []


def test_a_cache_that_cannot_be_written_is_an_error(tmp_path):
    (tmp_path / "a cache").touch()
    with pytest.raises(Error, match="ONEFLOW_IREE_CACHE"):
        SAMPLE.install()


def test_processes_that_ask_at_once_share_one():
    code = (
        f"from oneflow_iree.support.environments import Environment; x = {SAMPLE!r}; x.install();"
        "print(x.folder.stat().st_ino)"
    )
    started = [
        subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(3)
    ]
    assert len({process.communicate()[0] for process in started}) == 1
    assert [process.returncode for process in started] == [0, 0, 0]


def test_a_lost_python_and_an_interrupted_install_are_mended():
    SAMPLE.install()
    SAMPLE.python.unlink()
    SAMPLE.python.symlink_to("removed")
    SAMPLE.folder.with_name(f".{SAMPLE.folder.name}-x1y2z3_4").mkdir()
    SAMPLE.install()
    assert SAMPLE.is_installed
    assert folders_in_cache() == [SAMPLE.folder]


def test_pips_refusal_of_the_index_holds(monkeypatch):
    monkeypatch.delenv("UV_OFFLINE")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(Error, match="six"):
        replace(SAMPLE, requirements=("six",)).install()


def test_pips_configuration_file_is_read(tmp_path, wheels, monkeypatch):
    (tmp_path / "pip.conf").write_text(f"[install]\nfind-links = {os.path.relpath(wheels)}\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.delenv("PIP_FIND_LINKS")
    SAMPLE.install()
    assert SAMPLE.is_installed
