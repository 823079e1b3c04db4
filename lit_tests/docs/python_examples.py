# REQUIRES: oneflow, host-cpu, slow
# RUN: %pytest %s -k "not published"
"""Each page's Python runs, in order, given the names that its text takes for granted."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import oneflow as flow
import pytest
from blocks import blocks, pages_with
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import seeded

X = np.float32([[1, -2, 3, 0.5], [0, 1, 2, 3]])
# Each needs a download, another toolchain or another device. published.test runs them.
PUBLISHED = ("transformers", "reducing", "generation", "devices")
# Their examples are parts of files, and have tests of their own, below and in quoted.py.
EXCERPTS = ("fuzzing", "writing-a-test")
# Each registers something, so it has a test file of its own.
GUIDES = (
    "adding-an-op",
    "adding-a-workaround",
    "adding-a-kernel",
    "adding-a-pass",
)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.fc = nn.Linear(4, 8), nn.Linear(8, 3)

    def forward(self, x, mask=1):
        return self.fc(self.hidden(x).relu()) * mask


class GraphClass(nn.Graph):
    def build(self, x):
        return x * 2


def run_page(page):
    names = {"ofi": ofi, "module": seeded(Net()), "GraphClass": GraphClass}
    names |= {"x": X, "example": (X,), "images": [X, X[::-1], -X]}
    if page == "dynamic-sizes":
        names["module"] = lambda ids, mask: flow.where(mask > 0, ids, 0).sum(1)
        names |= {"ids": np.int64([[3, 1, 2], [4, 5, 0]]), "mask": np.int64([[1, 1, 1], [1, 1, 0]])}
    for text in blocks(page, "python"):
        exec(compile(text, f"an example in {page}.md", "exec"), names)


@pytest.mark.parametrize(
    "page", [x for x in pages_with("python") if x not in PUBLISHED + EXCERPTS + GUIDES]
)
def test_a_page(page):
    run_page(page)


@pytest.mark.parametrize("page", PUBLISHED[:-1])
def test_a_published_page(page):
    run_page(page)


def test_the_published_page_of_devices(monkeypatch):
    # Its board is nobody's, so `ssh` here is a program that fails.
    Path("ssh").symlink_to("/bin/false")
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=":")
    with pytest.raises(ofi.DeviceError, match="the device 'pi' is not available"):
        run_page("devices")


def test_the_example_of_a_differential_test():
    Path("cases.py").write_text(blocks("writing-a-test", "python")[0])
    output = subprocess.check_output([sys.executable, "-m", "oneflow_iree.testing", "cases.py"])
    assert b"4 passed" in output
