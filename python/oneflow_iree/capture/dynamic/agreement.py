"""Refuses a program whose traces at two sizes differ in more than their numbers."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from oneflow_iree.capture.dynamic.fitting import FLOAT_TOLERANCE, ScaledSize
from oneflow_iree.capture.dynamic.samples import Sample
from oneflow_iree.dialect.attributes import attribute_items, map_attributes
from oneflow_iree.dialect.ops.arithmetic import scalar_operand
from oneflow_iree.dialect.records import Listing, OpRecord
from oneflow_iree.errors import Error, Source
from oneflow_iree.formulas import Formula, evaluate

_RESHAPES = frozenset(
    {
        *("reshape", "reshape_like", "expand", "expand_dims", "squeeze", "broadcast_like"),
        *("identity", "to_contiguous"),
    }
)
_VARIANT = re.compile("^(broadcast|elementwise|batch)_|_n$")


def check_same_structure(first: Sample, second: Sample) -> None:
    def outline(op: OpRecord, listing: Listing) -> object:
        results = [(listing.types[name].rank, listing.types[name].dtype) for name in op.results]
        lengths = [len(x) for x in op.attributes.values() if isinstance(x, tuple)]
        return op.name, op.operands, op.segments, results, lengths

    def agree(a: OpRecord, b: OpRecord) -> bool:
        return outline(a, first.listing) == outline(b, second.listing)

    _check_ops(first, first.listing.ops, second, second.listing.ops, agree)
    _check_weights_and_nesting(first, second)
    if first.listing.outputs != second.listing.outputs:
        raise _changes(f"it returns other tensors at {first} than at {second}")


def check_prediction(general: Listing, fitted: Sample, probe: Sample) -> None:
    """Check the listing, whose structure is that of `fitted`, at sizes that are new to it."""
    ops = [replace(op, attributes=_at(op, probe.sizes)) for op in general.ops]
    types = {name: tensor_type.at(probe.sizes) for name, tensor_type in general.types.items()}
    predicted, found = replace(general, ops=ops, types=types), probe.listing
    predicted_core, found_core = _without_views(predicted), _without_views(found)

    def agree(a: OpRecord, b: OpRecord) -> bool:
        # Where sizes are 1 or equal, OneFlow picks other forms of some ops.
        is_renamed = a.name != b.name and _VARIANT.sub("", a.name) == _VARIANT.sub("", b.name)
        results = [predicted_core.types[x] for x in a.results] == [
            found_core.types[x] for x in b.results
        ]
        is_same = is_renamed or (a.name == b.name and _same_numbers(a, b))
        return is_same and results and a.operands == b.operands

    _check_ops(fitted, predicted_core.ops, probe, found_core.ops, agree)
    if predicted_core.outputs != found_core.outputs:
        raise _changes(f"it returns other tensors at {probe} than at {fitted}")
    _check_weights_and_nesting(fitted, probe)
    for name, other in zip(general.outputs, found.outputs, strict=True):
        if types[name] != found.types[other]:
            op = next((op for op in found.ops if other in op.results), None)
            gives = f"gives {found.types[other]} and not {general.types[name]}"
            raise _changes(f"at {probe}, {_named(op)} {gives}", op.source if op else None)


def _without_views(listing: Listing) -> Listing:
    """The ops that compute or move elements, renumbered. OneFlow may leave out any other."""
    names = {name: name for name in listing.inputs}
    core = Listing(listing.name)
    for op in listing.ops:
        if _is_view(op, listing):
            names[op.results[0]] = names[op.operands[0]]
            continue
        names.update((x, f"{len(core.ops)}.{index}") for index, x in enumerate(op.results))
        core.types.update((names[x], listing.types[x]) for x in op.results)
        operands, results = (tuple(names[x] for x in side) for side in (op.operands, op.results))
        core.ops.append(replace(op, operands=operands, results=results))
    core.outputs = [names[name] for name in listing.outputs]
    return core


def _is_view(op: OpRecord, listing: Listing) -> bool:
    if op.name == "scalar_mul":
        return scalar_operand(op.attributes) == 1
    if op.name in ("slice", "narrow"):
        return listing.types[op.operands[0]].size == listing.types[op.results[0]].size
    if op.name == "transpose":
        shape = listing.types[op.operands[0]].shape
        moved = [axis for axis in op.attributes["perm"] if shape[axis] != 1]
        return moved == sorted(moved)
    return op.name in _RESHAPES


def _at(op: OpRecord, sizes: Mapping[str, int]) -> dict[str, Any]:
    def value_of(x: Any) -> Any:
        if isinstance(x, ScaledSize):
            return x.at(sizes)
        return evaluate(x, sizes) if isinstance(x, Formula) else x

    return map_attributes(value_of, op.attributes)


def _same_numbers(first: OpRecord, second: OpRecord) -> bool:
    def agree(a: Any, b: Any) -> bool:
        if repr(a) == repr(b):
            return True
        are_numbers = isinstance(a, int | float) and isinstance(b, int | float)
        tolerance = FLOAT_TOLERANCE if isinstance(b, float) else 0
        return are_numbers and math.isclose(a, b, rel_tol=tolerance)

    pairs = zip_longest(attribute_items(first.attributes), attribute_items(second.attributes))
    return all(agree(*pair) for pair in pairs)


def _check_ops(
    first: Sample,
    first_ops: Sequence[OpRecord],
    second: Sample,
    second_ops: Sequence[OpRecord],
    agree: Callable[[OpRecord, OpRecord], bool],
) -> None:
    for a, b in zip_longest(first_ops, second_ops):
        if a and b and agree(a, b):
            continue
        if a and b and a.name == b.name:
            difference = f"{_named(a)} is used in another way at {second} than at {first}"
        else:
            difference = f"it runs {_named(b)} at {second}, where it runs {_named(a)} at {first}"
        raise _changes(difference, (b or a).source)


def _check_weights_and_nesting(first: Sample, second: Sample) -> None:
    if first.outputs != second.outputs:
        raise _changes(f"what it returns beside tensors is not the same at {first} and at {second}")
    for name, value in first.listing.weights.items():
        other = second.listing.weights.get(name)
        if other is None or other.shape != value.shape or other.tobytes() != value.tobytes():
            user = _first_user(first.listing, name)
            raise _changes(
                f"{_named(user)} reads a tensor that Python builds, and which is not the same at "
                f"{first} and at {second}; build it with ops such as flow.arange",
                user.source,
            )


def _first_user(listing: Listing, variable: str) -> OpRecord:
    definition = next(op for op in listing.ops if op.attributes.get("op_name") == variable)
    return next((op for op in listing.ops if definition.results[0] in op.operands), definition)


def _named(op: OpRecord | None) -> str:
    return f"'oneflow.{op.name}'" if op else "no op"


def _changes(difference: str, source: Source | None = None) -> Error:
    return Error(f"the program's structure changes with its dynamic sizes: {difference}", source)
