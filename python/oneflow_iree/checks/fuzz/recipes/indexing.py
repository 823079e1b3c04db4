"""Gathers and scatters. Their indices are always in range."""

from __future__ import annotations

from oneflow_iree.checks.fuzz.draft import FLOATS, Draft, Extremes, recipe, with_size

_INDEXED = (*FLOATS, "int64", "int32", "int8")
# Eager's other integer kernels add where they should multiply.
_SCATTERED = (*FLOATS, "int32")


@recipe(7, exact=True, extremes=Extremes.ALL)
def gather(d: Draft) -> str:
    x = d.operand(_INDEXED, least=1, most=4)
    axis, count = d.axis(x), d.size()
    size = x.shape[axis]
    anywhere = d.indices(d.choice((count,), (2, count)), size, low=-size)
    return d.choice(
        f"flow.index_select({x}, {axis}, {d.indices((count,), size)})",
        f"flow.gather({x}, {axis}, {d.indices(with_size(x.shape, axis, count), size)})",
        f"flow.gather({x}, {axis}, {d.indices(with_size(x.shape, axis, 1), size)})",
        f"flow.batch_gather({x}, {d.indices((*x.shape[:axis], count), size)})",
        f"flow.gather_nd({x}, {d.indices((count, axis + 1), min(x.shape[: axis + 1]))})",
        f"{x}[{':, ' * axis}{anywhere}]",
    )


@recipe(5, exact=True)
def lookup(d: Draft) -> str:
    """The value in focus is the index."""
    x = d.operand(("int64",), most=3)
    count = d.size() + 1
    in_range = 0 <= x.array.min() <= x.array.max() < count
    index = x.code if in_range else f"{x}.clamp(0, {count - 1})"
    table = d.weight((count, d.size()), d.dtype(FLOATS))
    return d.choice(
        f"F.embedding({index}, {table})",
        f"F.embedding({index}, {table}, padding_idx=1)",
        f"F.one_hot({index}, {count})",
        f"{table}[{index}]",
    )


@recipe(7, extremes=Extremes.NOT_FINITE)
def scatter(d: Draft) -> str:
    x = d.operand(_SCATTERED, least=1, most=4)
    axis = d.axis(x)
    shape = with_size(x.shape, axis, d.between(1, x.shape[axis]))
    place = f"{x}, {axis}, {d.indices(shape, x.shape[axis])}"
    source = d.other(shape, x.dtype)
    return d.choice(
        f"flow.scatter({place}, {source})",
        f"flow.scatter({place}, 2)",
        f'flow.scatter({place}, 2, reduce="add")',
        f'flow.scatter({place}, {source}, reduce="multiply")',
        f"flow.scatter_add({place}, {source})",
        f"flow.index_add({x}, {axis}, {d.indices((shape[axis],), x.shape[axis])}, {source})",
    )


@recipe(5, extremes=Extremes.NOT_FINITE)
def scatter_rows(d: Draft) -> str:
    x = d.operand(_SCATTERED, least=1, most=4)
    rows, *row = x.shape
    count, axis = d.size(), d.axis(x)
    target = (count, *row)
    updates, index = d.other(target, x.dtype), d.indices((rows, 1), count)
    return d.choice(
        f"flow.tensor_scatter_nd_update({x}, {d.indices((count, 1), rows)}, {updates})",
        f"flow.tensor_scatter_nd_update({updates}, {index}, {x})",
        f"flow.scatter_nd({index}, {x}, {target})",
        f"flow._C.scatterndlike({updates}, {x}, {index})",
        f"flow._C.unsorted_segment_sum({x}, {d.indices((x.shape[axis],), count)}, {axis}, {count})",
    )


@recipe(3, exact=True)
def search(d: Draft) -> str:
    x = d.operand((*FLOATS, "int64"), least=1)
    steps, side = d.other((d.size(),), x.dtype), f"right={d.chance()}"
    return d.choice(
        f"flow.searchsorted({steps}.sort()[0], {x}, {side})",
        f"flow.searchsorted({x}.flatten().sort()[0], {d.between(-1, 1)}, {side})",
    )
