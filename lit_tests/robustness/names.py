# REQUIRES: oneflow, host-cpu
# RUN: %pytest %s
"""A layer's name stays text in the IR, in a bundle, in scripts and in reports."""

import subprocess
from pathlib import Path

import numpy as np
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.support.text_tables import csv_text, markdown_table
from oneflow_iree.testing import seeded
from oneflow_iree.toolchain import find_toolchain

NAME = '=é "x" \\ @main } // $(touch ran) `touch ran` | <b>\n;touch ran'
X = np.float32([[1, -2, 3]])


def test_a_layer_may_be_called_anything(shell, monkeypatch):
    module = nn.Sequential()
    module.add_module(NAME, seeded(nn.Linear(3, 2)))
    expected = X @ module[0].weight.numpy().T + module[0].bias.numpy()
    model = ofi.compile(module, X)
    model.save("m.ofi")
    assert f"{NAME}.weight" in ofi.load("m.ofi")._first.portable.weights
    Path("m.mlir").write_text(model._first.portable.text(locations=True, weights=True))
    np.testing.assert_allclose(ofi.compile("m.mlir")(X), expected, rtol=1e-5)

    np.save("x.npy", X)
    shell.run("export", "m.ofi", "--input=x.npy", "--target=host", "-o", "$(touch ran)")
    monkeypatch.setenv("PATH", str(find_toolchain().program("iree-run-module").parent), prepend=":")
    subprocess.run(["$(touch ran)/run.sh"], check=True)
    np.testing.assert_allclose(np.load("$(touch ran)/output0.npy"), expected, rtol=1e-5)
    assert list(shell.folder.rglob("ran")) == []

    report = ofi.quantize(module, [(X,), (X * 2,)])
    report.table.save("table.json")
    again = ofi.quantize(module, [(X,)], table="table.json")
    np.testing.assert_array_equal(again(X), report(X))


def test_tables():
    assert csv_text([[NAME]]).startswith("\"'=é")
    *_, row = markdown_table([["layer"], [NAME]])
    assert "\n" not in row
    assert r"\| \<b>" in row
