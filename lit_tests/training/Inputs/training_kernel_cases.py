"""Forward and backward passes whose shapes fill no tile, each with kernels that it must get.

`kernels.py` compares them with eager, and `kernel_programs.py` finds the kernels.
"""

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F

from oneflow_iree.testing import f32

CASES = {}
PANELS, PHASES, FILTER = "weight_panels", "interleave_phases", "window_products"
DEPTHWISE = "depthwise_conv depthwise_data_grad depthwise_filter_grad"
NORM = "channel_normalization channel_normalization_grad"
POOL = "window_maximum window_maximum_grad"
BATCHES = [{"b": 1}, {"b": 5}]
IMAGES = [{"b": 1, "h": 3, "w": 4}, {"b": 3, "h": 67, "w": 30}]


def add(name, kernels, function, *inputs, slow=True, seed=lambda y: y * y + y, **options):
    def program(*given):
        given = [x.detach().requires_grad_() for x in given]
        y = function(*given)
        return y, *flow.autograd.grad(y, given, seed(y.detach()))

    CASES[name] = (kernels.split(), program, inputs, {"slow": slow, **options})


def conv(stride=1, padding=0, dilation=1, groups=1):
    def convolve(x, weight, bias=None):
        function = getattr(F, f"conv{x.ndim - 2}d")
        return function(x, weight, bias, stride, padding, dilation, groups)

    return convolve


def add_conv(name, x, weight, *window, kernels="", **options):
    kernels = f"{PANELS} packed_conv {FILTER} {kernels}"
    add(f"conv/{name}", kernels, conv(*window), f32(*x), f32(*weight), **options)


add_conv("plain", (2, 19, 9, 7), (35, 19, 3, 3), 1, 1, slow=False)
add_conv("strided", (2, 17, 9, 8), (5, 17, 3, 3), 2, 1, kernels=PHASES, slow=False)
add_conv("stem", (2, 3, 45, 30), (17, 3, 7, 7), 2, 3, kernels=f"{PHASES} interleave")
add_conv("pointwise_strided", (2, 5, 7, 6), (33, 5, 1, 1), 2, kernels=PHASES)
add_conv("padding_wider_than_the_kernel", (2, 5, 3, 4), (7, 5, 2, 1), 1, (3, 1))
add_conv("dilated", (2, 5, 11, 9), (3, 5, 2, 3), (3, 2), (4, 1), (3, 2), kernels=PHASES)
add_conv("rest_beyond_the_windows", (1, 6, 12, 7), (9, 6, 3, 2), (5, 2), 0, (2, 3), kernels=PHASES)
add_conv("groups", (2, 9, 7, 5), (51, 3, 3, 3), 2, 1, 1, 3, kernels=PHASES)
add_conv("in_parts", (3, 5, 40, 30), (7, 5, 2, 3), 1, 1)
add_conv("many_filters", (1, 70, 5, 5), (530, 70, 2, 2))
add_conv("1d", (3, 1, 17), (5, 1, 4), 3, 5, kernels=PHASES)
add_conv("3d", (2, 3, 4, 5, 7), (5, 3, 2, 3, 2), (1, 2, 3), 1, (2, 1, 1), kernels=PHASES)
add_conv("dynamic", ("b", 6, "h", "w"), (17, 6, 3, 2), 1, 1, sizes=IMAGES)
add_conv("dynamic_batch", ("b", 6, 9, 8), (17, 6, 3, 3), 2, 1, kernels=PHASES, sizes=BATCHES)
add(
    "conv/dynamic_strided", FILTER, conv(2, 1), f32("b", 6, "h", "w"), f32(7, 6, 3, 3), sizes=IMAGES
)
add("conv/pointwise", FILTER, conv(), f32(2, 37, 23, 29), f32(41, 37, 1, 1), f32(41))
WINOGRAD = "winograd_conv winograd_filter_grad"
add("conv/winograd", WINOGRAD, conv(1, (1, 2)), f32(2, 67, 23, 29), f32(73, 67, 3, 3))


def of_weight(x, weight, seed):
    weight = weight.detach().requires_grad_()
    (found,) = flow.autograd.grad(F.conv2d(x, weight, padding=1), weight, seed)
    # What an outlier's rounding adds to the taps that miss it must not be small beside it.
    return found.clamp(-100, 100), found.isnan()


