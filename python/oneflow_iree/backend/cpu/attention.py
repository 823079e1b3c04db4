"""The kernel for attention: scores, softmax and context, a few keys at a time.

It does the work of `attention_scores`, `masked_softmax` and `attention_context`, and stores no
tensor of scores. `many_queries.py` and `few_queries.py` have the loops.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, replace

from oneflow_iree.backend.cpu.few_queries import KEYS_AT_A_TIME, MOST_FEATURES, FewQueries
from oneflow_iree.backend.cpu.many_queries import ManyQueries, most_queries
from oneflow_iree.backend.cpu.registry import Kernel, register, require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import (
    Tile,
    best_tile,
)
from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.attributes import POSITIVE_INT, POWER_OF_TWO, SIZE, Attributes, one_of
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import (
    expect,
    or_else,
    require,
    same,
    same_sizes,
    type_rule,
    with_size,
)
from oneflow_iree.ir.types import BOOL, FLOAT16, FLOAT32, INT8, TensorType
from oneflow_iree.lowering.builder.tensors import Tensor, empty, static
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.attention import (
    BATCH_MAJOR,
    CONTEXT,
    SCORES,
    SOFTMAX_STEPS,
    PackedHeads,
    SoftmaxSteps,
)
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

_LARGEST_HEAD_OF_FEW = 256
_ALL = -1


def _applies(context: Op, unit: VectorUnit) -> bool:
    weights = context.operands[0]
    softmax, scores = _softmax_and_scores(context)
    if not (softmax and scores) or scores.result.type != weights.type:
        return False
    products, *operands = softmax.operands
    # A model that uses `bmm` merges the batch and the heads, which matters only to a mask.
    has_same_rows = products.type.sizes[-1:] == weights.type.sizes[-1:]
    has_mask = any(x.type.rank > 1 for x in operands)
    if not has_same_rows or (has_mask and products.type != weights.type):
        return False
    return (
        all(context.attributes.get(name, x) == x for name, x in scores.attributes.items())
        and most_queries(context.attributes["head_size"], unit.lanes) >= unit.lanes
        and all(x.type.dtype in (BOOL, FLOAT32) for x in operands)
    )


def _rewrite(rewriter: Rewriter, unit: VectorUnit) -> None:
    context = rewriter.op
    softmax, scores = _softmax_and_scores(context)
    assert softmax is not None
    assert scores is not None
    weights, value = context.operands
    head_size, queries = context.attributes["head_size"], weights.type.sizes[2]
    most_vectors = most_queries(head_size, unit.lanes) // unit.lanes
    tile = best_tile(head_size, queries, unit.lanes, unit.registers, most_vectors)
    attributes = scores.attributes | context.attributes | asdict(tile)
    if few := _tile_for_few(queries, head_size, unit):
        attributes |= asdict(few) | {"along": "features"}
    attributes["steps"] = softmax.attributes.get("steps", ())
    (query, key), axis = scores.operands, int(attributes["layout"] == BATCH_MAJOR)
    stored = [_as_stored(x) if few else x for x in (key, value)]
    wholes = [_whole_of(x, axis) for x in stored]
    if wholes != stored:
        attributes["keys"] = key.type.sizes[axis]
    inputs = [query, *wholes, *softmax.operands[1:]]
    rewriter.replace(rewriter.add("attention", inputs, context.result.type, **attributes))


def _tile_for_few(queries: Extent, head_size: int, unit: VectorUnit) -> Tile | None:
    lanes = min(unit.lanes, head_size & -head_size)
    is_few = isinstance(queries, int) and queries <= unit.lanes // 2 + 2
    if not is_few or 2 * lanes < unit.lanes or head_size > _LARGEST_HEAD_OF_FEW:
        return None
    assert isinstance(queries, int)
    vectors = math.gcd(head_size // lanes, 4)
    most = min((unit.registers - 1) // vectors - 1, MOST_FEATURES // head_size)
    return Tile(max(n for n in range(1, most + 1) if queries % n == 0), vectors, lanes)


def _as_stored(x: Value) -> Value:
    """If `x` is widened from float16: that tensor, which takes half as long to read."""
    cast = x.produced_by("cast")
    return cast.operands[0] if cast and cast.operands[0].type.dtype == FLOAT16 else x


def _whole_of(x: Value, axis: int) -> Value:
    """If `x` is the first tokens of a longer tensor, such as a cache: that one, to save a copy."""
    op = x.produced_by("slice", "narrow")
    if not op or not (whole := op.operands[0]).type.has_known_sizes:
        return x
    starts, steps = op.attributes["start"], op.attributes.get("step", ())
    is_first = set(starts if op.name == "slice" else [starts]) == {0} and set(steps) <= {1}
    return whole if is_first and with_size(whole.type, axis, x.type.sizes[axis]) == x.type else x


def _softmax_and_scores(context: Op) -> tuple[Op | None, Op | None]:
    softmax = _sole_producer(context.operands[0], "masked_softmax", "softmax")
    return softmax, softmax and _sole_producer(softmax.operands[0], "attention_scores")


def _sole_producer(value: Value, *names: str) -> Op | None:
    """The op of these names behind `value`, if only views lie between, and each has one use."""
    while value.has_one_use and (op := value.producer):
        if op.name in names:
            return op
        # `masked_fill` expands its input even if only the mask is too small.
        is_same = op.name == "expand" and op.operands[0].type == value.type
        if not is_same and not op.has(Trait.RESHAPE):
            break
        value = op.operands[0]
    return None


register(
    Kernel(
        "attention-kernel",
        "attention",
        ("attention_context",),
        _applies,
        _rewrite,
        is_contraction=True,
    )
)

# A vector runs `along` the queries or the features. `keys` limits it to so many first tokens.
define(
    "attention",
    "query key value operands*? -> context",
    Trait.OURS,
    **SCORES | CONTEXT,
    steps=SOFTMAX_STEPS,
    vectors=POSITIVE_INT,
    rows=POSITIVE_INT,
    lanes=POWER_OF_TWO,
    along=one_of("queries", "features"),
    keys=SIZE.defaulting_to(_ALL),
)


@type_rule("attention")
def _attention(
    query: TensorType,
    key: TensorType,
    value: TensorType,
    operands: Sequence[TensorType],
    *,
    attributes: Attributes,
) -> TensorType:
    may_be_narrow = attributes["along"] == "features"
    wide = [x for x in (key, value) if not (may_be_narrow and x.dtype == FLOAT16)]
    for x in (query, *wide, *(x for x in operands if x.dtype != BOOL)):
        expect(x.dtype == FLOAT32, f"needs float32 elements, but has {x}")
    split = PackedHeads.named("query", attributes)
    (batch, queries), keys, values = (
        PackedHeads.named(name, attributes).check(x)
        for name, x in (("query", query), ("key", key), ("value", value))
    )
    with or_else(f"cannot attend from {query} to {key} and {value}"):
        if (count := attributes["keys"]) != _ALL:
            for low, high in ((0, count), (count, keys[1]), (count, values[1])):
                require(low, "<=", high)
            keys, values = (keys[0], count), (values[0], count)
        same(batch, same_sizes(keys, values)[0])
    scores = query.with_shape(batch, split.count, queries, keys[1])
    SoftmaxSteps(attributes["steps"]).check(operands, scores)
    return query.with_shape(*query.sizes[:2], split.count * split.size)


@lowers("attention")
def attention(
    query: Tensor, key: Tensor, value: Tensor, operands: list[Tensor], *, context: Context
) -> Tensor:
    given = context.attributes
    split = PackedHeads.named("query", given)
    wide = (x for x in (key, value) if x.dtype != FLOAT16 or x.type.is_empty)
    require_float32(query, *wide, *(x for x in operands if x.dtype != BOOL))
    places = split, PackedHeads.named("key", given), PackedHeads.named("value", given)
    steps, tile = SoftmaxSteps(given["steps"]), (given["rows"], given["vectors"], given["lanes"])
    kernel = ManyQueries(*places, steps, *tile)
    (batch, queries), (_, keys) = (split.batch_and_tokens(x.shape) for x in (query, key))
    inputs, is_limited = [query, key, value, *operands], given["keys"] != _ALL
    if is_limited:  # A microkernel gets its sizes from its buffers, so one is only for its length.
        inputs.append(empty([keys := given["keys"]], INT8))
    shape = (*query.shape[:2], split.count * split.size)
    products = batch * queries * keys * (2 * shape[2])
    if given["along"] == "features":
        rows, vectors, lanes = tile
        is_ragged = (
            static(queries) % rows or split.size % (vectors * lanes) or KEYS_AT_A_TIME % lanes
        )
        if is_ragged or rows * split.size > MOST_FEATURES:
            raise Error(f"has a tile that does not fit {queries} queries of {split.size} features")
        few = FewQueries(*places, steps, *tile, is_limited)
        return run_tasks("attention", inputs, shape, few, products)
    if kernel.width > most_queries(split.size, kernel.lanes):
        raise Error(f"cannot keep {kernel.width} queries of {split.size} features on the stack")
    return run_tasks("attention", inputs, shape, replace(kernel, is_limited=is_limited), products)
