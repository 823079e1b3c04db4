import itertools
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "Inputs"))
from faulty_toolchain import faulty_toolchain


@pytest.fixture
def faulty(tmp_path):
    """Wraps the toolchain under test, with one fault, and gives its folder."""
    numbers = itertools.count()
    return lambda *fault, **options: faulty_toolchain(
        tmp_path / f"toolchain {next(numbers)}", *fault, **options
    )
