"""The registry of IREE's known bugs, and the lowering with their workarounds."""

from __future__ import annotations

from collections.abc import Sequence

from iree.compiler import ir

from oneflow_iree import lowering
from oneflow_iree.backend.iree import (
    compiler_bugs,
    contraction_bugs,
    device_bugs,
    fusion_bugs,
    offset_bugs,
    probed_bugs,
    region_bugs,
    rule_bugs,
    update_bugs,
)
from oneflow_iree.backend.iree.analysis import (
    Function,
    dynamic_axes,
    is_elementwise,
    is_map,
    launched_ops,
)
from oneflow_iree.backend.iree.device_limits import check_denormals, check_loops
from oneflow_iree.backend.iree.known_bug import KnownBug, Rewrite
from oneflow_iree.backend.iree.options import Options
from oneflow_iree.ir import Graph
from oneflow_iree.lowering.builder.emit import create
from oneflow_iree.lowering.builder.origins import insert_barrier
from oneflow_iree.lowering.builder.tensors import dimension

_FUSIONS = (*contraction_bugs.BUGS, *fusion_bugs.BUGS)
# Families rewrite a function in this order. Within one, all searches run before any change.
_FAMILIES = (
    rule_bugs.BUGS,
    update_bugs.BUGS,
    device_bugs.INTERPRETER_BUGS,
    contraction_bugs.SIZE_BUGS,
    _FUSIONS,
    device_bugs.GPU_BUGS,
    *([bug] for bug in probed_bugs.BUGS),  # The barriers of one may spare those of the next.
    region_bugs.BUGS,
    offset_bugs.BUGS,
    compiler_bugs.BUGS,
)
KNOWN_BUGS = {bug.name: bug for family in _FAMILIES for bug in family}
FUSION_BUGS = frozenset(
    bug.name for bug in (*rule_bugs.FUSION_BUGS, *contraction_bugs.SIZE_BUGS, *_FUSIONS)
)
"""Those whose workarounds keep IREE from a fusion. None of them is a race."""

_TIE = "flow.tensor.tie_shape"
_LONGEST_CHAIN = 128


def lower(graphs: Sequence[Graph], options: Options, *, fused: bool = True) -> lowering.Lowered:
    """Linalg that IREE gets right. Unless `fused`, it computes each op on its own."""
    target = options.target
    is_on = {name: bug.concerns(options) for name, bug in KNOWN_BUGS.items()}

    def works_around(name: str) -> bool:
        return is_on[name] and KNOWN_BUGS[name].may_be_in(options.toolchain)

    def finish(graph: Graph, block: ir.Block) -> None:
        if target.may_cut_loops_short:
            check_loops(block)
        if target.may_flush_denormals:
            check_denormals(graph, block, target)
        if not fused and not is_on[device_bugs.REASSOCIATION.name]:  # It adds the same barriers.
            for value in device_bugs.fusible_results(Function(block)):
                insert_barrier(value)
        for family in _FAMILIES:
            _rewrite(Function(block), [bug for bug in family if is_on[bug.name]], options)
        _cut_long_chains(Function(block))
        _tie_sizes(block)

    return lowering.lower(graphs, target, works_around, finish, named_ops=options.named_ops)


def _rewrite(function: Function, bugs: Sequence[KnownBug], options: Options) -> None:
    changes = []
    for bug in bugs:
        if isinstance(rewrite := bug.workaround, Rewrite):
            found = list(rewrite.find(function))
            if found and bug.may_be_in(options.toolchain):
                changes += [(rewrite.fix or _insert_barrier, x) for x in found]
    for fix, place in dict.fromkeys(changes):
        fix(place)


def _insert_barrier(value: ir.Value) -> None:
    with value.owner.operation.location:
        insert_barrier(value)


def _cut_long_chains(function: Function) -> None:
    """IREE's time to fuse a chain of elementwise ops grows with the square of its length."""
    lengths: dict[ir.Value, int] = {}
    for op in filter(is_elementwise, function.ops):
        length = 1 + max((lengths.get(x, 0) for x in op.operands), default=0)
        for result in op.results:
            if length < _LONGEST_CHAIN or not is_map(op):
                lengths[result] = length
            else:
                _insert_barrier(result)


def _tie_sizes(block: ir.Block) -> None:
    """State the dynamic sizes of the barriers that no rule made. IREE cannot tell them."""
    for op in list(launched_ops(block)):
        if op.name != "util.optimization_barrier" or not (axes := dynamic_axes(op.result)):
            continue
        source, result = op.operands[0], op.result
        if any(use.owner.operation.name != _TIE for use in result.uses):
            with ir.InsertionPoint.after(op), op.location:
                sizes = [dimension(source, axis).mlir for axis in axes]
                tied = create(_TIE, [result, *sizes], [result.type])
            result.replace_all_uses_except(tied.result, tied)
