"""Runs one op of the dialect on OneFlow's own eager kernel, by its name and attributes."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oneflow_iree.frontend.framework import import_oneflow, to_array, to_tensor
from oneflow_iree.frontend.kernel_attributes import kernel_attributes
from oneflow_iree.ir import Op, Trait
from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.types import Array, element_type
from oneflow_iree.ops import OPS
from oneflow_iree.support.errors import Error

_WANTED_TYPE = re.compile(r"attr_name: (\w+) has different attr type.*?kAt(\w+)", re.DOTALL)
# Every other channels-last kernel is missing or scrambles its result.
_RIGHT_IN_CHANNELS_LAST = ("max_pool_2d", "tf_avg_pool_2d", "tf_max_pool_2d")

_attribute_types: dict[tuple[str, str], str] = {}


@dataclass(frozen=True)
class Kernel:
    """An op without its graph, to send to another process."""

    name: str
    attributes: Attributes
    segments: tuple[int, ...] | None
    result_count: int

    @classmethod
    def of(cls, op: Op) -> Kernel:
        return cls(op.name, op.attributes, op.segments, len(op.results))


def run_kernel(op: Kernel, operands: Sequence[Array]) -> list[Array]:
    """OneFlow aborts the process on some operands: `interpret` calls this in one of its own."""
    if Trait.OURS in OPS[op.name].traits:
        raise Error("it is this compiler's own op, and has no eager kernel")
    if op.name == "empty":
        return [np.zeros(op.attributes["shape"], op.attributes["dtype"])]
    is_channels_last = op.attributes.get("data_format") == "channels_last"
    if is_channels_last and op.name not in _RIGHT_IN_CHANNELS_LAST:
        op = replace(op, attributes={**op.attributes, "data_format": "channels_first"})
        moved = [np.moveaxis(x, -1, 1) if x.ndim > 2 else x for x in operands]
        return [np.moveaxis(result, 1, -1).copy() for result in run_kernel(op, moved)]
    return [to_array(result).copy() for result in _results(op, operands)]


def _results(op: Kernel, operands: Sequence[Array]) -> list[Any]:
    flow, spec = import_oneflow(), OPS[op.name]
    tensors = [to_tensor(operand) for operand in operands]
    if results := _by_functor(flow, op, tensors):
        return results
    ports = spec.group(operands, op.segments)
    inputs = {name: len(group) for name, group in ports.items() if group}
    outputs = [port.name for port in spec.results[: op.result_count]]
    attributes = kernel_attributes(op.name, op.attributes, ports)
    # Of the functors that dispatch a prebuilt op, only this one takes any number of operands and
    # returns anything. No op of ours reads the attributes that it adds. It gives just the first
    # result, so each result takes a turn at being first.
    dispatch = flow._C.dispatch_crop_mirror_normalize_from_uint8
    turns = (outputs[first:] + outputs[:first] for first in range(len(outputs)))
    return [
        dispatch(_build(op.name, inputs, order, attributes), tensors, **_unread_attributes(flow))
        for order in turns
    ]


def _by_functor(flow: Any, op: Kernel, tensors: Sequence[Any]) -> list[Any] | None:
    """The op with a list of results, views whose kernels lack some dtypes, and the ops whose
    kernels read an attribute as another type than their definition gives it."""
    given = op.attributes
    match op.name:
        case "split_like":
            return list(flow._C.split_like(tensors[0], tensors[1:], given["axis"]))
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


def _unread_attributes(flow: Any) -> dict[str, Any]:
    return {"mean": [0.0], "std": [1.0], "output_dtype": flow.float32}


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
