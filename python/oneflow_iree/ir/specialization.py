"""A program with dynamic sizes, at one value of each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oneflow_iree.ir.attributes import map_attributes
from oneflow_iree.ir.records import Listing, OpRecord
from oneflow_iree.ir.sizes import SymExpr, evaluate


def listing_at(listing: Listing, sizes: Mapping[str, int]) -> Listing:
    """The sizes must meet the program's conditions. The result has only OneFlow's kinds of size."""
    ops = [_op_at(op, sizes) for op in listing.ops if op.name != "require_size"]
    return replace(listing, ops=ops, types={x: t.at(sizes) for x, t in listing.types.items()})


def _op_at(op: OpRecord, sizes: Mapping[str, int]) -> OpRecord:
    attributes = map_attributes(
        lambda x: evaluate(x, sizes) if isinstance(x, SymExpr) else x, op.attributes
    )
    if op.name != "size":
        return replace(op, attributes=attributes)
    of, scale, power = (attributes[name] for name in ("of", "scale", "power"))
    if scale == power == 1 and attributes["dtype"].kind != "f":
        value = {"integer_value": of}
    else:
        with np.errstate(all="ignore"):
            number = float(scale * np.float64(of) ** power)
        value = {"is_floating_value": True, "floating_value": number}
    return replace(
        op, name="constant", attributes={"shape": (), "dtype": attributes["dtype"], **value}
    )
