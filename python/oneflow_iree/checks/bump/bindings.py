"""Tries a toolchain's Python bindings. All else builds its IR with those that are installed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import numpy as np

from oneflow_iree import compiler
from oneflow_iree.checks.bump.results import BINDINGS, CaseResult
from oneflow_iree.checks.bump.sides import Side, config_in_worker
from oneflow_iree.checks.corpus.replay import as_linalg
from oneflow_iree.checks.corpus.store import Corpus, Entry
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.support.errors import Error
from oneflow_iree.support.worker import Worker, WorkerDiedError
from oneflow_iree.toolchain import Toolchain

_SECONDS = 30 * 60
_LAYER = """
func.func @main(%x: tensor<1x1x2x3xf32>) -> tensor<1x1x1x2xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<[[[[1.0, 2.0], [3.0, -4.0]]]]>
      : tensor<1x1x2x2xf32>} : () -> tensor<1x1x2x2xf32>
  %0 = "oneflow.conv2d"(%x, %w) {filters = 1, kernel_size = [2, 2], padding_before = [0, 0],
      strides = [1, 1], dilation_rate = [1, 1], data_format = "channels_first"}
      : (tensor<1x1x2x3xf32>, tensor<1x1x2x2xf32>) -> tensor<1x1x1x2xf32> loc("conv"("net.py":1:0))
  %1 = "oneflow.relu"(%0) : (tensor<1x1x1x2xf32>) -> tensor<1x1x1x2xf32>
  return %1 : tensor<1x1x1x2xf32>
}
"""


def covering(entries: Iterable[Entry]) -> list[Entry]:
    """Small cases that have each op between them."""
    chosen, seen = [], set[str]()
    for entry in sorted(entries, key=lambda x: (x.size, x.name)):
        if not seen.issuperset(entry.ops):
            chosen.append(entry)
            seen.update(entry.ops)
    return chosen


def try_bindings(side: Side, entries: Iterable[Entry], corpus: Corpus) -> CaseResult | None:
    """None if it has no bindings for this Python."""
    if not (roots := _import_roots(side.toolchain)):
        return None
    path = os.pathsep.join([*map(str, roots), *filter(None, [os.environ.get("PYTHONPATH")])])
    try:
        with Worker(_SECONDS, environment=os.environ | {"PYTHONPATH": path}) as worker:
            worker.call(_use_bindings, side, {x.name: x for x in entries}, corpus)
    except WorkerDiedError as death:
        # An exception in Python ends a worker too, and is no crash of the toolchain.
        kind = death.kind if death.is_hang or str(death).startswith("crashed") else "bindings"
        return CaseResult(BINDINGS, kind, f"the process {death.with_last_words}\n{death.tail}")
    except Error as error:
        return CaseResult(BINDINGS, "bindings", str(error))
    return CaseResult(BINDINGS)


def _import_roots(toolchain: Toolchain) -> list[Path]:
    wheels = [toolchain.folder, *toolchain.folder.glob("lib/python*/site-packages")]
    build = [toolchain.folder / part / "bindings" / "python" for part in ("compiler", "runtime")]
    for roots in [*([root] for root in wheels), build]:
        library = roots[0] / "iree" / "compiler" / "_mlir_libs" / "_mlir"
        if any(Path(f"{library}{suffix}").exists() for suffix in EXTENSION_SUFFIXES):
            return roots
    return []


def _use_bindings(side: Side, entries: Mapping[str, Entry], corpus: Corpus) -> None:
    config, layer = config_in_worker(side), parse_graph(_LAYER, "layer.mlir")
    model = compiler.compile(layer, toolchain=config.toolchain, device="cpu")
    found = model(np.array([[[[1, 2, 3], [4, 1, 9]]]], np.float32)).ravel().tolist()
    if found != [13, 0]:
        raise Error(f"a convolution and a ReLU give {found}, but should give [13, 0]")
    problems = []
    for name, entry in entries.items():
        try:
            if (recording := corpus.recording(entry)).raises is None:
                as_linalg([recording], config)
        except Exception as error:  # Changed bindings can raise anything.
            problems.append(f"{name}: {type(error).__name__}: {error}")
    if problems:
        raise Error(
            f"{len(problems)} of {len(entries)} programs do not lower; the first is {problems[0]}"
        )
