import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).with_name("Inputs")))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
