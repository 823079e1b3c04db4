"""Gives large layers the microkernel of `paired_gemm.py`, and prepares their weights for it."""

from __future__ import annotations

import math

import numpy as np

from oneflow_iree.backend.cpu.gemm import taps_of_runs
from oneflow_iree.backend.cpu.paired_gemm import (
    OF_A_FILTER,
    SIZE,
    TERMS_OF_A_STEP,
    USUAL_INPUT,
    WEIGHT_OF_DRIFT,
    steps_of,
)
from oneflow_iree.backend.cpu.registry import new_weight
from oneflow_iree.backend.cpu.tiles import Tile, best_tile, usual_size
from oneflow_iree.ir import Graph, Op, sizes
from oneflow_iree.ir.types import FLOAT32, FLOAT64, Array, TensorType
from oneflow_iree.lowering.builder.reductions import LONGEST_PLAIN_PRODUCT
from oneflow_iree.support.memory import forget_mapped_pages
from oneflow_iree.toolchain.target import host_target
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter

PASS = Pass(
    "pair-terms",
    "Let large layers use the processor's adders too, where it has some beside its multipliers.",
    (Stage.CPU, 94),
    optional=True,
)

_LAYERS = ("packed_matmul", "packed_conv")
_VECTORS = 2
"""A wider tile would wait for its weights."""

_FEWEST_ROWS, _SHORTEST_RUN = 33, 96
_LEAST_PRODUCTS = 1 << 24
_TERMS_OF_OVERHEAD, _FILTERS_OF_OVERHEAD = 32, 48
"""What is gained on so many pays for checking a tile, and for the pass over the input."""

_STRETCH, _LEAST_SHARE = 48, 1 / 32
_SIZES = 2.0**-50, 1.5
"""Of a filter that can be scaled. It is never scaled down, since a weight might lose a bit."""
_MOST_DIRECT_PANELS = 1 / 4


@PASS.rule(*_LAYERS)
def pair_terms(rewriter: Rewriter) -> None:
    op, unit = rewriter.op, (rewriter.target or host_target()).vector_unit
    if not (unit and unit.has_adders and _pays(op)):
        return
    (x, weight, *others), given, weights = op.operands, op.attributes, rewriter.graph.weights
    variable = weight.produced_by("variable")
    name = variable.attributes["op_name"] if variable else None
    if name not in weights or name in rewriter.once(_needed_as_they_are):
        return
    pixels = sizes.product(op.result.type.sizes[:-1])
    tile = best_tile(pixels, given["filters"], given["lanes"], unit.registers, _VECTORS, _VECTORS)
    if (key := (name, given["filters"], _runs(op))) not in rewriter.memo:
        arrays = _prepared(weights[name], tile, *key[1:])
        rewriter.memo[key] = [new_weight(rewriter, name, array) for array in arrays]
        forget_mapped_pages()
    if names := rewriter.memo[key]:
        own = [rewriter.add("variable", [], TensorType.of(weights[y]), op_name=y) for y in names]
        paired = rewriter.clone(
            op, [x, *own, *others], [op.result.type], paired=True, rows=tile.rows
        )
        rewriter.replace(paired.result)


def _runs(layer: Op) -> int:
    kernel, dilations = (layer.attributes.get(x, ()) for x in ("kernel_size", "dilation_rate"))
    return math.prod(taps_of_runs(kernel, dilations, groups=1))


def _pays(op: Op) -> bool:
    if op.name not in _LAYERS or op.attributes["paired"] or op.attributes.get("groups", 1) > 1:
        return False
    weight, rows = op.operands[1].type, usual_size(sizes.product(op.result.type.sizes[:-1]))
    if weight.dtype != FLOAT32 or weight.rank != 3 or rows < _FEWEST_ROWS:
        return False
    terms, filters = weight.shape[1], op.attributes["filters"]
    products = rows * (terms - _TERMS_OF_OVERHEAD) * (filters - _FILTERS_OF_OVERHEAD)
    fits = _SHORTEST_RUN * _runs(op) <= terms <= LONGEST_PLAIN_PRODUCT
    return fits and products >= _LEAST_PRODUCTS


def _needed_as_they_are(graph: Graph) -> set[str]:
    """Pairing only some of a weight's layers would hold it twice."""
    return {
        op.attributes["op_name"]
        for op in graph.ops()
        if op.name == "variable" and not all(user and _pays(user) for user in op.result.users)
    }


def _prepared(panels: Array, tile: Tile, filters: int, runs: int) -> list[Array]:
    """The weight of a `PairedGemm` and its table of filters, or nothing if it would not pay."""
    (_, terms, width), lanes, count = panels.shape, tile.lanes, math.ceil(filters / tile.width)
    weight = np.empty((count, terms, tile.width), FLOAT32)
    table = np.empty((count, OF_A_FILTER, tile.width), FLOAT32)
    last = (filters - 1) // lanes * lanes
    for index, panel in enumerate(weight):
        for column in range(0, tile.width, lanes):
            source, start = divmod(min(index * tile.width + column, last), width)
            panel[:, column : column + lanes] = panels[source, :, start : start + lanes]
        with np.errstate(all="ignore"):
            table[index] = _scale_in_place(panel, runs)
        panel.reshape(runs, -1, tile.width)[:, ::2] *= -1
    is_mostly_paired = np.isnan(table[:, SIZE, 0]).mean() <= _MOST_DIRECT_PANELS
    return [weight, table.reshape(-1)] if is_mostly_paired else []


def _scale_in_place(panel: Array, runs: int) -> list[Array]:
    """Each filter by a power of two. Gives their table, where a size of NaN means "directly"."""
    (terms, width), ones = panel.shape, np.ones(panel.shape[1])
    size = _norms(panel) / math.sqrt(terms)
    can_be_scaled = (size > _SIZES[0]) & (size < _SIZES[1])
    if not (can_be_scaled & _has_both_signs_throughout(panel, size)).all():
        return [0 * ones, math.nan * ones, ones]
    scale = np.exp2(np.rint(np.log2(USUAL_INPUT / size)).clip(0))
    panel *= scale
    end = steps_of(terms // runs) * TERMS_OF_A_STEP
    v, w = (panel.reshape(runs, -1, width)[:, i:end:TERMS_OF_A_STEP] for i in (0, 1))
    products = (v * w).reshape(-1, width)
    total = products[1::2].sum(0, dtype=FLOAT64) - products[::2].sum(0, dtype=FLOAT64)
    return [total, _norms(products) + abs(total) * WEIGHT_OF_DRIFT, 1 / scale]


def _norms(columns: Array) -> Array:
    norms: Array = np.sqrt(np.einsum("kc,kc->c", columns, columns))
    return norms


def _has_both_signs_throughout(panel: Array, size: Array) -> Array:
    """Any other filter, as of a mel bank, can give a tiny result whose every digit is right."""
    whole = panel[: len(panel) - len(panel) % _STRETCH].reshape(-1, _STRETCH, panel.shape[1])
    last = panel[np.newaxis, -_STRETCH:]
    least = [np.minimum(x.max(1), -x.min(1)).min(0) for x in (whole, last)]
    has_both: Array = np.minimum(*least) > size * _LEAST_SHARE
    return has_both
