"""ViT: an encoder over an image's patches, whose norms come before each block."""

from __future__ import annotations

from functools import partial

import oneflow as flow
from oneflow import Tensor, nn

from oneflow_iree.models.transformers.blocks import Attention, FeedForward
from oneflow_iree.models.transformers.config import VisionConfig
from oneflow_iree.models.transformers.inputs import check_image


class VisionTransformer(nn.Module):
    def __init__(self, config: VisionConfig) -> None:
        super().__init__()
        self.config = config
        size, patch = config.hidden_size, config.patch_size
        self.class_token = nn.Parameter(flow.zeros(1, 1, size))
        self.patches = nn.Conv2d(config.image_shape[0], size, patch, stride=patch)
        self.encoder = Encoder(config)
        if config.head == "image":
            self.classifier = nn.Linear(size, config.labels)

    def forward(self, pixel_values: Tensor) -> Tensor:
        check_image(self.config, pixel_values)
        patches = self.patches(pixel_values.to(flow.float32)).flatten(2).transpose(1, 2)
        batch, _, size = patches.shape
        hidden = self.encoder(flow.cat([self.class_token.expand(batch, 1, size), patches], dim=1))
        return self.classifier(hidden[:, 0]) if self.config.head == "image" else hidden


class Encoder(nn.Module):
    def __init__(self, config: VisionConfig) -> None:
        super().__init__()
        self.positions = nn.Parameter(flow.zeros(1, config.tokens, config.hidden_size))
        self.layers = nn.Sequential(*(Layer(config) for _ in range(config.encoder.layers)))
        self.norm = nn.LayerNorm(config.hidden_size, eps=config.epsilon)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(self.layers(tokens + self.positions))


class Layer(nn.Module):
    def __init__(self, config: VisionConfig) -> None:
        super().__init__()
        size, stack = config.hidden_size, config.encoder
        norm = partial(nn.LayerNorm, size, eps=config.epsilon)
        self.attention = PreNormAttention(
            size, stack.heads, norm(), has_qkv_bias=config.has_qkv_bias
        )
        self.feed_forward = PreNormFeedForward(size, stack.inner_size, config.activation, norm())

    def forward(self, x: Tensor) -> Tensor:
        return self.feed_forward(self.attention(x))


class PreNormAttention(Attention):
    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        normed = self.norm(x)
        return self.attend(normed, normed, normed, None) + x


class PreNormFeedForward(FeedForward):
    def forward(self, x: Tensor) -> Tensor:
        return self.transform(self.norm(x)) + x
