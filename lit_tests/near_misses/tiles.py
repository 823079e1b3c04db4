# A kernel's tile is a choice of speed. With another one, it is refused or gives the same results.
# REQUIRES: oneflow, host-cpu, slow-cases
# RUN: %pytest -o pythonpath=%S/Inputs %s
from pathlib import Path

import msgspec
import numpy as np
import pytest
from edits import Program
from nearby import CONFIG, assert_none, difference, results_of
from single_ops import EXAMPLES, alone, operands_of

from oneflow_iree.ir import Graph

REFUSED = msgspec.toml.decode((Path(__file__).parent / "Inputs/refused_tiles.toml").read_bytes())
# The tile of `weight_panels` is the layout of its result.
KERNELS = [
    x for x, ops in EXAMPLES.items() if "lanes" in ops[0].attributes and x != "weight_panels"
]


def other_tiles(op):
    given = op.attributes
    yield from ({"lanes": x} for x in (1, 2, 4, 8, 16, 32) if x != given["lanes"])
    for name in ("rows", "vectors", "part"):
        if name in given and op.name != "sum_into_table":  # Its rows are the table's.
            yield from ({name: given[name] + x} for x in (-1, 1, 4) if given[name] + x > 0)
    if "vectors" in given:
        yield {"lanes": given["lanes"] // 2, "vectors": given["vectors"] * 2}


def in_order(x):
    """So that integers can be the starts of rows."""
    return x if x.dtype.kind == "f" else np.sort(x, None).reshape(x.shape)


@pytest.mark.parametrize("name", KERNELS)
def test_other_tiles(name):
    # The layout of a panel whose filters are not whole vectors depends on the lanes.
    op = min(EXAMPLES[name], key=lambda x: x.attributes.get("filters", 0) % x.attributes["lanes"])
    unchecked = {"share": 2.0} if "share" in op.attributes else {}
    operands, programs, refused = list(map(in_order, operands_of(op))), {}, []
    for tile in ({}, *other_tiles(op)):
        label = ", ".join(f"{key} = {value}" for key, value in tile.items())
        if new := alone(op, [x.type for x in op.operands], tile | unchecked):
            programs[label] = Program(Graph({"main": new.parent}), operands)
        else:
            refused.append(label)
    found = results_of({label: x.graph for label, x in programs.items()}, programs, CONFIG)
    assert not isinstance(found[""], str)
    assert_none({label: difference(x, found[""]) for label, x in found.items()})
    assert refused == REFUSED.get(name, [])
