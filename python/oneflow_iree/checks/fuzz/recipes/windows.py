"""Convolutions, pools, resizing and sampling."""

from __future__ import annotations

from dataclasses import dataclass

from oneflow_iree.checks.fuzz.draft import Draft, Extremes, Operand, need, recipe

_LINEAR_MODES = {3: ["linear"], 4: ["bilinear", "bicubic"], 5: ["trilinear"]}


@dataclass(frozen=True)
class _Window:
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    counts: tuple[int, ...]
    """The number of windows along each axis."""

    def __str__(self) -> str:
        return f"stride={self.stride}, padding={self.padding}, dilation={self.dilation}"


def _window(d: Draft, sizes: tuple[int, ...], dilates: bool = True) -> _Window:
    """A window that fits in the input, since eager aborts on any other."""
    axes, is_pointwise = [], d.chance(0.15)
    for size in sizes:
        while True:
            kernel = 1 if is_pointwise else d.choice(1, 2, 3, 3, 3, 5 if len(sizes) < 3 else 2)
            stride, padding = d.choice(1, 1, 2, 2, 3), d.between(0, kernel // 2)
            dilation = d.choice(1, 1, 1, 2) if dilates else 1
            if (room := size + 2 * padding - dilation * (kernel - 1) - 1) >= 0:
                break
        axes.append((kernel, stride, padding, dilation, room // stride + 1))
    return _Window(*zip(*axes, strict=True))


def _image(d: Draft) -> Operand:
    return d.operand(least=4, most=4) if d.chance(0.4) else d.operand(least=3, most=5)


@recipe(8, extremes=Extremes.NOT_FINITE)
def convolution(d: Draft) -> str:
    x = _image(d)
    window, channels = _window(d, x.shape[2:]), x.shape[1]
    groups = d.choice(1, 1, 1, channels, d.factored(channels, 2)[0])
    filters = d.choice(channels, groups * (d.size() if groups == 1 else d.between(1, 3)))
    weight = d.weight((filters, channels // groups, *window.kernel), x.dtype)
    bias = d.weight((filters,), x.dtype) if d.chance() else None
    return f"F.conv{x.rank - 2}d({x}, {weight}, {bias}, {window}, groups={groups})"


@recipe(2, exact=True, extremes=Extremes.ALL)
def even_zero_pad(d: Draft) -> str:
    x = _image(d)
    amounts = [amount for _ in x.shape[2:] for amount in [d.between(0, 2)] * 2]
    return f"F.pad({x}, {tuple(amounts)})"


@recipe(3, extremes=Extremes.NOT_FINITE)
def transposed_convolution(d: Draft) -> str:
    x = d.operand(least=3, most=5)
    need(x.array.size < 5000)
    window, channels = _window(d, x.shape[2:], dilates=False), x.shape[1]
    axes = zip(x.shape[2:], window.kernel, window.stride, window.padding, strict=True)
    need(all((size - 1) * stride + kernel > 2 * pad for size, kernel, stride, pad in axes))
    groups = d.choice(1, 1, d.factored(channels, 2)[0])
    weight = d.weight((channels, d.between(1, 5), *window.kernel), x.dtype)
    zeros = (0,) * (x.rank - 2)
    options = f"{window}, output_padding={zeros}, groups={groups}"
    return f"F.conv_transpose{x.rank - 2}d({x}, {weight}, None, {options})"


@recipe(6, exact=True, extremes=Extremes.ORDERED)
def max_pool(d: Draft) -> str:
    x = _image(d)
    rank, window = x.rank - 2, _window(d, x.shape[2:], dilates=False)
    sizes = tuple(d.between(1, min(size, 7)) for size in x.shape[2:])
    options = f"{window.kernel}, {window.stride}, {window.padding}"
    pool = f"F.max_pool{rank}d({x}, {options}"
    unpool = f"F.max_unpool{rank}d(*t, {options}, output_size={x.shape})"
    return d.choice(
        f"{pool}, ceil_mode={d.chance(0.3)})",
        f"{pool}, return_indices=True)",
        f"t = {pool}, return_indices=True); {unpool}",
        f"nn.AdaptiveMaxPool{rank}d({sizes}, return_indices={d.chance(0.3)})({x})",
    )


@recipe(6, extremes=Extremes.NOT_FINITE)
def average_pool(d: Draft) -> str:
    x = _image(d)
    rank, window = x.rank - 2, _window(d, x.shape[2:], dilates=False)
    sizes = d.choice((1,) * rank, tuple(d.between(1, min(size, 7)) for size in x.shape[2:]))
    options = f"ceil_mode={d.chance(0.3)}, count_include_pad={d.chance()}"
    return d.choice(
        f"nn.AvgPool{rank}d({window.kernel}, {window.stride}, {window.padding}, {options})({x})",
        f"nn.AdaptiveAvgPool{rank}d({sizes})({x})",
    )


@recipe(2)
def channels_last_pool(d: Draft) -> str:
    x = d.operand(least=4, most=4)
    window = _window(d, x.shape[1:3], dilates=False)
    start, end = f"{x}, {window.kernel}, {window.stride}", 'data_format="channels_last"'
    return d.choice(
        f"flow._C.max_pool2d({start}, {window.padding}, return_indices=False, {end})[0]",
        f'flow._C.avg_pool2d_nhwc({start}, "same_upper", (0, 0), (0, 0), {end})',
    )


@recipe(2, extremes=Extremes.NOT_FINITE)
def patches(d: Draft) -> str:
    x = d.operand(least=4, most=4)
    window = _window(d, x.shape[2:])
    unfolded = f"nn.Unfold({window.kernel}, {window})({x})"
    return d.choice(unfolded, f"nn.Fold({x.shape[2:]}, {window.kernel}, {window})({unfolded})")


@recipe(6)
def resize(d: Draft) -> str:
    x = d.operand(least=3, most=5)
    mode = d.choice("nearest", *_LINEAR_MODES[x.rank])
    sizes = tuple(d.between(1, min(2 * size + 1, 40)) for size in x.shape[2:])
    target = d.choice(f"size={sizes}", f"scale_factor={d.choice(2, 1.5)}")
    aligned = "" if mode == "nearest" else f", align_corners={d.chance()}"
    return f'F.interpolate({x}, {target}, mode="{mode}"{aligned})'


@recipe(2)
def sampling(d: Draft) -> str:
    x = d.operand(least=4, most=5)
    batch, rank = x.shape[0], x.rank - 2
    sizes = tuple(d.between(2, 6) for _ in range(rank))
    theta = d.weight((batch, rank, rank + 1), x.dtype)
    grid = d.choice(
        d.new((batch, *sizes, rank), x.dtype, -1.3, 1.3).code,
        f"F.affine_grid({theta}, {(*x.shape[:2], *sizes)})",
    )
    mode = d.choice("nearest", "bilinear", "bicubic" if rank == 2 else "bilinear")
    padding = d.choice("zeros", "border", "reflection")
    return f'F.grid_sample({x}, {grid}, "{mode}", "{padding}", {d.chance()})'


@recipe(1)
def deformable_convolution(d: Draft) -> str:
    x = d.operand(least=4, most=4)
    batch, channels, *sizes = x.shape
    kernel = d.between(1, min(*sizes, 3))
    offsets = d.other((batch, 2 * kernel**2, *(size - kernel + 1 for size in sizes)), x.dtype)
    weight = d.weight((d.between(1, 5), channels, kernel, kernel), x.dtype)
    return f"F.deform_conv2d({x}, {offsets}, {weight}, None)"
