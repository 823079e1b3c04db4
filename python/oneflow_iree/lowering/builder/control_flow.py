"""Loops and branches, written out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from iree.compiler import ir

from oneflow_iree.ir.types import INT64
from oneflow_iree.lowering.builder.emit import create
from oneflow_iree.lowering.builder.scalars import Scalar
from oneflow_iree.lowering.builder.tensors import Size, as_index


@contextmanager
def for_(start: Size, stop: Size, step: Size = 1) -> Iterator[Scalar]:
    """What the `with` block emits runs for each index of the range."""
    loop = create("scf.for", [as_index(bound).mlir for bound in (start, stop, step)], regions=1)
    body = loop.regions[0].blocks.append(ir.IndexType.get())
    with ir.InsertionPoint(body):
        yield Scalar(body.arguments[0], INT64)
        create("scf.yield")


def fori_loop(
    values: Sequence[Scalar],
    bounds: tuple[Size, Size, Size],
    update: Callable[[Scalar, list[Scalar]], Sequence[Scalar]],
) -> list[Scalar]:
    """`values` after `values = update(index, values)` for each index of `range(*bounds)`."""
    types = [x.mlir.type for x in values]
    operands = [x.mlir for x in (*map(as_index, bounds), *values)]
    loop = create("scf.for", operands, types, regions=1)
    body = loop.regions[0].blocks.append(ir.IndexType.get(), *types)

    def wrapped(found: Sequence[ir.Value]) -> list[Scalar]:
        return [Scalar(x, like.dtype) for x, like in zip(found, values, strict=True)]

    with ir.InsertionPoint(body):
        index, *current = body.arguments
        create("scf.yield", [x.mlir for x in update(Scalar(index, INT64), wrapped(current))])
    return wrapped(list(loop.results))


@contextmanager
def only_if(condition: Scalar) -> Iterator[None]:
    branch = create("scf.if", [condition.mlir], regions=2)
    with ir.InsertionPoint(branch.regions[0].blocks.append()):
        yield
        create("scf.yield")
