# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import case, f32, f64, seeded

# Each op, with its mode and the spatial sizes of its input.
OPS = {
    "nearest_1d": ("nearest", (7,)),
    "nearest_2d": ("nearest", (7, 6)),
    "nearest_3d": ("nearest", (5, 4, 6)),
    "linear_1d": ("linear", (7,)),
    "bilinear_2d": ("bilinear", (7, 6)),
    "bicubic_2d": ("bicubic", (7, 6)),
    "trilinear_3d": ("trilinear", (5, 4, 6)),
}


def resize(op, name, x=None, slow=True, **arguments):
    mode, sizes = OPS[op]
    for key, value in arguments.items():
        if isinstance(value, tuple):
            arguments[key] = value[: len(sizes)] if len(sizes) > 1 else value[0]
    case(
        f"{op}/{name}",
        lambda x: F.interpolate(x, mode=mode, **arguments),
        f32(2, 3, *sizes) if x is None else x,
        ops=f"upsample_{op}",
        slow=slow,
    )


def with_infinity(*shape):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    x.flat[x.size // 2] = np.inf
    return x


for op, (mode, sizes) in OPS.items():
    pixel = f32(2, 3, *[1] * len(sizes))
    resize(op, "uneven_scale", scale_factor=(1.7, 0.6, 2.3), slow=False)
    resize(op, "to_one", size=1, slow=len(sizes) != 2)
    resize(op, "double", scale_factor=2, slow="nearest" not in op)
    resize(op, "size", size=(11, 4, 9), slow=op not in ("nearest_2d", "bilinear_2d"))
    resize(op, "downscale", scale_factor=0.45)
    resize(op, "from_one", pixel, size=(3, 4, 2))
    resize(op, "scale_keeps_the_size", scale_factor=1.13, slow="linear" not in op)
    resize(op, "recomputed_scale", scale_factor=1.7, recompute_scale_factor=True)
    resize(op, "float64", f64(1, 2, *sizes), scale_factor=1.7)
    resize(op, "infinity", with_infinity(1, 1, *sizes), scale_factor=3)
    if mode != "nearest":
        resize(op, "aligned", size=(11, 4, 9), align_corners=True, slow=False)
        resize(op, "aligned/scale", scale_factor=(1.7, 0.6, 2.3), align_corners=True)
        resize(op, "aligned/to_one", size=1, align_corners=True, slow=op != "bilinear_2d")
        resize(op, "aligned/from_one", pixel, size=(3, 4, 2), align_corners=True)

resize("nearest_2d", "one_axis", scale_factor=(1, 4))
resize("nearest_2d", "half", scale_factor=0.5)
resize("bilinear_2d", "one_axis", size=(7, 13))
# Positions are rounded to float32 in some kernels and not in others, which shows on long axes.
resize("nearest_1d", "rounding", f32(1, 1, 6), scale_factor=41, slow=False)
resize("nearest_3d", "rounding", f32(1, 1, 6, 1, 2), scale_factor=(41, 1, 47), slow=False)
resize("nearest_2d", "long", f32(1, 1, 2, 3001), size=(3, 7919))
resize("linear_1d", "long", f32(1, 1, 3001), size=7919, slow=False)
resize("bilinear_2d", "long", f32(1, 1, 2, 3001), size=(3, 7919), slow=False)
resize("bicubic_2d", "long", f32(1, 1, 2, 3001), size=(3, 7919))
resize("trilinear_3d", "long", f32(1, 1, 1, 2, 3001), size=(2, 3, 7919))
resize("bilinear_2d", "segmentation_head", f32(1, 21, 28, 28), size=(224, 224))

IMAGE = f32(2, 3, 7, 6)
case("area/size", lambda x: F.interpolate(x, size=(3, 4), mode="area"), IMAGE, slow=True)
case("area/scale", lambda x: F.interpolate(x, scale_factor=1.5, mode="area"), IMAGE, slow=True)
case("area/to_one", lambda x: F.interpolate(x, size=1, mode="area"), f32(2, 3, 7), slow=True)
case("module/nearest", nn.UpsamplingNearest2d(scale_factor=3), IMAGE, slow=True)
case("module/bilinear", nn.UpsamplingBilinear2d(scale_factor=2), IMAGE, slow=True)
case("no_channels", lambda x: F.interpolate(x, scale_factor=2), f32(2, 0, 3, 3), slow=True)
case(
    "size_without_scales",
    lambda x: flow._C.upsample_bilinear_2d(x, output_size=(4, 9)),
    IMAGE,
    slow=True,
)
for mode in ("nearest", "bilinear", "bicubic"):
    layers = nn.Conv2d(3, 4, 3), nn.Upsample(scale_factor=2, mode=mode), nn.Conv2d(4, 2, 3)
    case(f"between_convolutions/{mode}", seeded(nn.Sequential(*layers)), IMAGE, slow=True)

# IREE vectorises a gather differently when a transpose is fused into it, or an axis has size 1.
for mode in ("nearest", "bilinear"):
    for shape in [(1, 32, 16, 24), (1, 1, 16, 1), (1, 16, 1, 16)]:
        case(
            f"then_transposed/{mode}/{shape}",
            lambda x, mode=mode: F.interpolate(x, scale_factor=3, mode=mode).permute(0, 3, 2, 1),
            f32(*shape),
            slow=True,
        )
DECODER = nn.Sequential(
    nn.ReflectionPad2d(1),
    nn.Conv2d(3, 32, 3, 2),
    nn.ReLU(),
    nn.Upsample(scale_factor=2),
    nn.ReflectionPad2d(1),
    nn.Conv2d(32, 16, 3),
    nn.AdaptiveAvgPool2d(12),
    nn.Upsample(size=(16, 32), mode="bilinear"),
    nn.Conv2d(16, 16, 1),
    nn.ConvTranspose2d(16, 8, 4, 2, 1),
    nn.Conv2d(8, 8, 3, groups=8),
)
case("decoder", seeded(DECODER), f32(1, 3, 32, 32), slow=True)

case("pixel_shuffle", nn.PixelShuffle(2), f32(2, 8, 3, 5))
case("pixel_shuffle/by_three", nn.PixelShuffle(3), f64(1, 9, 2, 3), slow=True)
case(
    "pixel_shuffle/after_convolution",
    seeded(nn.Sequential(nn.Conv2d(3, 12, 3), nn.PixelShuffle(2))),
    IMAGE,
    slow=True,
)


for mode in ("nearest", "bilinear"):
    case(
        f"dynamic/{mode}",
        lambda x, mode=mode: F.interpolate(F.pad(x, (1, 2, 0, 1), "replicate"), (5, 7), mode=mode),
        f32("b", 2, "h", "w"),
        sizes=[{"b": 2, "h": 9, "w": 3}, {"b": 1, "h": 4, "w": 4}],
        slow=True,
    )
