"""The record of a CPU kernel, and the pass that puts kernels in the place of plain ops."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from oneflow_iree.ir import Graph, Op, Value
from oneflow_iree.ir.types import FLOAT32, INT8, INT32, Array
from oneflow_iree.lowering.builder.tensors import Tensor
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import VectorUnit, host_target
from oneflow_iree.transforms.matching import narrow_weight
from oneflow_iree.transforms.quantization.layers import unused_name
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter, Rule, is_constant

PASS = Pass(
    "use-kernels",
    "Give layers with weights, pools, layer norms and attention kernels for this processor.",
    (Stage.CPU, 20),
)


@dataclass(frozen=True)
class Kernel:
    """Loops of our own for an op. Other devices, and other cases, keep the op's plain linalg."""

    name: str
    """`disable=[name]` turns it off."""
    op: str
    """It depends on the processor, so no bundle stores it. Channels are its last axis.

    A microkernel checks none of its accesses, so the op's lowering must check the shapes.
    """
    replaces: tuple[str, ...]
    """It is offered these ops in float32 (`integer_*` in int8, and any lookup), unless empty."""
    applies: Callable[[Op, VectorUnit], bool]
    """Whether it can do this op's work, and it pays."""
    rewrite: Callable[[Rewriter, VectorUnit], None]
    """Chooses the tile, and replaces the op. It lays out weights with ops that are folded later."""
    is_contraction: bool = False
    """Whether it sums products. A profile then counts the op's FLOPs for its dispatch."""
    variants: tuple[str, ...] = ()
    """Other ops that it may make in place of `op`."""
    refines: str = ""
    """The kernel that it is a special case of. It goes first, and is turned off with it."""


KERNELS: dict[str, Kernel] = {}


def register(kernel: Kernel) -> None:
    def use(rewriter: Rewriter) -> None:
        unit = (rewriter.target or host_target()).vector_unit
        if unit and has_kernel_types(rewriter.op) and kernel.applies(rewriter.op, unit):
            kernel.rewrite(rewriter, unit)

    assert kernel.name not in KERNELS, f"there are two kernels called {kernel.name}"
    KERNELS[kernel.name] = kernel
    place = 0 if kernel.refines else len(PASS.rules)
    PASS.rules.insert(place, Rule(use, kernel.replaces, (kernel.name, kernel.refines)))


def has_kernel_types(op: Op) -> bool:
    types = [value.type for value in (*op.operands, op.result)]
    dtypes = [INT8, INT8, INT32] if op.name.startswith("integer_") else [FLOAT32] * len(types)
    if "gather_scatter" in op.name:
        dtypes[2:4] = [x.dtype for x in types[2:4]]  # the ids
    if op.name.startswith("max_pool") and op.name.endswith("_grad"):
        dtypes[1] = types[1].dtype  # the indices
    if op.name in ("gather", "embedding"):
        dtypes = [x.dtype for x in types]
    is_sized = all(x.has_known_sizes and not x.is_empty for x in types)
    return is_sized and [x.dtype for x in types] == dtypes


def behind_transposes(x: Value) -> tuple[Value, int]:
    """What they were taken of, and its axis that ends up last."""
    axis = x.type.rank - 1
    while move := x.produced_by("transpose"):
        x, axis = move.operands[0], move.attributes["perm"][axis]
    return x, axis


def has_constant_weight(layer: Op) -> bool:
    """Whether its weight can be laid out at compile time."""
    x, weight = layer.operands[:2]
    if layer.name == "matmul":
        weight = narrow_weight(weight) or weight
    weight, _ = behind_transposes(weight)
    has_channels = isinstance(x.type.sizes[-1], int)
    return is_constant(weight) and weight.type.is_static and has_channels


def has_static_weight(layer: Op) -> bool:
    """In float32, a convolution's weight may change from call to call."""
    x, weight = (y.type for y in layer.operands[:2])
    if x.dtype != FLOAT32:
        return has_constant_weight(layer)
    return weight.is_static and isinstance(x.sizes[-1], int)


def new_weight(rewriter: Rewriter, stem: str, array: Array) -> str:
    """Adds it to the graph's weights, and gives its name."""
    rewriter.graph.weights[name := unused_name(stem, rewriter.once(_names))] = array
    return name


def _names(graph: Graph) -> set[str]:
    return {*graph.variables(), *graph.weights}


def require_float32(*tensors: Tensor) -> None:
    for x in tensors:
        if x.dtype != FLOAT32 or x.type.is_empty:
            raise Error(f"needs float32 elements, but has {x.type}")
