"""Gives an op back the attributes that the dialect drops, where OneFlow's kernel reads them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.types import Array
from oneflow_iree.ops.convolutions import CONVOLUTIONS
from oneflow_iree.ops.deconvolutions import DECONVOLUTIONS

_OWN_DATA_FORMAT = ("adaptive_", "reflection_pad", "replication_pad")


def kernel_attributes(
    name: str, given: Attributes, operands: Mapping[str, Sequence[Array]]
) -> Attributes:
    attributes = dict(given)
    if name.startswith(_OWN_DATA_FORMAT):
        del attributes["data_format"]
    return attributes | _implied(name, attributes, operands)


def _implied(name: str, given: Attributes, operands: Mapping[str, Sequence[Array]]) -> Attributes:
    if name in CONVOLUTIONS:
        return {"filters": operands["weight"][0].shape[0]}
    if name in DECONVOLUTIONS:
        return {"filters": operands["weight"][0].shape[1] * given["groups"]}
    match name:
        case "concat":
            return {"max_dim_size": sum(x.shape[given["axis"]] for x in operands["in"])}
        case "stack":
            return {"max_dim_size": len(operands["in"])}
        case "pad":
            ends = zip(given["padding_before"], given["padding_after"], strict=True)
            return {"padding": tuple(size for pair in reversed(list(ends)) for size in pair)}
        case "var":
            return {"dtype": operands["input"][0].dtype}
        case "top_k":
            return {"sorted": True}
        case "binary_cross_entropy_with_logits":
            return {"has_pos_weight": bool(operands["pos_weight"])}
        case "combined_margin_loss":
            return {"depth": operands["x"][0].shape[1]}
        case "constant" | "arange" | "eye" | "tensor_constant":
            return {"nd_sbp": ()}
    return {}
