"""Attention and its two products, which take their heads straight from packed tensors."""

from dataclasses import dataclass

from oneflow_iree.ir.ops.attention import BATCH_MAJOR
from oneflow_iree.ir.ops.kernels import widest_attention
from oneflow_iree.ir.types import BOOL, FLOAT32
from oneflow_iree.lowering.builder import (
    Read,
    Tensor,
    generate,
    loops,
    materialized,
    reshape,
    slice_axes,
    static,
    transpose,
)
from oneflow_iree.lowering.builder.kernels import run_kernel
from oneflow_iree.lowering.builder.tensors import differ
from oneflow_iree.lowering.kernels.attention import Attention, Heads
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.lowering.rules.fused_layers import SoftmaxSteps, require_floats
from oneflow_iree.lowering.rules.kernels import require_float32
from oneflow_iree.lowering.rules.matmuls import matmul
from oneflow_iree.support.errors import Error


@dataclass(frozen=True)
class _Heads:
    count: int
    size: int
    layout: str

    def check(self, packed: Tensor, offset: int, stride: int) -> None:
        if packed.rank != 3:
            raise Error(f"needs a packed tensor of rank 3, not {packed.type}")
        width = self.count * stride
        if max(width, offset + width - stride + self.size) > static(packed.shape[2]):
            raise Error(
                f"cannot find {self.count} heads of {self.size} features, {stride} apart and from"
                f" {offset} on, in {packed.type}"
            )

    def of(self, packed: Tensor, offset: int, stride: int, scale: float = 1) -> Tensor:
        """The heads as [batch, head, token, feature]."""
        self.check(packed, offset, stride)
        *rows, features = packed.shape
        width = self.count * stride
        start = min(offset, static(features) - width)
        part = reshape(
            slice_axes(packed, [0, 0, start], [*rows, width]), [*rows, self.count, stride]
        )
        if width == features == self.count * self.size:
            # IREE would move the split into the projection, which then runs several times slower.
            part = reshape(materialized(packed), part.shape)
        part = slice_axes(part, [0, 0, 0, offset - start], [*rows, self.count, self.size])
        first, second, head, feature = source = loops(*part.shape)
        batch, token = (first, second) if self.layout == BATCH_MAJOR else (second, first)
        over = [batch, head, token, feature]
        return generate(over, [Read(part, *source)], lambda x: x if scale == 1 else x * scale)

    def merged(self, by_head: Tensor) -> Tensor:
        by_token = transpose(by_head, [0, 2, 1, 3] if self.layout == BATCH_MAJOR else [2, 0, 1, 3])
        return reshape(by_token, [*by_token.shape[:2], self.count * self.size])


@lowers("attention_scores")
def attention_scores(
    query: Tensor,
    key: Tensor,
    *,
    heads: int,
    head_size: int,
    layout: str,
    query_offset: int,
    query_stride: int,
    query_scale: float,
    key_offset: int,
    key_stride: int,
    key_scale: float,
) -> Tensor:
    require_floats(query, key)
    split = _Heads(heads, head_size, layout)
    queries = split.of(query, query_offset, query_stride, query_scale)
    keys = split.of(key, key_offset, key_stride, key_scale)
    if differ(queries.shape[0], keys.shape[0]):
        raise Error(f"needs one batch size in {query.type} and {key.type}")
    return matmul(queries, keys, transpose_b=True)


@lowers("attention_context")
def attention_context(
    weights: Tensor,
    value: Tensor,
    *,
    heads: int,
    head_size: int,
    layout: str,
    value_offset: int,
    value_stride: int,
) -> Tensor:
    require_floats(weights, value)
    split = _Heads(heads, head_size, layout)
    values = split.of(value, value_offset, value_stride)
    batch, _, tokens, _ = values.shape
    given = (*weights.shape[:2], *weights.shape[3:])
    if weights.rank != 4 or any(map(differ, given, (batch, heads, tokens))):
        raise Error(f"cannot apply the weights {weights.type} to {heads} heads of {value.type}")
    return split.merged(matmul(weights, values))


@lowers("attention")
def attention(
    query: Tensor, key: Tensor, value: Tensor, operands: list[Tensor], *, context: Context
) -> Tensor:
    given = context.attributes
    split = _Heads(given["heads"], given["head_size"], given["layout"])
    require_float32(query, key, value, *(x for x in operands if x.dtype != BOOL))

    def heads_in(packed: Tensor, name: str) -> Heads:
        offset, stride = given[f"{name}_offset"], given[f"{name}_stride"]
        split.check(packed, offset, stride)
        return Heads(offset, stride, given.get(f"{name}_scale", 1))

    places = heads_in(query, "query"), heads_in(key, "key"), heads_in(value, "value")
    steps, tile = SoftmaxSteps(given["steps"]), (given["rows"], given["vectors"], given["lanes"])
    kernel = Attention(split.count, split.size, split.layout, *places, steps, *tile)
    if kernel.width > widest_attention(split.size):
        raise Error(f"cannot keep {kernel.width} queries of {split.size} features on the stack")
    (batch, queries), (key_batch, keys) = (kernel.batch_and_tokens(x.shape) for x in (query, key))
    if differ(batch, key_batch) or any(map(differ, key.shape[:2], value.shape[:2])):
        raise Error(f"cannot attend from {query.type} to {key.type} and {value.type}")
    steps.check(operands, (batch, split.count, queries, keys), FLOAT32)
    shape = (*query.shape[:2], split.count * split.size)
    inputs, products = [query, key, value, *operands], batch * queries * keys * (2 * shape[2])
    workgroups = kernel.workgroups(shape)
    return run_kernel("attention", inputs, shape, FLOAT32, workgroups, kernel, products)
