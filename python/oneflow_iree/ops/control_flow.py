"""Branches, loops, and the tensors that outlive a call.

`cond`, `while` and `scan` become `scf` ops whose regions each call a function of their own. So the
workarounds for IREE see a branch or a loop's body just as they see an entry point.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from iree.compiler import ir

from oneflow_iree.ir import Region
from oneflow_iree.ir.attributes import INT, POSITIVE_INT, STRING, STRINGS
from oneflow_iree.ir.graph import guard_of
from oneflow_iree.ir.sizes import Extent, SymExpr
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, same, size_at, type_rule, with_size
from oneflow_iree.ir.types import INT64, TensorType
from oneflow_iree.lowering.builder import movement
from oneflow_iree.lowering.builder.barriers import force_copy, materialized, sized_like
from oneflow_iree.lowering.builder.control_flow import repeat
from oneflow_iree.lowering.builder.emit import create, emit
from oneflow_iree.lowering.builder.scalars import Scalar
from oneflow_iree.lowering.builder.tensors import (
    Size,
    Tensor,
    as_index,
    compare,
    define_size,
    empty,
    mlir_type,
    size_of,
    sizes_in_scope,
    split_sizes,
)
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.guards import PREDICATE
from oneflow_iree.support.errors import Error

Types: TypeAlias = Sequence[TensorType]
RegionType: TypeAlias = tuple[Types, Types]
"""The types of a region's inputs, and of its outputs."""

define(
    "variable parameter state",
    "-> out",
    Trait.VARIABLE | Trait.OURS,
    op_name=STRING,
    ignored="data_type shape trainable model_name",
)

define("update_state", "value ->", Trait.OURS, op_name=STRING)


@type_rule("update_state")
def _update_state(_: TensorType) -> Types:
    return []


# Each branch takes the operands after the predicate. Where the two give different sizes, the
# result has a new name for that size, which `defines` lists.
define(
    "cond",
    "predicate operands*? -> results*?",
    Trait.OURS,
    regions="if_true if_false",
    defines=STRINGS,
)


@type_rule("cond")
def _cond(
    predicate: TensorType,
    operands: Types,
    *,
    if_true: RegionType,
    if_false: RegionType,
    defines: Sequence[str],
    declared: Types,
) -> Types:
    _expect([predicate], [PREDICATE], "its predicate")
    _expect(if_true[0], operands, "the inputs of its first branch")
    _expect(if_false[0], operands, "the inputs of its second branch")
    (first, ours), (second, theirs) = (_named(x[1], declared, defines) for x in (if_true, if_false))
    expect(set(ours) == set(theirs) == set(defines), "defines a size that no result has")
    _expect(second, first, "the results of its second branch")
    return first


def _named(given: Types, declared: Types, names: Sequence[str]) -> tuple[Types, dict[str, Extent]]:
    """A branch's results with the new names, and what each name stands for in that branch."""
    meanings: dict[str, Extent] = {}
    results = list(given)
    for index, (own, wanted) in enumerate(zip(given, declared, strict=False)):
        sizes = list(own.sizes)
        for axis, (size, name) in enumerate(zip(own.sizes, map(str, wanted.sizes), strict=False)):
            if name in names and meanings.setdefault(name, size) == size:
                sizes[axis] = SymExpr.named(name)
        results[index] = own.with_shape(*sizes)
    return results, meanings


@lowers("cond")
def cond(
    predicate: Tensor, operands: list[Tensor], *, defines: Sequence[str], context: Context
) -> list[Tensor]:
    if test := context.operands[0].produced_by("compare_sizes"):  # The device need not be asked.
        guard = guard_of(test)
        flag = compare(size_of(guard.left), guard.relation, size_of(guard.right))
    else:
        flag = materialized(predicate).gather()
    passed, declared = _passed(operands), context.result_types
    types = [
        *[ir.IndexType.get()] * len(defines),
        *(mlir_type(x) for x in declared if not x.is_empty),
    ]
    branch = create("scf.if", [flag.mlir], types, regions=2)
    for target, (function, region) in zip(branch.regions, context.functions, strict=True):
        with ir.InsertionPoint(target.blocks.append()):
            own = [_for_one_side(x, len(declared)) for x in passed]
            pairs = list(zip(_call(function, region, own), declared, strict=True))
            sizes = {str(n): m for x, t in pairs for n, m in zip(t.sizes, x.shape, strict=True)}
            results = (_with_type(x, t) for x, t in pairs if not t.is_empty)
            create("scf.yield", [*(as_index(sizes[name]).mlir for name in defines), *results])
    for name, size in zip(defines, branch.results, strict=False):
        define_size(name, Scalar(size, INT64))
    return _results(list(branch.results)[len(defines) :], context)


