"""Follows eager's bfloat16 in float32, by rounding the result of each op that computes one.

That is how OneFlow's kernels for a CPU work too. It has few, and the other ops are refused.
"""

from __future__ import annotations

from collections.abc import Container, Iterable

from oneflow_iree.frontend.capture.importer import Imported
from oneflow_iree.ir import Builder, Op, Region, Trait, Value
from oneflow_iree.support.errors import Error, Source


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_MOVES = _names(
    """
    amp_black_identity amp_white_identity concat embedding empty gather gather_nd identity
    set_requires_grad slice_update stack to_contiguous variable
    """
)
_ROUNDS = _names(
    """
    abs acos acosh add_n asin asinh atan atanh cast ceil celu constant cos cosh erf erfc exp expm1
    fast_gelu floor gelu hardsigmoid hardswish leaky_relu log log10 log1p log2 log_sigmoid mish
    negative quick_gelu reciprocal round rsqrt selu sigmoid sign silu sin sinh softplus softsign
    sqrt square tan tanh trunc var
    """
)
_FLAG = "_is_rounded"


def flag_roundings(imported: Imported) -> None:
    """With an attribute, since the ops are copied before they can be given others to follow."""
    narrow = imported.bfloat16
    for op in imported.region.ops() if narrow else ():
        gives, takes = (not narrow.isdisjoint(x) for x in (op.results, op.operands))
        if not (gives or takes) or op.name in _MOVES or op.has(Trait.VIEW):
            continue
        if op.name not in _ROUNDS:
            is_region = op.name in ("leave_region", "close_regions")
            name = "a branch or a loop" if is_region else f"'oneflow.{op.name}'"
            raise Error(f"{name} cannot take bfloat16 on a CPU; call float() first", op.source)
        if gives and not (op.name == "cast" and takes):
            op.attributes = {**op.attributes, _FLAG: True}


def insert_roundings(region: Region, inputs: Container[int], variables: Container[str]) -> None:
    """`inputs` and `variables` are those of bfloat16. An input may come as any float32."""
    ops = region.ops()
    _refuse_writes(ops, inputs, variables)
    for index, value in enumerate(region.inputs):
        if index in inputs and ops:
            _round(value, Builder.in_front_of(ops[0], Source()))
    for op, following in zip(ops, [*ops[1:], None], strict=False):
        if op.attributes.get(_FLAG):
            op.attributes = {key: x for key, x in op.attributes.items() if key != _FLAG}
            _round(op.result, Builder(region, following, source=op.source))


def _round(value: Value, builder: Builder) -> None:
    op = builder.unchecked("round_to_bfloat16", (), [value.type], {})
    value.replace_with(op.result)
    op.operands = [value]


def _refuse_writes(ops: Iterable[Op], inputs: Container[int], variables: Container[str]) -> None:
    """NumPy cannot see such a tensor's memory, so nothing tells what else a write would change."""
    for op in ops:
        is_input = op.name == "update_input" and op.attributes["index"] in inputs
        if is_input or (op.name == "update_state" and op.attributes["op_name"] in variables):
            what = f"input {op.attributes['index']}" if is_input else repr(op.attributes["op_name"])
            raise Error(
                f"the program changes {what} in place, which is bfloat16; keep it in float32",
                op.source,
            )
