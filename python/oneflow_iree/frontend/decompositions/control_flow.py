"""`cond`, `while_loop` and `scan`: plain Python in eager, and one op each in a trace."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oneflow_iree.frontend.capture.call import TracedCall, as_predicate, current_call
from oneflow_iree.frontend.capture.draws import RandomStream, current_stream
from oneflow_iree.frontend.capture.job import derived_from
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor, is_tracing
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.types import TensorType
from oneflow_iree.support.errors import Error
from oneflow_iree.support.trees import TreeSpec, flatten

Function = Callable[..., Any]


def cond(predicate: Any, if_true: Function, if_false: Function, *operands: Any) -> Any:
    """`if_true(*operands)` if the tensor `predicate` is true, or else `if_false(*operands)`."""
    import_oneflow()
    if not (is_tracing() and is_oneflow_tensor(predicate)):
        return _copied((if_true if predicate else if_false)(*operands))
    call, flag = current_call(), as_predicate(predicate)
    tensors, structure = flatten(operands, is_oneflow_tensor)
    types, sides, left = list(map(call.type_of, tensors)), [], []
    for side in (if_true, if_false):
        with call.region(side, types) as inputs:
            left.append(_with_tensors(side(*structure.fill(_derived(inputs, tensors)))))
            sides.append(_leave(call, left[-1]))
    (ours, nesting), (theirs, other) = sides
    if nesting != other or [(x.rank, x.dtype) for x in ours] != [(x.rank, x.dtype) for x in theirs]:
        call.refuse(
            f"the branches of ofi.cond must give the same nesting, dtypes and numbers of axes, "
            f"not {_shown(ours, nesting)} and {_shown(theirs, other)}"
        )
    defined: dict[tuple[Extent, Extent], tuple[str, Extent]] = {}

    def size_of(first: Extent, second: Extent) -> Extent:
        if first == second and call.is_in_scope(first):
            return first
        if (first, second) not in defined:
            defined[first, second] = call.new_size(max(map(call.hint_of, (first, second))))
        return defined[first, second][1]

    pairs = zip(ours, theirs, strict=True)
    results = [x.with_shape(*map(size_of, x.sizes, y.sizes)) for x, y in pairs]
    defines = tuple(name for name, _ in defined.values())
    found = call.close_regions("cond", [flag, *tensors], results, defines=defines)
    return nesting.fill(_derived(found, *left))


def while_loop(keep_going: Function, body: Function, *carried: Any) -> tuple[Any, ...]:
    """Replaces `carried` with `body(*carried)`, for as long as `keep_going(*carried)` is true."""
    carried = _with_tensors(carried)
    if not is_tracing():
        while keep_going(*carried):
            carried = _with_tensors(_as_tuple(body(*carried)))
        return tuple(_copied(carried))
    call = current_call()
    tensors, structure = flatten(carried, is_oneflow_tensor)
    if not tensors:
        call.refuse("ofi.while_loop needs a tensor or a number to carry")
    types = list(map(call.type_of, tensors))
    with call.region(keep_going, types) as inputs:
        _leave(
            call,
            as_predicate(_with_tensors(keep_going(*structure.fill(_derived(inputs, tensors))))),
        )
    with call.region(body, types) as inputs:
        given = _with_tensors(_as_tuple(body(*structure.fill(_derived(inputs, tensors)))))
        found = _leave(call, given)
    _check_carried(call, "while_loop", (types, structure), found)
    return tuple(structure.fill(_derived(call.close_regions("while", tensors, types), given)))


def scan(step: Function, carry: Any, xs: Any) -> tuple[Any, Any]:
    """Runs `carry, y = step(carry, x)` for each row `x` of `xs`. Gives `carry`, and all `y`."""
    carry = _with_tensors(carry)
    sequences, rows = flatten(xs, is_oneflow_tensor)
    if not sequences or not all(x.ndim for x in sequences):
        raise Error("ofi.scan needs tensors with a first axis to go along")
    if any(x.shape[0] != sequences[0].shape[0] for x in sequences[1:]):
        raise Error("the tensors that ofi.scan goes along must have one length")
    if not is_tracing():
        return _scan_eagerly(step, carry, sequences, rows)
    call = current_call()
    tensors, structure = flatten(carry, is_oneflow_tensor)
    types, whole = list(map(call.type_of, tensors)), list(map(call.type_of, sequences))
    count = len(types)
    with call.region(step, [*types, *(x.with_shape(*x.sizes[1:]) for x in whole)]) as inputs:
        own = _derived(inputs, [*tensors, *sequences])
        given = _with_tensors(_as_pair(step(structure.fill(own[:count]), rows.fill(own[count:]))))
        found, nesting = _leave(call, given)
    carried = len(nesting.children[0].paths(""))
    _check_carried(call, "scan", (types, structure), (found[:carried], nesting.children[0]))
    if not all(call.is_in_scope(size) for x in found for size in x.sizes):
        call.refuse("the steps of ofi.scan must give results of one shape, whatever their values")
    stacked = [x.with_shape(whole[0].sizes[0], *x.sizes) for x in found[count:]]
    operands, counts = [*tensors, *sequences], {"carried": count, "scanned": len(sequences)}
    results = call.close_regions("scan", operands, [*types, *stacked], **counts)
    last, ys = nesting.fill(_derived(results, given))
    return last, ys


def _scan_eagerly(
    step: Function, carry: Any, sequences: Sequence[Any], rows: TreeSpec
) -> tuple[Any, Any]:
    flow, length, ys = import_oneflow(), sequences[0].shape[0], []
    for index in range(length):
        carry, y = _with_tensors(_as_pair(step(carry, rows.fill([x[index] for x in sequences]))))
        ys.append(flatten(_copied(y), is_oneflow_tensor))
    if not length:  # Only a step can tell the shapes of its results.
        zeros = [flow.zeros(x.shape[1:], dtype=x.dtype) for x in sequences]
        with (current_stream() or RandomStream()).rewound():
            y = _with_tensors(_as_pair(step(carry, rows.fill(zeros))))[1]
        tensors, nesting = flatten(y, is_oneflow_tensor)
        return _copied(carry), nesting.fill(
            [flow.zeros(0, *x.shape, dtype=x.dtype) for x in tensors]
        )
    columns = zip(*(tensors for tensors, _ in ys), strict=True)
    stacked = [flow.cat([x.unsqueeze(0) for x in column]) for column in columns]
    return _copied(carry), ys[0][1].fill(stacked)


def _derived(tensors: Sequence[Any], *sources: Any) -> list[Any]:
    """Each requires a gradient if the tensor at its place in one of `sources` does."""
    flat = (flatten(x, is_oneflow_tensor)[0] for x in sources)
    return [derived_from(*each) for each in zip(tensors, *flat, strict=True)]


def _leave(call: TracedCall, results: Any) -> tuple[list[TensorType], TreeSpec]:
    tensors, structure = flatten(results, is_oneflow_tensor)
    call.add_op("leave_region", tensors, ())
    return list(map(call.type_of, tensors)), structure


def _check_carried(
    call: TracedCall,
    name: str,
    given: tuple[Sequence[TensorType], TreeSpec],
    found: tuple[Sequence[TensorType], TreeSpec],
) -> None:
    if given != found:
        call.refuse(
            f"ofi.{name} carries {_shown(*given)}, but its body gives {_shown(*found)}; "
            "the nesting, the shapes and the dtypes must stay the same"
        )


def _shown(types: Sequence[TensorType], structure: TreeSpec) -> str:
    return repr(structure.fill(list(map(str, types)))).replace("'", "")


def _as_tuple(results: Any) -> tuple[Any, ...]:
    if not isinstance(results, tuple | list):
        raise Error("the body of ofi.while_loop must return a tuple, such as (x,)")
    return tuple(results)


def _as_pair(results: Any) -> tuple[Any, ...]:
    if not isinstance(results, tuple | list) or len(results) != 2:
        raise Error("the step of ofi.scan must return a pair: (carry, y), where y may be None")
    return tuple(results)


def _is_tensor_or_number(value: Any) -> bool:
    return is_oneflow_tensor(value) or isinstance(value, int | float)


def _with_tensors(values: Any) -> Any:
    """A number may differ between steps and between branches, so it becomes a tensor."""
    flow = import_oneflow()

    def as_tensor(x: Any) -> Any:
        if is_oneflow_tensor(x):
            return x
        kinds = ((bool, flow.bool), (int, flow.int64), (float, flow.get_default_dtype()))
        return flow._C.constant((), x, dtype=next(y for kind, y in kinds if isinstance(x, kind)))

    leaves, structure = flatten(values, _is_tensor_or_number)
    return structure.fill(list(map(as_tensor, leaves)))


def _copied(values: Any) -> Any:
    """The compiled op's results share no memory with its operands, so these must not either."""
    tensors, structure = flatten(_with_tensors(values), is_oneflow_tensor)
    return structure.fill([x.clone() for x in tensors])
