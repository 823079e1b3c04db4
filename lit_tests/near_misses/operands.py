# Each op of the lowering tests, with one operand of another type, is refused unless that is valid.
# A kernel checks none of its accesses, so a type that slips through reads other memory.
# REQUIRES: oneflow, host-cpu, slow-cases
# RUN: %pytest -o pythonpath=%S/Inputs %s
from pathlib import Path

import msgspec
import pytest
from single_ops import EXAMPLES, alone, is_so_in_eager

from oneflow_iree.ir import Trait
from oneflow_iree.ir.types import FLOAT32, FLOAT64

VALID = msgspec.toml.decode((Path(__file__).parent / "Inputs" / "valid_operands.toml").read_bytes())


def other_types(x):
    for axis, size in enumerate(x.shape):
        for step in (1, -1)[: 1 + (size > 2)]:
            yield (
                f"axis {axis} {step:+}",
                x.with_shape(*x.shape[:axis], size + step, *x.shape[axis + 1 :]),
            )
    yield "rank +1", x.with_shape(*x.shape, 1)
    if x.rank:
        yield "rank -1", x.with_shape(*x.shape[:-1])
    yield "dtype", x.with_dtype(FLOAT64 if x.dtype == FLOAT32 else FLOAT32)


def misfits(op):
    types = [x.type for x in op.operands]
    ports = [name for name, group in op.named_operands.items() for _ in group]
    for index, (port, own) in enumerate(zip(ports, types, strict=True)):
        for label, other in other_types(own):
            yield f"{port} {label}", [*types[:index], other, *types[index + 1 :]]


def unconfirmed(op, listed):
    """The changes that we take, and eager does not."""
    is_oneflows = is_so_in_eager(op)
    for label, types in misfits(op):
        is_broadcast = op.has(Trait.ELEMENTWISE) and "dtype" not in label
        new = alone(op, types, keeps_results=not is_oneflows)
        if new and not is_broadcast and (label in listed or not is_so_in_eager(new)):
            yield label


@pytest.mark.parametrize("name", EXAMPLES)
def test_other_operands(name):
    listed = VALID.get(name, [])
    assert {x for op in EXAMPLES[name] for x in unconfirmed(op, listed)} == set(listed)


def test_the_lowering_tests_give_examples():
    assert EXAMPLES.keys() >= {*VALID, "packed_conv", "conv2d", "concat"}
