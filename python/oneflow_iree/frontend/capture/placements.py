"""Global tensors on one rank, where a global tensor holds the same elements as its local one.

A trace runs on real global tensors, so `placement`, `sbp` and the errors for mixing the two kinds
are OneFlow's own. It only lacks a way from one kind to the other, which `job.passed_on` gives.
"""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from oneflow_iree.frontend.capture.importer import Imported
from oneflow_iree.frontend.capture.job import Mark, passed_on
from oneflow_iree.frontend.framework import (
    check_placement,
    import_oneflow,
    is_global,
    is_oneflow_tensor,
    is_tracing,
)
from oneflow_iree.ir import Builder, Trait

_LONGEST_LIST = 1024
"""A longer one holds data."""


def to_global(tensor: Any, placement: Any, sbp: Any, copy: bool = False) -> Any:
    """Of a local tensor, with which it shares its memory."""
    check_placement(placement)
    if not is_tracing():
        return tensor.to_global(placement=placement, sbp=sbp, copy=copy)
    kind = Mark.COPY if copy else Mark.ALIAS
    return passed_on(kind, tensor, tensor.dtype, placement=placement, sbp=sbp)


def to_local(tensor: Any, copy: bool = False) -> Any:
    check_placement(tensor.placement)
    if not is_tracing():
        return tensor.to_local(copy=copy)
    return passed_on(Mark.COPY if copy else Mark.ALIAS, tensor, tensor.dtype)


def redistributed(tensor: Any, placement: Any, sbp: Any, grad_sbp: Any, copy: bool) -> Any:
    """In a trace, from global to global. Eager gives the very tensor if nothing changes."""
    placement, is_same = placement or tensor.placement, not (copy or grad_sbp)
    check_placement(placement)
    if is_same and placement == tensor.placement and sbp is None:
        return tensor
    where = {"placement": placement, "sbp": tensor.sbp if sbp is None else sbp}
    result = passed_on(Mark.COPY if copy else Mark.ALIAS, tensor, tensor.dtype, **where)
    if copy or not result.ndim:
        return result
    # Eager may have inferred another sbp for it than the trace has. A view that no hook has marked
    # may or may not share its memory, so a write for which that matters is refused.
    return inspect.unwrap(import_oneflow()._C.transpose)(result, list(range(result.ndim)))


def doubt_reshapes(imported: Imported) -> None:
    """For a job with global tensors, whose reshapes are copies. No hook saw the unmarked ones."""
    ops, written = imported.region.ops(), {x: op for op, x in imported.overwritten.items()}
    for op, following in itertools.pairwise(ops if written else ()):
        if op.has(Trait.RESHAPE) and op not in imported.sharing:
            builder, value = Builder(imported.region, following, source=op.source), op.result
            order = {"perm": tuple(range(value.type.rank))}
            doubt = builder.unchecked("transpose", (), [value.type], order)  # See `redistributed`.
            value.replace_with(doubt.result)
            doubt.operands = [value]
            if value in written:
                imported.overwritten[written[value]] = doubt.result


def on_local_tensors(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function of ours, which makes local tensors, for a caller with global ones."""
    given = {id(x): x for x in _tensors_in((args, [*kwargs.values()]))}
    placement, sbp = kwargs.get("placement"), kwargs.get("sbp")
    if placement is not None:
        kwargs = {name: x for name, x in kwargs.items() if name not in ("placement", "sbp")}
    elif given and all(map(is_global, given.values())):
        placement = next(iter(given.values())).placement
        sbp = [import_oneflow().sbp.broadcast] * placement.ranks.ndim
    else:
        return function(*args, **kwargs)
    local = {key: to_local(x) if x.is_global else x for key, x in given.items()}
    origins = {id(x): given[key] for key, x in local.items() if x is not given[key]}
    args, values = _mapped(lambda x: local[id(x)], (args, [*kwargs.values()]))

    def placed(result: Any) -> Any:
        if id(result) in origins:
            return origins[id(result)]
        return result if result.is_global else to_global(result, placement, sbp, copy=True)

    return _mapped(placed, function(*args, **dict(zip(kwargs, values, strict=True))))


def _items_of(value: Any) -> Sequence[Any]:
    is_nested = type(value) in (tuple, list) or type(value).__name__ == "TensorTuple"
    return value if is_nested and len(value) <= _LONGEST_LIST else ()


def _tensors_in(value: Any) -> Iterator[Any]:
    if is_oneflow_tensor(value):
        yield value
    for item in _items_of(value):
        yield from _tensors_in(item)


def _mapped(convert: Callable[[Any], Any], value: Any) -> Any:
    if is_oneflow_tensor(value):
        return convert(value)
    items = [_mapped(convert, item) for item in _items_of(value)]
    return value if not items else items if type(value) is list else tuple(items)
