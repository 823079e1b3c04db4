"""Places the tensors that only our kernels use in one block of memory, which outlasts a call.

IREE would allocate them anew in each call, and the system clear each page. It also frees a tensor
only with all the others that were computed between the same two barriers. The *arena* is the
function's last argument. Each kernel that uses it hands it on to the next, so they run in order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from iree.compiler import ir

from oneflow_iree.lowering.builder.kernels import CACHE_LINE
from oneflow_iree.lowering.builder.scalars import index_constant
from oneflow_iree.lowering.dispatches import Dispatch, dispatches_of, ops_of

_LEAST_BYTES = 1 << 20
"""The C library keeps less than this from call to call by itself."""

Places = tuple[tuple[int, ...], tuple[int, ...]]
"""Among a dispatch's arguments, and among its results that have memory of their own."""


@dataclass
class _Block:
    size: int
    first: int
    last: int
    """The dispatches between which it is in use, with these two."""
    offset: int = 0


def use_arena(function: ir.Operation, module: ir.Module) -> int:
    """Returns its size in bytes. That is 0 if the function gets none."""
    body = function.regions[0].blocks[0]
    blocks = _blocks(list(dispatches_of(body)))
    size = _pack(list(blocks.values()))
    if size < _LEAST_BYTES:
        return 0
    arena = _add_argument(function, ir.RankedTensorType.get([size], ir.IntegerType.get_signless(8)))
    kernels, replaced = _Kernels(module), list[ir.Operation]()
    for dispatch in dispatches_of(body):
        own = [x for x, tie in zip(dispatch.results, dispatch.tied, strict=True) if tie < 0]
        inputs, outputs = (
            tuple(i for i, x in enumerate(values) if x in blocks)
            for values in (dispatch.arguments, own)
        )
        if not inputs and not outputs:
            continue
        dispatch.kernel = kernels.variant(
            dispatch.kernel, len(dispatch.arguments), (inputs, outputs)
        )
        with ir.InsertionPoint(dispatch.op):
            placed = [*(dispatch.arguments[i] for i in inputs), *(own[i] for i in outputs)]
            offsets = [index_constant(blocks[x].offset).mlir for x in placed]
        kept = [i for i in range(len(dispatch.arguments)) if i not in inputs]
        results = [
            x for x in zip(dispatch.results, dispatch.tied, strict=True) if x[0] not in blocks
        ]
        dispatch.results = [x for x, _ in results]
        dispatch.tied = [tie if tie < 0 else kept.index(tie) for _, tie in results]
        dispatch.arguments = [*(dispatch.arguments[i] for i in kept), arena, *offsets]
        _, (arena,) = dispatch.rebuilt(len(kept))
        replaced.append(dispatch.op)
    for op in reversed(replaced):
        op.erase()
    return size


def _blocks(dispatches: Sequence[Dispatch]) -> dict[ir.Value, _Block]:
    places, blocks = {x.op: index for index, x in enumerate(dispatches)}, {}
    overwritten = {x.arguments[tie] for x in dispatches for tie in x.tied if tie >= 0}
    for index, dispatch in enumerate(dispatches):
        for x, tie in zip(dispatch.results, dispatch.tied, strict=True):
            users = [places.get(use.owner.operation, -1) for use in x.uses]
            if tie < 0 and x.type.has_static_shape and -1 not in users and x not in overwritten:
                size = math.prod(x.type.shape) * x.type.element_type.width // 8
                blocks[x] = _Block(size + -size % CACHE_LINE, index, max(users, default=index))
    return blocks


def _pack(blocks: Sequence[_Block]) -> int:
    """The largest go first, each into the lowest gap that is free for as long as it needs."""
    placed: list[_Block] = []
    for block in sorted(blocks, key=lambda x: -x.size):
        others = (x for x in placed if x.first <= block.last and block.first <= x.last)
        for other in sorted(others, key=lambda x: x.offset):
            if other.offset >= block.offset + block.size:
                break
            block.offset = max(block.offset, other.offset + other.size)
        placed.append(block)
    return max((x.offset + x.size for x in blocks), default=0)


def _add_argument(function: ir.Operation, kind: ir.Type) -> ir.Value:
    old = ir.FunctionType(ir.TypeAttr(function.attributes["function_type"]).value)
    new = ir.FunctionType.get([*old.inputs, kind], old.results)
    function.attributes["function_type"] = ir.TypeAttr.get(new)
    if "arg_attrs" in function.attributes:
        listed = [*function.attributes["arg_attrs"], ir.DictAttr.get({})]
        function.attributes["arg_attrs"] = ir.ArrayAttr.get(listed)
    return function.regions[0].blocks[0].add_argument(kind, ir.Location.unknown())


class _Kernels:
    """Copies of the module's kernels that take the arena, and offsets in place of some tensors."""

    def __init__(self, module: ir.Module) -> None:
        executables = (op for op in ops_of(module.body) if op.name == "stream.executable")
        self._executables = {op.attributes["sym_name"].value: op for op in executables}

    def variant(self, kernel: str, argument_count: int, places: Places) -> str:
        inputs, outputs = places
        bits = sum(1 << i for i in (*inputs, *(argument_count + j for j in outputs)))
        if (name := f"{kernel}_{bits}") not in self._executables:
            original = self._executables[kernel]
            copy = self._executables[name] = original.clone(ir.InsertionPoint(original)).operation
            export, inner, _ = ops_of(copy.regions[0].blocks[0])
            (function,) = ops_of(inner.regions[0].blocks[0])
            for op in (copy, export, function):
                op.attributes["sym_name"] = ir.StringAttr.get(name)
            export.attributes["function_ref"] = ir.FlatSymbolRefAttr.get(name)
            _take_offsets(
                function, argument_count, [*inputs, *(argument_count + i for i in outputs)]
            )
        return name


def _take_offsets(function: ir.Operation, argument_count: int, places: Sequence[int]) -> None:
    """The arena and the offsets follow the other arguments, in front of the results' bindings."""
    body, nowhere = function.regions[0].blocks[0], ir.Location.unknown()
    old = list(body.arguments)
    arena = body.add_argument(old[places[0]].type, nowhere)
    for place in places:
        offset = body.add_argument(ir.IndexType.get(), nowhere)
        for subspan in [use.owner.operation for use in old[place].uses]:
            subspan.operands[0], subspan.operands[1] = arena, offset
    results = [i for i in range(argument_count, len(old)) if i not in places]
    for index in results:
        old[index].replace_all_uses_with(body.add_argument(old[index].type, nowhere))
    for index in sorted([*places, *results], reverse=True):
        body.erase_argument(index)
    signature = ir.FunctionType.get([x.type for x in body.arguments], [])
    function.attributes["function_type"] = ir.TypeAttr.get(signature)
