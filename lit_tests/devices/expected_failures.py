# REQUIRES: oneflow, slow
# RUN: %pytest %s
# END.
"""A failure that is listed beside a test holds for its devices alone, and is strict."""

import sys

import pytest

from oneflow_iree.runtime.devices import features_of, find_device
from oneflow_iree.support.errors import Error
from oneflow_iree.testing import ExpectedFailure
from oneflow_iree.testing.expected_failures import ListedFailures
from oneflow_iree.toolchain import find_toolchain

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


@pytest.mark.parametrize(
    "feature", ["target-vulcan", "vulkan", "LLVMpipe", "iree-3.8.0", "iree3.8", "llvm-", "slow"]
)
def test_a_feature_that_no_run_has_is_refused(tmp_path, feature):
    (tmp_path / "cases.py").touch()
    listed = LISTED.format(stage="run", names=["wrong"]).replace("target-vmvx", feature)
    (tmp_path / "expected_failures.toml").write_text(listed)
    message = f"no toolchain or device has the feature '{feature}'.*choose among .*target-vulkan"
    with pytest.raises(Error, match=f"expected_failures.toml, {message}"):
        ListedFailures(tmp_path / "cases.py")
    with pytest.raises(Error, match=message):
        ExpectedFailure("run", "a reason", when=("llvmpipe", feature))


def test_each_feature_that_a_run_has_is_taken():
    features = features_of(find_toolchain(), find_device())
    assert all(ExpectedFailure("run", "a reason", (x,)).applies(features) for x in features)
    with pytest.raises(Error, match="takes a tuple"):
        ExpectedFailure("run", "a reason", when="llvmpipe")
