"""Passes over the oneflow dialect. Each edits a program in place, and can run alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias

from oneflow_iree.ir import Graph
from oneflow_iree.toolchain.target import Target
from oneflow_iree.transforms import attention
from oneflow_iree.transforms.channels_last import use_channels_last
from oneflow_iree.transforms.conv_to_matmul import convolve_by_matmul
from oneflow_iree.transforms.cse import merge_common_subexpressions
from oneflow_iree.transforms.dce import remove_dead_code
from oneflow_iree.transforms.fold_batch_norm import fold_batch_norm
from oneflow_iree.transforms.fold_constants import fold_constants
from oneflow_iree.transforms.fold_pad import fold_pad
from oneflow_iree.transforms.fuse_gather_scatter import fuse_gather_scatter
from oneflow_iree.transforms.kernels import use_kernels
from oneflow_iree.transforms.simplify_casts import simplify_casts
from oneflow_iree.transforms.simplify_transposes import simplify_transposes

Pass: TypeAlias = Callable[[Graph], None]

FUSIONS: dict[str, Pass] = {**attention.FUSIONS, "fuse-gather-scatter": fuse_gather_scatter}
"""In the order in which they run. A user can turn each off."""

PASSES: dict[str, Pass] = {
    "dce": remove_dead_code,
    "cse": merge_common_subexpressions,
    "fold-constants": fold_constants,
    "simplify-casts": simplify_casts,
    "simplify-transposes": simplify_transposes,
    "fold-batch-norm": fold_batch_norm,
    "fold-pad": fold_pad,
    **FUSIONS,
    "channels-last": use_channels_last,
    "use-kernels": use_kernels,
    "conv-to-matmul": convolve_by_matmul,
}

CLEANUP_PIPELINE = (
    *("simplify-casts", "simplify-transposes", "cse", "fold-constants", "dce"),
    *("fold-pad", "fold-batch-norm", "fold-constants", "dce"),
)

PORTABLE_PIPELINE = (
    *CLEANUP_PIPELINE,
    *(name for fusion in FUSIONS for name in (fusion, "dce")),
    *("fold-constants", "dce"),
)
"""Good for any target. A bundle stores the program as it is after these."""

CPU_PIPELINE = (
    *("channels-last", "dce", "use-kernels", "conv-to-matmul"),
    *("simplify-transposes", "cse", "fold-constants", "dce"),
)


def pipeline_for(target: Target) -> tuple[str, ...]:
    """What follows `PORTABLE_PIPELINE`. The layouts and kernels that suit a CPU suit only a CPU."""
    return CPU_PIPELINE if target.is_native_cpu else ()


def run_pass(program: Graph, name: str, target: Target | None = None) -> None:
    if name != "use-kernels" or target is None:
        PASSES[name](program)
    elif target.vector_unit:
        use_kernels(program, target.vector_unit)


def run_passes(
    program: Graph,
    names: Iterable[str],
    target: Target | None = None,
    after_pass: Callable[[str, Graph], None] | None = None,
) -> Graph:
    """A copy of `program` after the named passes. The target is by default this machine."""
    program = program.copy()
    for name in names:
        run_pass(program, name, target)
        if after_pass:
            after_pass(name, program)
    return program
