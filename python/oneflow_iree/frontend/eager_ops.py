"""Runs one op of a graph on OneFlow's eager kernel.

That happens in a process of its own, kept between calls, since OneFlow aborts on some operands.
"""

from __future__ import annotations

import atexit
import itertools
import json
import re
import resource
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from oneflow_iree.frontend.framework import import_oneflow, to_array, to_tensor
from oneflow_iree.ir import Op, Trait
from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.types import Array, element_type
from oneflow_iree.ops import OPS
from oneflow_iree.ops.canonical import eager_spelling
from oneflow_iree.ops.random import RANDOM_OPS, in_numpy
from oneflow_iree.support.errors import Error
from oneflow_iree.support.worker import Worker, WorkerDiedError

_SECONDS_FOR_AN_OP = 900

# Python looks for modules in its working folder first, and the user's may hold any name.
_worker = Worker(_SECONDS_FOR_AN_OP, cwd=Path(__file__).parents[2])
atexit.register(_worker.stop)

_WANTED_TYPE = re.compile(r"attr_name: (\w+) has different attr type.*?kAt(\w+)", re.DOTALL)
# Every other channels-last kernel is missing or scrambles its result.
_RIGHT_IN_CHANNELS_LAST = ("max_pool_2d", "tf_avg_pool_2d", "tf_max_pool_2d")
_OWN_DATA_FORMAT = ("adaptive_", "reflection_pad", "replication_pad")

_attribute_types: dict[tuple[str, str], str] = {}


@dataclass(frozen=True)
class _Kernel:
    """An op without its graph, to send to another process."""

    name: str
    attributes: Attributes
    segments: tuple[int, ...] | None
    result_count: int


def run_op(
    op: Op, attributes: Attributes, operands: list[Array], jitter_seed: Sequence[int] | None
) -> list[Array]:
    """`attributes` are the op's, with a number for each size."""
    if op.name in RANDOM_OPS:
        return [in_numpy(op.name, operands[0], attributes)]
    kernel = _Kernel(op.name, attributes, op.segments, len(op.results))
    return _in_worker(_run, kernel, operands, jitter_seed)


def run_op_backward(
    op: Op, operands: list[Array], wanted: Sequence[int], seeds: Sequence[Array]
) -> list[Array]:
    """By eager's autograd, the gradients of the operands at `wanted`. The op is static.

    `seeds` has the gradient of the first result, or of each if the results are a list.
    """
    kernel = _Kernel(op.name, op.attributes, op.segments, len(op.results))
    return _in_worker(_run_backward, kernel, operands, wanted, seeds)


def _in_worker(function: Callable[..., list[Array]], *arguments: object) -> list[Array]:
    try:
        results = _worker.call(_attempt, function, *arguments)
    except WorkerDiedError as death:
        results = f"OneFlow {death.with_last_words}"
    if isinstance(results, str):
        raise Error(results)
    return results


