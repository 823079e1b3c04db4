"""Measures the most that this machine can do: multiply-adds in registers, and reading memory."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from oneflow_iree.backend.iree.compilation import compile_module
from oneflow_iree.bench.timing import seconds_of
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir.graph import PARAMETER_SCOPE
from oneflow_iree.ir.types import FLOAT32, TensorType
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.runtime.executable import Executable
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.discovery import installed_folder

_WORKGROUPS, _SUMS, _TRIES = 512, 12, 7
_STEPS_IN_REGISTERS = 2**15
_FLOATS_IN_MEMORY = _WORKGROUPS * _SUMS * 2**13
"""200 MB, which is more than the caches of most machines hold."""

# Each workgroup adds squares to a few independent sums.
_MODULE = """
!vector = vector<{lanes}xf32>
!flat = memref<?xf32, strided<[1], offset: ?>>
stream.executable private @peak {{
  stream.executable.export @peak workgroups(%count: index) -> (index, index, index) {{
    %one = arith.constant 1 : index
    stream.return %count, %one, %one : index, index, index
  }}
  builtin.module {{
    func.func @peak(%in: !stream.binding, %out: !stream.binding) {{
      %zero = arith.constant 0 : index
      %lanes = arith.constant {lanes} : index
      %floats = arith.constant {floats} : index
      %stride = arith.constant {stride} : index
      %steps = arith.constant {steps} : index
      %one = arith.constant 1 : index
      %room = arith.constant {results} : index
      %x = stream.binding.subspan %in[%zero] : !stream.binding -> !flat{{%floats}}
      %y = stream.binding.subspan %out[%zero] : !stream.binding -> !flat{{%room}}
      %id = stream.dispatch.workgroup.id[0] : index
      %first = arith.muli %id, %steps : index
      {starts}
      %sums:{sums} = scf.for %i = %zero to %steps step %one iter_args({carried}) -> ({types}) {{
        %step = arith.addi %first, %i : index
        %row = arith.muli %step, %stride : index
        {updates}
        scf.yield {updated} : {types}
      }}
      %total0 = arith.addf %sums#0, %sums#0 : !vector
      {totals}
      %place = arith.muli %id, %lanes : index
      vector.store %total{last}, %y[%place] : !flat, !vector
      return
    }}
  }}
}}
util.global private @x = #flow.parameter.named<"{scope}"::"x"> : tensor<{floats}xf32>
func.func @main(%counts: tensor<1xi32>) -> tensor<{results}xf32> {{
  %x = util.global.load @x : tensor<{floats}xf32>
  // It is an input, or IREE would run the dispatch once, when it loads the module.
  %zero = arith.constant 0 : index
  %given = tensor.extract %counts[%zero] : tensor<1xi32>
  %count = arith.index_cast %given : i32 to index
  %y = flow.dispatch @peak::@peak[%count](%x) : (tensor<{floats}xf32>) -> tensor<{results}xf32>
  return %y : tensor<{results}xf32>
}}
"""
_START = """%offset{0} = arith.constant {1} : index
%start{0} = vector.load %x[%offset{0}] : !flat, !vector"""
_LOAD = """%at{0} = arith.addi %row, %offset{0} : index
%term{0} = vector.load %x[%at{0}] : !flat, !vector
"""
_UPDATE = "%new{0} = vector.fma %term{0}, %term{0}, %sum{0} : !vector"
_TOTAL = "%total{0} = arith.addf %total{1}, %sums#{0} : !vector"


@dataclass(frozen=True)
class Peaks:
    flops: float
    """A second, with a multiply-add as two."""
    bandwidth: float
    """Bytes a second."""


@cache
def measure_peaks(threads: int | None) -> Peaks | None:
    """Each is the best of a few tries. None on a processor that our kernels do not know."""
    config = Config(find_toolchain(installed_folder()), threads=threads, device=find_device("cpu"))
    if not (unit := config.target.vector_unit):
        return None
    multiply_adds = _WORKGROUPS * _STEPS_IN_REGISTERS * _SUMS * unit.lanes
    return Peaks(
        2 * multiply_adds / _least_seconds(config, unit.lanes, reads_memory=False),
        _FLOATS_IN_MEMORY
        * FLOAT32.itemsize
        / _least_seconds(config, unit.lanes, reads_memory=True),
    )


def _least_seconds(config: Config, lanes: int, *, reads_memory: bool) -> float:
    row, sums = _SUMS * lanes, range(_SUMS)
    floats = _FLOATS_IN_MEMORY if reads_memory else row
    update = _LOAD + _UPDATE if reads_memory else _UPDATE.replace("%term{0}", "%start0")
    text = _MODULE.format(
        lanes=lanes,
        floats=floats,
        stride=row,
        steps=floats // row // _WORKGROUPS if reads_memory else _STEPS_IN_REGISTERS,
        results=_WORKGROUPS * lanes,
        scope=PARAMETER_SCOPE,
        sums=_SUMS,
        last=_SUMS - 1,
        starts=" ".join(_START.format(i, i * lanes) for i in sums),
        carried=", ".join(f"%sum{i} = %start{i}" for i in sums),
        types=", ".join("!vector" for _ in sums),
        updates=" ".join(map(update.format, sums)),
        updated=", ".join(f"%new{i}" for i in sums),
        totals=" ".join(_TOTAL.format(i, i - 1) for i in sums[1:]),
    )
    parameters = {"x": np.broadcast_to(np.float32(1), floats)}
    binary = compile_module(text, config.iree)
    module = Executable(config.connection, binary, parameters, config.threads)
    call = partial(
        module.call,
        "main",
        [np.array([_WORKGROUPS], np.int32)],
        [TensorType((_WORKGROUPS * lanes,), FLOAT32)],
    )
    return min(seconds_of(call) for _ in range(_TRIES))
