"""Linalg's named matmuls, convolutions, pools and softmax, as other frontends emit them.

Users' programs do not get these. They are for testing the code that IREE has for them.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from iree.compiler import ir

from oneflow_iree.lowering.builder.emit import create, emit, integer_attribute, segments
from oneflow_iree.lowering.builder.origins import producer_of, reduces
from oneflow_iree.lowering.builder.tensors import Tensor, dimension, empty

# The axes of both operands, and of the result. `h+r` is a window's step and its tap.
_SUMS_OF_PRODUCTS = {
    "dot": "k, k,",
    "matvec": "m k, k, m",
    "vecmat": "k, k n, n",
    "matmul": "m k, k n, m n",
    "batch_matmul": "b m k, b k n, b m n",
    "conv_1d_ncw_fcw": "n c w+s, f c s, n f w",
    "conv_1d_nwc_wcf": "n w+s c, s c f, n w f",
    "conv_2d_nchw_fchw": "n c h+r w+s, f c r s, n f h w",
    "conv_2d_nhwc_hwcf": "n h+r w+s c, r s c f, n h w f",
    "conv_2d_ngchw_gfchw": "n g c h+r w+s, g f c r s, n g f h w",
    "conv_3d_ncdhw_fcdhw": "n c d+q h+r w+s, f c q r s, n f d h w",
    "conv_3d_ndhwc_dhwcf": "n d+q h+r w+s c, q r s c f, n d h w f",
    "depthwise_conv_1d_ncw_cw": "n c w+s, c s, n c w",
    "depthwise_conv_2d_nchw_chw": "n c h+r w+s, c r s, n c h w",
    "depthwise_conv_2d_nhwc_hwc": "n h+r w+s c, r s c, n h w c",
    "depthwise_conv_3d_ncdhw_cdhw": "n c d+q h+r w+s, c q r s, n c d h w",
}
_POOLS = {
    "pooling_ncw": "n c w+s, s, n c w",
    "pooling_nchw": "n c h+r w+s, r s, n c h w",
    "pooling_nhwc": "n h+r w+s c, r s, n h w c",
    "pooling_ndhwc": "n d+q h+r w+s c, q r s, n d h w c",
}
# By what the body yields: `x` and `y` are the operands' elements.
_NAMED_OPS = {
    "addf(mulf(x, y), total)": _SUMS_OF_PRODUCTS,
    "addi(muli(x, y), total)": _SUMS_OF_PRODUCTS,
    "addf(total, x)": {f"{name}_sum": axes for name, axes in _POOLS.items()},
    "maximumf(total, x)": {f"{name}_max": axes for name, axes in _POOLS.items()},
}
_TERM = re.compile(r"(d\d+)(?: \* (\d+))?")


@dataclass(frozen=True)
class _Match:
    name: str
    permutations: Sequence[Sequence[int]]
    """What puts each operand's axes in the named op's order."""
    windows: Sequence[tuple[int, int]]
    """The stride and the dilation of each."""

    @property
    def transposes(self) -> int:
        return sum(list(x) != sorted(x) for x in self.permutations)


def named_softmax(x: Tensor) -> Tensor:
    operands, axis = [x.mlir, empty(x.shape, x.dtype).mlir], integer_attribute(x.rank - 1)
    return Tensor(emit("linalg.softmax", operands, x.mlir.type, dimension=axis), x.shape, x.dtype)


def name_ops(block: ir.Block) -> None:
    """Replace each generic that computes what a named op does."""
    for op in [view.operation for view in block.operations]:
        if reduces(op) and (len(op.operands), len(op.results)) == (3, 1):
            body = op.regions[0].blocks[0]
            family = _NAMED_OPS.get(_expression(list(body.operations)[-1].operands[0], body), {})
            matches = [x for name, axes in family.items() for x in _matches(op, name, axes)]
            if matches:
                _replace(op, min(matches, key=lambda match: match.transposes))


def _expression(value: ir.Value, body: ir.Block, depth: int = 3) -> str:
    """A named op widens its operands as `extf` does."""
    arguments = dict(zip(body.arguments, ("x", "y", "total"), strict=True))
    if value in arguments or (op := producer_of(value)) is None or not depth:
        return arguments.get(value, "?")
    if op.name == "arith.extf" and op.operands[0] in arguments:
        return arguments[op.operands[0]]
    operands = sorted(_expression(x, body, depth - 1) for x in op.operands)
    return f"{op.name.removeprefix('arith.')}({', '.join(operands)})"


def _matches(op: ir.Operation, name: str, axes: str) -> Iterator[_Match]:
    *wanted, kept = (part.split() for part in axes.split(","))
    maps = (ir.AffineMapAttr(x).value for x in op.attributes["indexing_maps"])
    *found, over = ([str(axis) for axis in access.results] for access in maps)
    summed = sorted({x for axis in wanted[0] for x in axis.split("+")} - {*kept})
    loops = sorted({x for axis in found[0] for x, _ in _TERM.findall(axis)} - {*over})
    if (len(over), len(loops)) != (len(kept), len(summed)):
        return
    for order in itertools.permutations(summed):
        letters = dict(zip((*over, *loops), (*kept, *order), strict=True))
        spelt = [dict(_spelt(axis, letters, kept) for axis in operand) for operand in found]
        is_whole = [len(x) for x in spelt] == [len(x) for x in found]
        if is_whole and [sorted(x) for x in spelt] == [sorted(x) for x in wanted]:
            permutations = [[[*x].index(y) for y in z] for x, z in zip(spelt, wanted, strict=True)]
            factors = (spelt[0][axis] for axis in wanted[0] if "+" in axis)
            yield _Match(name, permutations, [(stride, dilation) for stride, dilation in factors])


def _spelt(axis: str, letters: dict[str, str], kept: Sequence[str]) -> tuple[str, list[int]]:
    """An index such as `d2 * 2 + d5` as `h+r`, and its factors."""
    terms = [_TERM.fullmatch(term) for term in axis.split(" + ")]
    named = [(letters[x[1]], int(x[2] or 1)) for x in terms if x and x[1] in letters]
    if len(named) < len(terms) or (len(named) == 1 and named[0][1] != 1):
        return "?", []
    named.sort(key=lambda term: term[0] not in kept)
    return "+".join(letter for letter, _ in named), [factor for _, factor in named]


def _replace(generic: ir.Operation, match: _Match) -> None:
    *inputs, start = generic.operands
    with ir.InsertionPoint(generic), generic.location:
        inputs = [_transposed(*pair) for pair in zip(inputs, match.permutations, strict=True)]
        attributes = {"operandSegmentSizes": segments(inputs, [start])}
        if match.windows:
            for key, numbers in zip(
                ("strides", "dilations"), np.array(match.windows).T, strict=True
            ):
                attributes[key] = ir.DenseElementsAttr.get(numbers.copy())
        named = create(f"linalg.{match.name}", [*inputs, start], [start.type], 1, **attributes)
    generic.regions[0].blocks[0].append_to(named.regions[0])
    generic.result.replace_all_uses_with(named.result)
    generic.erase()


def _transposed(x: ir.Value, permutation: Sequence[int]) -> ir.Value:
    if list(permutation) == sorted(permutation):
        return x
    shape, element = x.type.shape, x.type.element_type
    result = ir.RankedTensorType.get([shape[axis] for axis in permutation], element)
    sizes = [dimension(x, axis).mlir for axis in permutation if shape[axis] < 0]
    order = ir.DenseI64ArrayAttr.get(permutation)
    operands = [x, emit("tensor.empty", sizes, result)]
    op = create("linalg.transpose", operands, [result], 1, permutation=order)
    with ir.InsertionPoint(body := op.regions[0].blocks.append(element, element)):
        create("linalg.yield", [body.arguments[0]])
    return op.result
