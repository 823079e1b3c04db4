import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from oneflow_iree.cli.main import main


@dataclass
class Ended:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout, parse_constant=pytest.fail)


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs a command line in this process, which saves importing OneFlow for each case.

    It starts in an empty folder, and `@` stands for the Inputs folder.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    inputs = f"{Path(__file__).parent / 'Inputs'}/"

    def run(line, command=main):
        capfd.readouterr()
        try:
            status = command([word.replace("@", inputs) for word in line.split()])
        except SystemExit as ending:
            status = ending.code
        return Ended(status, *capfd.readouterr())

    return run