def _for_one_side(x: Tensor, result_count: int) -> Tensor:
    if not x.type.is_static:
        return materialized(x, "size-of-one-side")
    return materialized(x, "given-by-both-sides") if result_count > 1 else x


# Both regions take all the operands. The body gives new values for the first of them, which are
# also the results. The others stay the same in each step.
define("while", "operands* -> results*", Trait.OURS, regions="keep_going body")


@type_rule("while")
def _while(operands: Types, *, keep_going: RegionType, body: RegionType) -> Types:
    _expect(keep_going[0], operands, "the inputs of its condition")
    _expect(keep_going[1], [PREDICATE], "the result of its condition")
    _expect(body[0], operands, "the inputs of its body")
    _expect(body[1], operands[: len(body[1])], "the results of its body")
    return body[1]


@lowers("while")
def while_loop(operands: list[Tensor], *, context: Context) -> list[Tensor]:
    (keep_going, body), count = context.functions, len(context.result_types)
    carried, fixed = _passed(operands[:count]), _passed(operands[count:])
    types = [x.mlir.type for x in carried]
    # The body may update its inputs in place, and the first of them may be weights or arguments.
    loop = create("scf.while", [force_copy(x).mlir for x in carried], types, regions=2)
    before, after = (region.blocks.append(*types) for region in loop.regions)
    with ir.InsertionPoint(before):
        (flag,) = _call(*keep_going, [*map(sized_like, carried, before.arguments), *fixed])
        create("scf.condition", [flag.gather().mlir, *before.arguments])
    with ir.InsertionPoint(after):
        current = list(map(sized_like, carried, after.arguments))
        for x, given in zip(
            current, (y for y in body[1].inputs if not y.type.is_empty), strict=False
        ):
            if not given.is_used:
                materialized(x, "unread-carry")
        results = _call(*body, [*current, *fixed])
        results = [x for x in results if not x.type.is_empty]
        if len(carried) > 1:
            # IREE drops the sizes that it knows from among the tensors, and may then crash.
            results = _passed(list(map(_with_size_of, carried, results)))
        create("scf.yield", [x.mlir for x in results])
    return _results(loop.results, context)


def _with_size_of(first: Tensor, later: Tensor) -> Tensor:
    """A carried value whose size in bytes IREE works out just as it does that of the first."""
    if first.type.is_static:
        return later
    return force_copy(Tensor(later.mlir, first.shape, first.dtype), "carried-size")


# Its operands are `carried` values, then `scanned` ones, then those that stay the same. The body
# takes one row of each scanned operand at a time. It gives new carried values, and then one row of
# each of the other results.
define(
    "scan", "operands* -> results*", Trait.OURS, regions="body", carried=INT, scanned=POSITIVE_INT
)


@type_rule("scan")
def _scan(operands: Types, *, body: RegionType, carried: int, scanned: int) -> Types:
    expect(0 <= carried <= len(operands) - scanned, "has fewer operands than it carries and scans")
    rows = slice(carried, carried + scanned)
    length = same(*(size_at(x, 0) for x in operands[rows]))
    inputs = list(operands)
    inputs[rows] = (with_size(x, 0) for x in operands[rows])
    _expect(body[0], inputs, "the inputs of its body")
    _expect(body[1][:carried], operands[:carried], "the first results of its body")
    return [*operands[:carried], *(x.with_shape(length, *x.sizes) for x in body[1][carried:])]


