# Sizes and counts that are more than sums, products and quotients of the inputs' sizes.
# REQUIRES: oneflow
# RUN: %differential %s
import math

import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import ExpectedFailure, case, f32

VECTOR, IMAGE = f32("n"), f32(2, 3, "h", "w")
IMAGES = [{"h": 14, "w": 9}, {"h": 10, "w": 30}, {"h": 90, "w": 2}, {"h": 3, "w": 170}]


def at(*counts):
    return [{"n": count} for count in counts]


def numbers(x):
    n = len(x)
    return flow.tensor(
        [
            *(int(n * 0.7), math.ceil(n * 1.1), round(n * 0.35), math.floor((9 - n) * 0.7)),
            *(int(n * math.pi * 1), int(n * 1e-3), int(n * 4.35), math.isqrt(n), n.bit_length()),
            *(int(math.sqrt(n)), math.ceil(n**0.5), math.ceil(math.log2(n + 1)), (-1) ** n),
            *(3 ** (n % 30), 1 << n % 40, 2**40 >> n % 50),
        ]
    )


case("numbers", numbers, VECTOR, sizes=at(14, 0, 1, 10, 50, 64, 90, 100, 170, 180, 1000, 4095))
case("fraction", lambda x: x[: int(len(x) * 0.7)], VECTOR, sizes=at(90, 0, 10, 14), slow=True)
case(
    "on_a_tensor",
    lambda x: (x[: int(len(x) / 1.1)], flow.ones(int(math.sqrt(len(x)) * 2.5))),
    VECTOR,
    sizes=at(14, 11, 33, 55, 0, 16),
    ops="define_size",
    slow=True,
)
case(
    "square_of_patches",
    lambda x: x.view(int(len(x) ** 0.5), int(len(x) ** 0.5)).T,
    VECTOR,
    sizes=at(196, 1, 49, 0),
    slow=True,
)
case(
    "pad_to_a_power_of_two",
    lambda x: F.pad(x, (0, 2 ** math.ceil(math.log2(len(x))) - len(x))),
    VECTOR,
    sizes=at(14, 1, 16, 17, 1000),
    slow=True,
)
case("power", lambda x: x * 2 ** len(x) + 2 ** -len(x), VECTOR, sizes=at(5, 1, 40), slow=True)
case(
    "power/too_large",
    lambda x: x * 2 ** len(x),
    VECTOR,
    sizes=at(5, 70),
    raises="too large for 64 bits",
    slow=True,
)

for name, options in {
    "bilinear": {"scale_factor": 1.7, "mode": "bilinear"},
    "nearest": {"scale_factor": (0.7, 1.1)},
    "recomputed": {"scale_factor": 0.7, "mode": "bicubic", "recompute_scale_factor": True},
    "area": {"scale_factor": 0.7, "mode": "area"},
}.items():
    case(
        f"resize/{name}",
        lambda x, options=options: F.interpolate(x, **options),
        IMAGE,
        sizes=IMAGES,
        slow=name != "nearest",
    )


def whole_windows(x):
    rows = x.flatten(2)
    return (
        F.avg_pool2d(x, x.shape[2:]),
        nn.MaxPool2d(x.shape[2:], return_indices=True)(x),
        F.max_pool1d(rows, rows.size(2)),
    )


case("pool/whole", whole_windows, IMAGE, sizes=IMAGES, slow=True)
case(
    "pool/to_a_size",
    lambda x, y: (F.adaptive_avg_pool2d(y, x.shape[2:]), F.adaptive_max_pool2d(x, x.size(3))),
    IMAGE,
    f32(1, 2, 12, 7),
    sizes=IMAGES,
    slow=True,
)
case(
    "roll",
    lambda x: x.roll(len(x) // 2, 0) + x.roll(-len(x) - 1),
    VECTOR,
    sizes=at(6, 1, 7),
    slow=True,
)


def ramps(x):
    n = len(x)
    return (
        *(flow.linspace(-1, 1, n), flow.linspace(0, n - 1, steps=n), flow.linspace(n, 0.3, 7)),
        flow.linspace(0.1, 0.7, 2 * n, dtype=flow.float64),
    )


case("linspace", ramps, VECTOR, sizes=at(5, 0, 1, 2, 1000), slow=True)


def by_part(parts):
    return flow.cat([part * index for index, part in enumerate(parts)])


case("chunk", lambda x: by_part(x.chunk(4)), VECTOR, sizes=at(14, *range(1, 11), 99), slow=True)
case("chunk/few", lambda x: by_part(x.chunk(3)), VECTOR, sizes=at(4, *range(1, 7)), slow=True)
case("chunk/unpacked", lambda x: x.chunk(2), VECTOR, sizes=at(5, 2, 8), slow=True)
case(
    "chunk/empty",
    lambda x: (*x.chunk(2), by_part(x.chunk(4))),
    VECTOR,
    sizes=at(14, 0),
    xfail=ExpectedFailure(
        "run", "its task system hangs on empty copies", ("iree-3.0", "iree-3.8", "iree-3.11")
    ),
    slow=True,
)
case(
    "chunk/short", lambda x: x.chunk(2), VECTOR, sizes=at(5, 1), raises="number of parts", slow=True
)
case("split", lambda x: by_part(x.split(4)), VECTOR, sizes=at(11, *range(13)), slow=True)
case(
    "split/more_parts",
    lambda x: by_part(x.split(4)),
    VECTOR,
    sizes=at(7, 9),
    raises="more parts than the example's",
    slow=True,
)
case("empty_example", lambda x, y: flow.cat([x, y]).softmax(0), VECTOR, f32(3), sizes=at(0, 1, 5))
