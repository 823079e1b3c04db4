import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from oneflow_iree.checks.reduce import write_reproducers

sys.path.append(str(Path(__file__).parents[1] / "Inputs"))
from faulty_toolchain import faulty_toolchain


@pytest.fixture
def faulty(tmp_path):
    """Wraps the toolchain under test, with one fault, and gives its folder."""
    numbers = itertools.count()
    return lambda *fault, **options: faulty_toolchain(
        tmp_path / f"toolchain {next(numbers)}", *fault, **options
    )


@pytest.fixture
def check_reproducers(faulty, tmp_path):
    """Both reproducers must fail on the faulty toolchain, and pass on a good one."""

    def check(reduced):
        test, script = write_reproducers(reduced, tmp_path / "my folder")
        flags = test.read_text().partition("\n")[0].partition("%s")[2].split()
        replay = [sys.executable, "-m", "oneflow_iree.testing.replay", test, *flags]
        for folder, status in ((reduced.config.toolchain.folder, 1), (faulty("none"), 0)):
            limit = {"ONEFLOW_IREE_TIME_LIMIT": "10"} if status else {}
            ended = subprocess.run(
                [*replay, "--toolchain", folder], env=os.environ | limit, check=False
            )
            assert ended.returncode == status
            ended = subprocess.run([script], env={"PATH": f"{folder}:/usr/bin:/bin"}, check=False)
            assert bool(ended.returncode) == bool(status)

    return check