@lowers("scan")
def scan(operands: list[Tensor], *, carried: int, scanned: int, context: Context) -> list[Tensor]:
    (body,), end = context.functions, carried + scanned
    starts = [force_copy(x) for x in _passed(operands[:carried])]
    sequences, fixed = _passed(operands[carried:end]), _passed(operands[end:])
    types = (x for x in context.result_types[carried:] if not x.is_empty)
    histories = list(map(_allocated, types))
    if len(histories) > 1:
        histories = [materialized(x, "moved-register") for x in histories]

    def step(index: Scalar, *values: Tensor) -> list[Tensor]:
        def place(x: Tensor) -> list[Size]:
            return [index, *[0] * (x.rank - 1)]

        # IREE would copy a loop's own value before each write to it, but not a barrier's result.
        before = list(map(materialized, values[len(starts) :]))
        rows = (movement.slice_axes(x, place(x), [1, *x.shape[1:]]) for x in sequences)
        given = _passed([movement.reshape(x, x.shape[1:]) for x in rows])
        inputs = [*values[: len(starts)], *given, *fixed]
        results = [x for x in _call(*body, inputs) if not x.type.is_empty]
        made = zip(before, results[len(starts) :], strict=True)
        written = [
            movement.update_slice(
                x, movement.reshape(sized_like(row, row.mlir), [1, *x.shape[1:]]), place(x)
            )
            for x, row in made
        ]
        kept = (materialized(x, "freed-constant") for x in results[: len(starts)])
        # Across the barrier above, IREE does not wait for the last step's write. This one waits.
        return [*kept, *map(materialized, written)]

    finals = repeat(operands[carried].shape[0], step, *starts, *histories)
    return _results([x.mlir for x in finals], context)


def _allocated(declared: TensorType) -> Tensor:
    """New memory in each call. IREE would keep one tensor of zeros for them all."""
    shape = tuple(map(size_of, declared.sizes))
    value = emit("flow.tensor.alloca", split_sizes(shape)[1], mlir_type(declared))
    return Tensor(value, shape, declared.dtype)


def _expect(found: Types, wanted: Types, what: str) -> None:
    if list(found) != list(wanted):
        given, needed = (", ".join(map(str, types)) for types in (found, wanted))
        raise Error(f"needs ({needed}) for {what}, not ({given})")
    if not all(each.has_known_sizes for each in found):
        raise Error(f'needs a formula for each dynamic size of {what}, as in tensor<?xf32, ["n"]>')


def _passed(operands: Sequence[Tensor]) -> list[Tensor]:
    """Nothing from outside may be fused into a region, where the workarounds would not see it."""
    return [materialized(x) for x in operands if not x.type.is_empty]


def _call(function: str, region: Region, operands: Sequence[Tensor]) -> list[Tensor]:
    """The function takes the named sizes first, and gives its results' dynamic sizes first."""
    declared = region.output_types
    types = [ir.IndexType.get() for x in declared for _ in x.formulas]
    count = len(types)
    types += [mlir_type(x) for x in declared if not x.is_empty]
    arguments = [x.mlir for x in sizes_in_scope().values()] + [x.mlir for x in operands]
    call = create("func.call", arguments, types, callee=ir.FlatSymbolRefAttr.get(function))
    sizes, values = iter(list(call.results)[:count]), iter(list(call.results)[count:])

    def result(x: TensorType) -> Tensor:
        shape = tuple(n if isinstance(n, int) else Scalar(next(sizes), INT64) for n in x.sizes)
        return empty(shape, x.dtype) if x.is_empty else Tensor(next(values), shape, x.dtype)

    return list(map(result, declared))


def _with_type(x: Tensor, declared: TensorType) -> ir.Value:
    """`declared` may be dynamic where `x` is static."""
    if x.type.shape == declared.shape:
        return x.mlir
    return emit("tensor.cast", [x.mlir], mlir_type(declared))


def _results(given: Iterable[ir.Value], context: Context) -> list[Tensor]:
    """A function neither takes nor returns tensors without elements."""
    values = iter(given)

    def result(declared: TensorType) -> Tensor:
        if declared.is_empty:
            return empty([size_of(size) for size in declared.sizes], declared.dtype)
        value = next(values)
        return materialized(sized_like(Tensor.of(value, declared), value))

    return list(map(result, context.result_types))
