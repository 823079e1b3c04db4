# REQUIRES: oneflow, slow
# RUN: %pytest %s
# END.
"""A failure that is listed beside a test holds for its devices alone, and is strict."""

import sys

import pytest

CASES = """
import numpy as np
from oneflow_iree.testing import case
case("wrong", lambda x: x + 1, np.float32([1]), expected=np.float32([3]))
case("right", lambda x: x + 1, np.float32([1]))
"""
LISTED = """
format_version = 1
[[failures]]
when = "target-vmvx"
stage = "{stage}"
reason = "one and one make two"
cases."cases.py" = {names}
"""


@pytest.mark.parametrize(
    ("device", "stage", "names", "status", "message"),
    [
        ("vmvx", "compare", ["wrong"], 0, "XFAIL: wrong (compare)\n    one and one make two"),
        ("cpu", "compare", ["wrong"], 1, "\nFAIL: wrong"),
        ("vmvx", "compile", ["wrong"], 1, "\nFAIL: wrong"),
        ("vmvx", "compare", ["wrong", "right"], 1, "XPASS: right"),
        ("cpu", "compare", ["gone"], 2, "lists 'gone', but cases.py has no such case"),
        ("cpu", "link", ["wrong"], 2, "needs just these"),
    ],
)
def test_listed(lab, device, stage, names, status, message):
    (lab.folder / "cases.py").write_text(CASES)
    (lab.folder / "expected_failures.toml").write_text(LISTED.format(stage=stage, names=names))
    command = [sys.executable, "-m", "oneflow_iree.testing", lab.folder / "cases.py"]
    assert message in "\n" + lab.run(*command, f"--device={device}", status=status)
