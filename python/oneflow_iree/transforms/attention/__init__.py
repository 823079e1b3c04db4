"""Fusions for transformers, in the order in which they run."""

from collections.abc import Callable

from oneflow_iree.ir import Graph
from oneflow_iree.transforms.attention.fuse_attention import fuse_attention
from oneflow_iree.transforms.attention.fuse_bias_gelu import fuse_bias_gelu
from oneflow_iree.transforms.attention.fuse_layer_norm import fuse_layer_norm
from oneflow_iree.transforms.attention.fuse_softmax import fuse_softmax
from oneflow_iree.transforms.attention.pack_qkv import pack_projections

FUSIONS: dict[str, Callable[[Graph], None]] = {
    "pack-qkv": pack_projections,
    "fuse-attention": fuse_attention,
    "fuse-softmax": fuse_softmax,
    "fuse-layer-norm": fuse_layer_norm,
    "fuse-bias-gelu": fuse_bias_gelu,
}
