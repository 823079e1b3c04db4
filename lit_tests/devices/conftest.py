import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).with_name("Inputs")))
pytest.register_assert_rewrite("lab")
from lab import Lab  # noqa: E402


@pytest.fixture
def lab(tmp_path):
    """Each test that uses it also shows that no process and no temporary file is left."""
    opened = Lab(tmp_path)
    yield opened
    opened.close()