def in_corners(*values):
    x = np.random.default_rng(len(values)).standard_normal((2, 70, 27, 28), np.float32) / 2
    for index, value in enumerate(values):
        x[index % 2, 69 - 17 * index, -(index % 2), -(index // 2)] = value
    return x


for name, (x, seed) in {
    "outliers": (in_corners(1e30, -3e38, 1e9, 1e6), in_corners()),
    "outliers_in_dy": (in_corners(), in_corners(1e30, 1e7, -1e9)),
    "not_finite": (in_corners(np.inf, np.nan, -np.inf), in_corners(1, 1, 1, np.inf)),
}.items():
    inputs = x, f32(70, 70, 3, 3), seed
    CASES[f"conv/winograd/{name}"] = (["winograd_filter_grad"], of_weight, inputs, {"slow": True})


def add_infinite_weight(name, x, weight, *window, kernels="mend_border", **options):
    """Where a tap that is not finite meets only padding, the input's gradient stays finite."""
    values = np.random.default_rng(0).standard_normal(weight, np.float32)
    corner = (0,) * (len(weight) - 2)
    values[(0, 0, *corner)], values[(-1, -1, *(i - 1 for i in corner))] = np.inf, np.nan

    def program(x, weight):
        y = conv(*window)(x := x.detach().requires_grad_(), weight)
        return flow.autograd.grad(y, x, flow.ones_like(y))

    inputs = f32(*x), values
    CASES[f"conv/infinite_weight/{name}"] = (kernels.split(), program, inputs, options)


add_infinite_weight("plain", (2, 19, 5, 4), (7, 19, 3, 3), 1, 1)
add_infinite_weight("no_padding", (1, 3, 6, 5), (4, 3, 2, 3), 1, 0, (2, 1), slow=True)
add_infinite_weight("strided", (2, 6, 9, 8), (4, 3, 3, 5), 2, 1, 1, 2, slow=True)
add_infinite_weight("rest", (1, 2, 12, 7), (3, 2, 3, 2), (5, 2), 0, (2, 3), slow=True)
add_infinite_weight("1d", (3, 1, 17), (5, 1, 4), 3, 0, slow=True)
add_infinite_weight("winograd", (2, 67, 23, 29), (73, 67, 3, 3), 1, 1, slow=True)
add_infinite_weight("dynamic", ("b", 6, "h", "w"), (5, 6, 3, 2), 1, 1, sizes=IMAGES, slow=True)
add_infinite_weight("depthwise", (2, 5, 6, 7), (5, 1, 3, 3), 2, 1, 1, 5, kernels="", slow=True)


def add_depthwise(name, x, kernel, *window, kernels=DEPTHWISE, **options):
    weight = f32(x[1], 1, *kernel)
    add(f"depthwise/{name}", kernels, conv(*window, groups=x[1]), f32(*x), weight, **options)


add_depthwise("strided", (2, 83, 19, 17), (3, 3), 2, 1, slow=False)
add_depthwise("dilated", (2, 5, 8, 11), (3, 2), (1, 3), (4, 3), (3, 1))
add_depthwise("wide", (1, 17, 4, 23), (2, 13), (1, 2), (0, 5))
add_depthwise("dynamic", ("b", 5, "h", "w"), (3, 3), 2, 1, kernels=DEPTHWISE[15:], sizes=IMAGES)


def pool(*window, **options):
    """A pool goes channels-last only after a convolution. This one keeps the channels apart."""

    def pooled(x):
        ones = flow.ones(x.shape[1], 1, 1, 1)
        return F.max_pool2d(F.conv2d(x, ones, groups=x.shape[1]), *window, **options)

    return pooled


TIES = np.random.default_rng(0).integers(-3, 0, (2, 67, 8, 9)).astype(np.float32)
NOT_FINITE = TIES[:, :3].copy()
NOT_FINITE[0, 0, 0, 0] = NOT_FINITE[0, 1, 3, 3] = NOT_FINITE[0, 1, 3, 4] = np.nan
NOT_FINITE[1, 2, :4, :4], NOT_FINITE[1, 2, 6, 5] = -np.inf, np.inf
add("max_pool/ties", POOL, pool(3, 2, 1, ceil_mode=True), TIES, slow=False)
add("max_pool/not_finite", POOL, pool(3, 2, 1), NOT_FINITE, seed=flow.ones_like)
add("max_pool/dilated", POOL, pool((3, 2), (1, 3), 1, (2, 1)), f32(2, 5, 7, 9, high=-1))
add("max_pool/dynamic", "window_maximum_grad", pool(3, 2, 1), f32("b", 3, "h", "w"), sizes=IMAGES)


def norm(x, gamma, beta):
    return flow._C.normalization(x, None, None, gamma, beta, is_training=True)


def in_float64(*arrays):
    """Eager's sums drift in float32, and it takes the variance from the mean of the squares."""
    found = CASES["norm/ragged"][1](*(flow.tensor(np.float64(x)) for x in arrays))
    return tuple(np.float32(x.numpy()) for x in found)


def add_norm(name, x, **options):
    add(f"norm/{name}", NORM, norm, x, f32(x.shape[1], low=1, high=2), f32(x.shape[1]), **options)


add_norm("ragged", f32(37, 19), slow=False)
add_norm("one_channel", f32(9, 1))
add_norm("many_parts", f32(9001, 100), expected=in_float64)
add_norm("large_mean", np.float32(80_000 + np.arange(64).reshape(16, 4) ** 2), expected=in_float64)
add_norm("dynamic", f32("b", 21), sizes=[{"b": 3}, {"b": 300}])


def block(activation):
    def layers(x, first, gamma, beta, second, third):
        y = activation(norm(F.conv2d(x, first, padding=1), gamma, beta))
        y = activation(norm(F.conv2d(y, second), beta, gamma) + y)
        return F.conv2d(y, third, stride=2, padding=1)

    return layers


BLOCK = f32(2, 5, 9, 8), f32(19, 5, 3, 3), f32(19), f32(19), f32(19, 19, 1, 1), f32(7, 19, 3, 3)
add("block/relu", f"{NORM} {PHASES}", block(flow.relu), *BLOCK)
add("block/hardtanh", f"{NORM} {PHASES}", block(flow.nn.Hardtanh(-0.5, 1.0)), *BLOCK)