def _attempt(function: Callable[..., list[Array]], *arguments: object) -> list[Array] | str:
    """In the worker: the results, or why there are none."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Aborts are expected here.
    try:
        return function(*arguments)
    except Exception as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__


def _run(kernel: _Kernel, operands: list[Array], seed: Sequence[int] | None) -> list[Array]:
    if seed is not None:
        rng = np.random.default_rng(seed)
        operands = [_jittered(operand, rng) for operand in operands]
    return _run_kernel(kernel, operands)


def _run_backward(
    op: _Kernel, operands: list[Array], wanted: Sequence[int], seeds: Sequence[Array]
) -> list[Array]:
    name, attributes = eager_spelling(op.name, op.attributes, [x.ndim for x in operands])
    if Trait.OURS in OPS[name].traits or attributes.get("data_format") == "channels_last":
        raise Error("eager has no backward pass for it")
    tensors = list(map(to_tensor, operands))
    leaves = [tensors[index].requires_grad_() for index in wanted]
    results = _results(replace(op, name=name, attributes=attributes), operands, tensors)
    roots = [y.clone() for y in itertools.islice(results, len(seeds))]
    import_oneflow().autograd.backward(roots, list(map(to_tensor, seeds)))
    found = (x.detach() * 0 if x.grad is None else x.grad.contiguous() for x in leaves)
    return [to_array(gradient).copy() for gradient in found]


def _jittered(array: Array, rng: np.random.Generator) -> Array:
    if array.dtype.kind != "f":
        return array
    steps = rng.integers(-1, 2, array.shape).astype(array.dtype)
    return np.asarray(array * (1 + steps * np.finfo(array.dtype).eps), array.dtype)


def _run_kernel(op: _Kernel, operands: Sequence[Array]) -> list[Array]:
    name, attributes = eager_spelling(op.name, op.attributes, [x.ndim for x in operands])
    op = replace(op, name=name, attributes=attributes)
    if op.name == "round_to_bfloat16":
        return [to_array(to_tensor(operands[0]).to(import_oneflow().bfloat16))]
    if Trait.OURS in OPS[op.name].traits:
        raise Error("it is this compiler's own op, and has no eager kernel")
    if op.name == "empty":
        return [np.zeros(op.attributes["shape"], op.attributes["dtype"])]
    if op.name == "slice_update" and not operands[1].size:  # Its kernel aborts.
        return [operands[0].copy()]
    if op.name == "unsorted_segment_sum" and operands[0].dtype.kind == "i":  # It has no kernel.
        data, ids = operands
        if np.abs(floats := data.astype(np.float64)).sum() < 2**53:
            return [x.astype(data.dtype) for x in _run_kernel(op, [floats, ids])]
    if Trait.ELEMENTWISE in OPS[op.name].traits and not op.name.startswith("broadcast_"):
        operands = [x.copy() for x in np.broadcast_arrays(*operands)]  # Their kernels do not.
    is_channels_last = op.attributes.get("data_format") == "channels_last"
    if is_channels_last and op.name not in _RIGHT_IN_CHANNELS_LAST:
        op = replace(op, attributes={**op.attributes, "data_format": "channels_first"})
        moved = [np.moveaxis(x, -1, 1) if x.ndim > 2 else x for x in operands]
        return [np.moveaxis(result, 1, -1).copy() for result in _run_kernel(op, moved)]
    return [
        to_array(result).copy() for result in _results(op, operands, [*map(to_tensor, operands)])
    ]


def _results(op: _Kernel, operands: Sequence[Array], tensors: list[Any]) -> Iterable[Any]:
    flow, spec = import_oneflow(), OPS[op.name]
    if results := _by_functor(flow, op, tensors):
        return results
    ports = spec.group(operands, op.segments)
    inputs = {name: len(group) for name, group in ports.items() if group}
    outputs = [port.name for port in spec.results[: op.result_count]]
    attributes = op.attributes | spec.implied(op.attributes, *spec.arguments(ports.values()))
    if op.name.startswith(_OWN_DATA_FORMAT):
        del attributes["data_format"]
    # Of the functors that dispatch a prebuilt op, only this one takes any number of operands and
    # returns anything. No op of ours reads the attributes that it adds. It gives just the first
    # result, so each result takes a turn at being first.
    dispatch = flow._C.dispatch_crop_mirror_normalize_from_uint8
    turns = (outputs[first:] + outputs[:first] for first in range(len(outputs)))
    unread = {"mean": [0.0], "std": [1.0], "output_dtype": flow.float32}
    return (dispatch(_build(op.name, inputs, x, attributes), tensors, **unread) for x in turns)


def _by_functor(flow: Any, op: _Kernel, tensors: Sequence[Any]) -> list[Any] | None:
    """The op with a list of results, views whose kernels lack some dtypes, and the ops whose
    kernels read an attribute as another type than their definition gives it."""
    given = op.attributes
    match op.name:
        case "split_like":
            return list(flow._C.split_like(tensors[0], tensors[1:], given["axis"]))
        case "expand" if not given["expand_shape"]:
            return list(tensors)
        case "diagonal":
            return [flow._C.diagonal(*tensors, given["offset"], 0, 1)]
        case "as_strided":
            layout = (given["size"], given["stride"], given["storage_offset"])
            return [flow._C.as_strided(*tensors, *layout)]
        case "unfold_tensor":
            return [tensors[0].unfold(given["dimension"], given["size"], given["step"])]
        case "searchsorted_scalar":
            options = (given["values"], given["out_int32"], given["right"])
            return [flow._C.searchsorted(*tensors, *options)]
        case "ctc_loss":
            longest, (steps, batch, _) = given["max_target_length"], tensors[0].shape
            loss = flow._C.ctc_loss(*tensors, longest, given["blank"], False, "none")
            # The second result is scratch for the gradient, which no program reads.
            return [loss, flow.zeros(batch, steps, 2 * longest + 1, dtype=loss.dtype)]
        case "max_unpool_1d" | "max_unpool_2d" | "max_unpool_3d":
            unpool = getattr(flow._C, f"max_unpool{op.name[-2:]}")
            size = given["output_size"] if given["has_output_size"] else None
            return [unpool(*tensors, given["kernel_size"], given["stride"], given["padding"], size)]
    return None


def _build(
    name: str, inputs: Mapping[str, int], outputs: Sequence[str], attributes: Mapping[str, Any]
) -> Any:
    """OneFlow tells an attribute's type only by rejecting another, so each is learnt that way."""
    while True:
        builder = import_oneflow()._oneflow_internal.one.OpBuilder(name)
        for port, count in inputs.items():
            builder.input(port, count)
        for port in outputs:
            builder.output(port, 1)
        for key, value in attributes.items():
            builder.attr(key, _as_text(value, _attribute_types.get((name, key))))
        try:
            return builder.build()
        except Exception as error:
            wanted = _WANTED_TYPE.search(str(error))
            if not wanted or (name, wanted[1]) in _attribute_types:
                raise
            _attribute_types[name, wanted[1]] = wanted[2]


def _as_text(value: Any, attribute_type: str | None) -> str:
    """An `AttrValue` message. Without a type, one that no op accepts."""
    if attribute_type is None:
        return "at_list_stride {}"
    field = "at" + re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", attribute_type)
    if isinstance(value, tuple):
        item = "dim" if attribute_type == "Shape" else "val"
        return f"{field} {{ {item}: [{', '.join(map(_literal, value))}] }}"
    return f"{field}: {_literal(value)}"


def _literal(value: Any) -> str:
    if isinstance(value, np.dtype):
        return str(element_type(value).oneflow_code)
    return repr(value) if isinstance(value, float) else json.dumps(value)
