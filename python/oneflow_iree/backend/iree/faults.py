"""Faults of some IREE releases that we work around, each found by trying a small module.

A workaround is harmless where it is needless, so a trial that cannot be made counts as the fault.
"""

from __future__ import annotations

import errno
import os
import re
import tempfile
from dataclasses import astuple, dataclass
from pathlib import Path

from oneflow_iree.backend.iree import cache
from oneflow_iree.backend.iree.fingerprint import content_hash, fingerprint
from oneflow_iree.backend.iree.flags import local_backend_flags
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import digest
from oneflow_iree.toolchain import Toolchain


@dataclass(frozen=True)
class Fault:
    module: str
    sound: str
    """A regular expression that matches what a toolchain without the fault prints."""
    flags: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    """For the function `f`. Without them, it is the compiler's output that is judged."""


# The virtual machine crashes on entering a function that does not use an argument.
UNUSED_ARGUMENT = Fault(
    """func.func @f(%unused: tensor<1xi32>) -> tensor<1xi32> {
      %seven = arith.constant dense<7> : tensor<1xi32>
      return %seven : tensor<1xi32>
    }""",
    inputs=("1xi32=1",),
    sound="1xi32=7",
)

# A vectorised gather takes the rows of a slice to be adjacent, and so reads the wrong elements.
GATHER_FROM_SLICE = Fault(
    """func.func @f(%x: tensor<3x4xi32>, %rows: tensor<2xi32>) -> tensor<2x2xi32> {
      %slice = tensor.extract_slice %x[0, 1] [3, 2] [1, 1] : tensor<3x4xi32> to tensor<3x2xi32>
      %empty = tensor.empty() : tensor<2x2xi32>
      %y = linalg.generic {
        indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
        iterator_types = ["parallel", "parallel"]
      } ins(%rows : tensor<2xi32>) outs(%empty : tensor<2x2xi32>) {
      ^body(%row: i32, %unused: i32):
        %i = arith.index_cast %row : i32 to index
        %j = linalg.index 1 : index
        %element = tensor.extract %slice[%i, %j] : tensor<3x2xi32>
        linalg.yield %element : i32
      } -> tensor<2x2xi32>
      return %y : tensor<2x2xi32>
    }""",
    inputs=("3x4xi32=0,1,2,3,4,5,6,7,8,9,10,11", "2xi32=2,1"),
    sound=r"\[9 10\]\[5 6\]",
)

# The unused lanes of a float maximum's last vector count as -0, and a minimum's as a finite number.
MASKED_EXTREMES = Fault(
    """func.func @f(%x: tensor<2x37xf32>) -> tensor<2xf32> {
      %start = arith.constant dense<-100.0> : tensor<2xf32>
      %y = linalg.reduce { arith.maximumf }
        ins(%x : tensor<2x37xf32>) outs(%start : tensor<2xf32>) dimensions = [1]
      return %y : tensor<2xf32>
    }""",
    inputs=("2x37xf32=-3",),
    sound="2xf32=-3 -3",
)

# An operand that is computed with its batches merged is packed as if they were whole tiles.
# Values then go wrong only at some sizes, so the trial looks for the fusion itself.
PACKING_OF_MERGED_BATCHES = Fault(
    """!t = tensor<2x3x2xf32>
    #all = affine_map<(b, i, j) -> (b, i, j)>
    func.func @f(%x: !t, %rows: tensor<2x3xf32>, %y: tensor<2x2x2xf32>) -> !t {
      %empty = tensor.empty() : !t
      %scaled = linalg.generic {
        indexing_maps = [#all, affine_map<(b, i, j) -> (b, i)>, #all],
        iterator_types = ["parallel", "parallel", "parallel"]
      } ins(%x, %rows : !t, tensor<2x3xf32>) outs(%empty : !t) {
      ^body(%a: f32, %b: f32, %unused: f32):
        %product = arith.mulf %a, %b : f32
        linalg.yield %product : f32
      } -> !t
      %zero = arith.constant 0.0 : f32
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : !t) -> !t
      %z = linalg.batch_matmul ins(%scaled, %y : !t, tensor<2x2x2xf32>) outs(%zeros : !t) -> !t
      return %z : !t
    }""",
    flags=("--iree-opt-data-tiling", "--compile-to=flow"),
    sound=r"(?s)\A(?!.*set_encoding %expanded).*hal.tensor.export",
)

