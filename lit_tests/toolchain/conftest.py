import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from oneflow_iree.toolchain import find_toolchain

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
STATE_THE_PIN = ("pyproject.toml", "constraints.txt", "README.md", "docs/toolchains.md")

sys.path.append(str(HERE.parent / "Inputs"))


class Checkout:
    """A copy of what a bump may rewrite, whose own package runs the commands."""

    def __init__(self, folder):
        self.folder = folder
        self.pin_file = folder / "python/oneflow_iree/toolchain/pins.json"
        shutil.copytree(ROOT / "python", folder / "python", ignore=shutil.ignore_patterns("*.pyc"))
        shutil.copytree(HERE / "Inputs/suite", folder / "lit_tests")
        (folder / "docs").mkdir()
        for name in STATE_THE_PIN:
            shutil.copy(ROOT / name, folder / name)

    def pins(self):
        paths = [self.pin_file, *(self.folder / name for name in STATE_THE_PIN)]
        return {path.name: path.read_text() for path in paths}

    def run(self, *words):
        variables = dict(os.environ)
        if {"--apply", "list", "install"} & set(words):  # The others spare compiling the copy.
            variables["PYTHONPATH"] = str(self.folder / "python")
        command = ["oneflow-iree", "toolchain", *map(str, words)]
        done = subprocess.run(
            command, cwd=self.folder, env=variables, capture_output=True, text=True, check=False
        )
        print(done.stdout, done.stderr)
        return done

    def bump(self, candidate, *options):
        """From the toolchain under test. Gives the process, and the report's cases by name."""
        quick = ("--paths=default", "--reduce=0")  # The options may replace these.
        done = self.run("bump", candidate, "--base", find_toolchain().folder, *quick, *options)
        return done, {
            case["name"]: case for case in json.loads(self.report("report.json"))["cases"]
        }

    def report(self, name):
        return (self.folder / "build/bump" / name).read_text()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "checkout")


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    """Makes a toolchain with several faults, each given as `faulty_toolchain` takes one."""
    from faulty_toolchain import faulty_toolchain

    def make(name, *faults):
        with monkeypatch.context() as patch:
            for index, fault in enumerate(faults, 1 - len(faults)):
                folder = faulty_toolchain(tmp_path / f"{name}{index or ''}", *fault)
                patch.setenv("ONEFLOW_IREE_TOOLCHAIN", str(folder))
        return folder

    return make
