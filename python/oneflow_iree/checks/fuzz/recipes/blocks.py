"""The blocks that networks are made of, which our fusions and kernels are written for.

None is registered: only a program that is a network asks for them.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from oneflow_iree.checks.fuzz.draft import Draft, Operand, Recipe, need
from oneflow_iree.checks.fuzz.recipes.contractions import attention_of

_WIDTHS = (3, 8, 12, 16, 20, 24, 32, 33, 48, 64)
_FLOAT32 = ("float32",)


def _image(d: Draft) -> Operand:
    if d.focus:
        return d.operand(_FLOAT32, least=4, most=4)
    sides = (d.between(5, 20) for _ in range(2))
    return d.new((d.choice(1, 1, 2), d.choice(*_WIDTHS), *sides), "float32")


def _tokens(d: Draft) -> Operand:
    if d.focus:
        return d.operand(_FLOAT32, least=3, most=3)
    return d.new((d.choice(1, 1, 2, 3), d.between(1, 40), d.choice(*_WIDTHS)), "float32")


def _weight(d: Draft, *shape: int, low: float | None = None, high: float = 0) -> Operand:
    """By default it is scaled so that a layer's results are as large as its operand."""
    bound = round(math.sqrt(3 / math.prod(shape[1:])), 3)
    limits = (-bound, bound) if low is None else (low, high)
    return d.new(shape, "float32", *limits, is_weight=d.chance(0.97))


def _bias(d: Draft, width: int) -> Operand | None:
    return _weight(d, width, low=-0.5, high=0.5) if d.chance(0.7) else None


def _activated(d: Draft, x: str) -> str:
    return f"F.{d.choice('relu', 'relu', 'relu6', 'silu', 'gelu', 'hardswish')}({x})"


def _convolved(
    d: Draft, x: str, widths: tuple[int, int], kernel: int, stride: int = 1, groups: int = 1
) -> str:
    """With a batch norm, more often than not."""
    before, after = widths
    weight = _weight(d, after, before // groups, kernel, kernel)
    window = f"stride={stride}, padding={kernel // 2}, groups={groups}"
    if d.chance(0.3):
        return f"F.conv2d({x}, {weight}, {_bias(d, after)}, {window})"
    mean, beta = (_weight(d, after, low=-0.5, high=0.5) for _ in range(2))
    variance, gamma = (_weight(d, after, low=0.5, high=1.5) for _ in range(2))
    statistics = f"{mean}, {variance}, {gamma}, {beta}, axis=1, is_training=False"
    return f"flow._C.normalization(F.conv2d({x}, {weight}, None, {window}), {statistics})"


def _linear(d: Draft, x: str, before: int, after: int) -> str:
    return f"F.linear({x}, {_weight(d, after, before)}, {_bias(d, after)})"


def _normalised(d: Draft, x: str, width: int) -> str:
    gamma, beta = _weight(d, width, low=0.5, high=1.5), _weight(d, width, low=-0.5, high=0.5)
    return f"F.layer_norm({x}, ({width},), {gamma}, {beta})"


def residual(d: Draft) -> str:
    x = _image(d)
    width, inner, stride = x.shape[1], d.choice(*_WIDTHS), d.choice(1, 1, 2)
    first = _activated(d, _convolved(d, x.code, (width, inner), d.choice(1, 3), stride))
    shortcut = x.code if stride == 1 else _convolved(d, x.code, (width, width), 1, stride)
    return f"t = {first}; ({_convolved(d, 't', (inner, width), 3)} + {shortcut}).relu()"


def inverted_residual(d: Draft) -> str:
    x = _image(d)
    width, stride = x.shape[1], d.choice(1, 1, 2)
    inner = width * d.between(1, 3)
    expanded = _activated(d, _convolved(d, x.code, (width, inner), 1))
    depthwise = _activated(d, _convolved(d, "t", (inner, inner), d.choice(3, 3, 5), stride, inner))
    projected = _convolved(d, "t", (inner, width), 1) + f" + {x}" * (stride == 1)
    return f"t = {expanded}; t = {depthwise}; {projected}"


def squeeze_and_excite(d: Draft) -> str:
    x = _image(d)
    width, inner = x.shape[1], d.between(1, 8)
    pooled = d.choice(f"F.adaptive_avg_pool2d({x}, 1)", f"{x}.mean((2, 3), keepdim=True)")
    squeezed = _activated(d, _convolved(d, pooled, (width, inner), 1))
    gate = d.choice("sigmoid", "hardsigmoid")
    return f"t = {squeezed}; {x} * F.{gate}({_convolved(d, 't', (inner, width), 1)})"


def branches(d: Draft) -> str:
    x = _image(d)
    widths = [(x.shape[1], d.choice(*_WIDTHS)) for _ in range(2)]
    parts = [_activated(d, _convolved(d, x.code, y, d.choice(1, 3, 5))) for y in widths]
    parts.append(d.choice(x.code, f"F.{d.choice('max', 'avg')}_pool2d({x}, 3, 1, 1)"))
    return f"flow.cat([{', '.join(parts)}], 1)"


def feed_forward(d: Draft) -> str:
    x = _tokens(d)
    width, inner = x.shape[-1], d.choice(*_WIDTHS) * d.between(1, 3)
    need(width > 2)  # A layer norm of fewer elements magnifies any rounding error.
    is_first = d.chance()
    hidden = _linear(d, _normalised(d, x.code, width) if is_first else x.code, width, inner)
    gate = f" * {_linear(d, x.code, width, inner)}" if d.chance(0.25) else ""
    total = f"{x} + {_linear(d, 't', inner, width)}"
    last = total if is_first else _normalised(d, total, width)
    return f"t = {_activated(d, hidden)}{gate}; {last}"


def self_attention(d: Draft) -> str:
    x = _tokens(d)
    steps, width = attention_of(d, x)
    return f"{steps.replace('; ', '; t = ')}; {x} + {_linear(d, 't', width, x.shape[-1])}"


def _blocks(*shares: tuple[Callable[[Draft], str], int]) -> tuple[Recipe, ...]:
    return tuple(Recipe(write.__name__, write, share, False) for write, share in shares)


NETWORKS = (
    _blocks((residual, 3), (inverted_residual, 3), (squeeze_and_excite, 1), (branches, 1)),
    _blocks((feed_forward, 3), (self_attention, 2)),
)
"""The blocks of a convolutional network, and those of a transformer."""
