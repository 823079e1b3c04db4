"""A gather and the scatter that it feeds, as one op. `--fuse-gather-scatter` makes these."""

from typing import Any

from oneflow_iree.ir.attributes import INT, INTS
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import type_rule, unchanged

_EDGES: dict[str, Any] = {"axis": INT, "sources_from_end": False, "targets_from_end": False}

# `input`, with `table[*b, sources[*b, e]]` added to its row `[*b, targets[*b, e]]` for each edge e
# in turn. `b` indexes the axes before `axis`, along which the ids may broadcast.
define("gather_scatter_add", "input table sources targets -> output", Trait.OURS, **_EDGES)

# The same, with each row first multiplied by each of `scales`, or divided by those whose positions
# are in `divisors`. A scale has the rank of `input`, and the edges along `axis`; it may broadcast.
define(
    "scaled_gather_scatter_add",
    "input table sources targets scales* -> output",
    Trait.OURS,
    divisors=INTS.defaulting_to(()),
    **_EDGES,
)

# As `dim_scatter_update`, but of the updates to one element the largest is kept, not the last.
define("dim_scatter_largest", "input index src -> output", Trait.OURS, dim=INT)


type_rule("gather_scatter_add scaled_gather_scatter_add dim_scatter_largest")(unchanged)
