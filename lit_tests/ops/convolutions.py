# REQUIRES: oneflow
# RUN: %differential %s
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import case, f32, f64, seeded


def conv2d(name, *args, size=(9, 8), **attributes):
    layer = seeded(nn.Conv2d(*args, **attributes))
    case(f"conv2d/{name}", layer, f32(2, layer.in_channels, *size), ops="conv2d")


def then(name, *layers, shape=(2, 3, 8, 7)):
    case(f"conv2d/then/{name}", seeded(nn.Sequential(nn.Conv2d(3, 4, 3), *layers)), f32(*shape))


def by_channels_first(x, weight):
    x, weight = (flow.tensor(array).permute(0, 3, 1, 2) for array in (x, weight))
    return flow.nn.functional.conv2d(x, weight, padding=1).permute(0, 2, 3, 1).numpy()


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


conv2d("plain", 3, 5, 3)
conv2d("no_bias", 3, 5, 3, bias=False)
conv2d("padding", 3, 5, 3, padding=(1, 2))
conv2d("stride", 3, 5, 3, stride=(2, 3), padding=1)
conv2d("stride_leaves_a_rest", 3, 5, 2, stride=4)
conv2d("dilation", 3, 5, 3, dilation=(2, 3), padding=2)
conv2d("oblong", 3, 5, (1, 4))
conv2d("pointwise", 6, 5, 1)
conv2d("pointwise_strided", 6, 5, 1, stride=2)
conv2d("pointwise_padded", 6, 5, 1, padding=1)
conv2d("one_pixel", 3, 5, 3, size=(3, 3))
conv2d("one_pixel_strided", 3, 5, 1, stride=2, size=(2, 2))
conv2d("one_channel", 1, 1, 3)
conv2d("groups", 6, 9, 3, groups=3, stride=2, padding=1)
conv2d("groups_of_one_filter", 6, 3, 3, groups=3)
conv2d("groups_pointwise", 6, 4, 1, groups=2)
conv2d("depthwise", 8, 8, 3, groups=8, padding=1)
conv2d("depthwise_strided", 5, 5, 3, groups=5, stride=2, dilation=2)
conv2d("depthwise_multiplier", 3, 6, 3, groups=3)
case("conv2d/weight_is_input", flow.nn.functional.conv2d, f32(1, 3, 5, 5), f32(4, 3, 2, 2), f32(4))
case("conv2d/float64", flow.nn.functional.conv2d, f64(1, 3, 5, 5), f64(4, 3, 2, 2))
# Eager's channels-last kernel scrambles its result, so its channels-first one is the reference.
case(
    "conv2d/channels_last",
    lambda x, w: flow._C.conv2d(x, w, None, 1, 1, 1, 1, "channels_last"),
    f32(2, 5, 6, 3),
    f32(4, 3, 2, 3),
    expected=by_channels_first,
)
case(
    "conv1d", seeded(nn.Conv1d(4, 6, 3, stride=2, padding=1, groups=2)), f32(2, 4, 11), ops="conv1d"
)
case("conv3d", seeded(nn.Conv3d(2, 3, (2, 3, 2), padding=1)), f32(1, 2, 3, 4, 5), ops="conv3d")

WINDOWS = {
    "dilation": {"dilation": 2, "padding": 1},
    "groups": {"groups": 2, "stride": 2},
    "depthwise": {"groups": 4, "padding": 1, "dilation": 2},
    "padding_wider_than_the_kernel": {"padding": 3, "stride": 3},
}
for rank, size in {1: (11,), 3: (4, 5, 6)}.items():
    op, layer = f"conv{rank}d", getattr(nn, f"Conv{rank}d")
    for name, window in WINDOWS.items():
        case(f"{op}/{name}", seeded(layer(4, 4, 2, **window)), f32(2, 4, *size), slow=True)
    case(f"{op}/pointwise", seeded(layer(4, 3, 1)), f32(2, 4, *size), slow=True)
    case(
        f"{op}/float64",
        lambda x, w, op=op: getattr(flow.nn.functional, op)(x, w, groups=2),
        f64(1, 4, *size),
        f64(6, 2, *[2] * rank),
        slow=True,
    )
case(
    "conv2d/depthwise_float64",
    lambda x, w: flow.nn.functional.conv2d(x, w, padding=1, groups=3),
    f64(1, 3, 5, 6),
    f64(3, 1, 3, 3),
    slow=True,
)
case(
    "conv2d/same_padding",
    seeded(nn.Conv2d(3, 4, (3, 5), padding="same", dilation=2)),
    f32(1, 3, 7, 8),
    slow=True,
)

# Each op that takes a convolution's layout, and each fold into a convolution.
then("batch_norm", nn.BatchNorm2d(4), nn.ReLU())
then("relu_and_batch_norm", nn.ReLU(), nn.BatchNorm2d(4))
then("pad_and_conv", nn.ZeroPad2d((1, 1, 2, 2)), nn.Conv2d(4, 2, 3, padding=1))
then("uneven_pad_and_conv", nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(4, 2, 3, stride=2))
then("nonzero_pad_and_conv", nn.ConstantPad2d(1, 2.0), nn.Conv2d(4, 2, 3))
then("max_pool", nn.MaxPool2d(3, 2, 1))
then("max_pool_with_indices", nn.MaxPool2d(2, return_indices=True))
then("avg_pool", nn.AvgPool2d(3, 2, 1, count_include_pad=False))
then("adaptive_pool", nn.AdaptiveAvgPool2d((4, 2)), nn.Flatten())
then("concat", Apply(lambda x: flow.cat([x, x * 2], 1)))
then("slice", Apply(lambda x: x[:, 1:, ::2]))
then("mean", Apply(lambda x: (x.mean([2, 3]), x * x.mean([1], keepdim=True))))
then("lower_rank_operand", Apply(lambda x: x * flow.tensor([1.0, 2.0, 3.0, 4.0, 5.0])))

for name, program in {
    "after_crop": lambda x, w: F.conv2d(F.pad(x, (-1,) * 4), w, padding=1),
    "many_phases": lambda x, w: F.conv2d(x, w, stride=4),
    "stride_past_the_image": lambda x, w: F.conv2d(x[..., :2, :2], w, stride=3, padding=1),
}.items():
    case(f"conv2d/{name}", program, f32(1, 8, 9, 9), f32(8, 8, 4, 4), slow=True)
case(
    "conv2d/after_dynamic_pad",
    lambda x, w: F.conv2d(F.pad(x, (len(x),) * 4), w),
    *(f32("n", 8, 4, 4), f32(8, 8, 3, 3)),
    sizes=[{"n": 2}, {"n": 1}],
    slow=True,
)