# Aggressive fusion joins a softmax to an input that has other uses, even when told not to.
MULTI_USE_FUSION = Fault(
    """!rows = tensor<8x33xf32>
    func.func @f(%x: !rows) -> (!rows, !rows) {
      %empty = tensor.empty() : !rows
      %y = arith.addf %x, %x : !rows
      %z = linalg.softmax dimension(1) ins(%y : !rows) outs(%empty : !rows) -> !rows
      return %y, %z : !rows, !rows
    }""",
    flags=(
        "--iree-opt-level=O2",
        "--iree-dispatch-creation-fuse-multi-use=false",
        "--compile-to=flow",
    ),
    sound="flow.dispatch @f_dispatch_1",
)

# Moving a transpose past a slice that drops an axis gives it the wrong permutation.
# Until shortly before that was mended, the same pass also got ops wrong that read their indices.
TRANSPOSE_PAST_SLICE = Fault(
    """!cube = tensor<2x2x2xi32>
    func.func @f(%x: !cube) -> tensor<2x2xi32> {
      %empty = tensor.empty() : !cube
      %y = linalg.transpose ins(%x : !cube) outs(%empty : !cube) permutation = [1, 2, 0]
      %z = tensor.extract_slice %y[0, 0, 1] [2, 2, 1] [1, 1, 1] : !cube to tensor<2x2xi32>
      return %z : tensor<2x2xi32>
    }""",
    flags=("--compile-to=global-optimization",),
    sound="hal.tensor.export",
)

# The compiler crashes as it folds a slice of a parameter, which it takes for a constant.
SLICE_OF_PARAMETER = Fault(
    """util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<4x2xf32>
    func.func @f() -> tensor<2x2xf32> {
      %w = util.global.load @w : tensor<4x2xf32>
      %y = tensor.extract_slice %w[1, 0] [2, 2] [1, 1] : tensor<4x2xf32> to tensor<2x2xf32>
      return %y : tensor<2x2xf32>
    }""",
    flags=("--compile-to=flow",),
    sound="hal.tensor.export",
)


def is_present(fault: Fault, toolchain: Toolchain) -> bool:
    """The first time, this compiles a module. So ask only where the answer matters."""
    if fault.module not in toolchain.answers:
        toolchain.answers[fault.module] = _tried(fault, toolchain)
    return bool(toolchain.answers[fault.module])


def _tried(fault: Fault, toolchain: Toolchain) -> bool:
    def trial() -> bytes:
        return b"absent" if re.search(fault.sound, _output_of(fault, toolchain)) else b"present"

    try:
        program = toolchain.program("iree-run-module") if fault.inputs else None
        runtime = program and content_hash(program, toolchain.cache)
        key = digest(astuple(fault), fingerprint(toolchain), runtime)
        return cache.cached(toolchain.cache, "faults", key, trial) == b"present"
    except (Error, OSError):
        return True


def _output_of(fault: Fault, toolchain: Toolchain) -> str:
    with tempfile.TemporaryDirectory(prefix="oneflow-iree-") as folder:
        scratch = Path(folder)
        flags = [*local_backend_flags(toolchain, "llvm-cpu"), "--iree-llvmcpu-target-cpu=host"]
        flags += [*fault.flags, "-o", "module"]
        compiled = toolchain.run("iree-compile", "-", *flags, stdin=fault.module, cwd=scratch)
        if compiled.abnormal_end or os.strerror(errno.ENOSPC) in compiled.stderr:
            raise Error(f"iree-compile {compiled.failure}")
        if compiled.failure:
            return ""
        if not fault.inputs:
            return Path(scratch, "module").read_text(encoding="utf-8", errors="replace")
        call = ["--module=module", "--function=f", *(f"--input={x}" for x in fault.inputs)]
        ran = toolchain.run("iree-run-module", "--device=local-sync", *call, cwd=scratch)
        if ran.abnormal_end == "time-out":
            raise Error(f"iree-run-module {ran.failure}")
        return ran.stdout
