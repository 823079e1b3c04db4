# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
from oneflow import nn

from oneflow_iree.testing import case, f32, f64

GRIDS = {
    "symmetric": ("google", 8, "symmetric"),
    "affine": ("google", 8, "affine"),
    "3_bits": ("google", 3, "symmetric"),
    "affine_4_bits": ("google", 4, "affine"),
    "cambricon": ("cambricon", 6, "symmetric"),
}


def apply(op, x, *others):
    """Eager has a gradient only for `x`."""
    return getattr(flow._C, op)(x, *(y.detach() if flow.is_tensor(y) else y for y in others))


for name, grid in GRIDS.items():
    is_cambricon = name == "cambricon"
    for of in (f32, f64):
        t, x = of.dtype, of(3, 4, 9, low=-9, high=6)
        slow = of is f64 or "bits" in name
        scale = np.array([-3.5] if is_cambricon else [0.05], t)
        for op in ("quantization", "fake_quantization"):
            case(
                f"{op}/{name}/{t}",
                apply,
                op,
                x,
                scale,
                np.array([4.5], t),
                *grid,
                ops=op,
                slow=slow,
            )
        op = "min_max_observer"
        case(f"{op}/{name}/{t}", apply, op, x, *grid, True, ops=op, slow=slow)
    if not is_cambricon:
        x, slow = f32(3, 3, 9), name != "affine"
        case(
            f"min_max_observer/{name}/per_channel",
            apply,
            "min_max_observer",
            x,
            *grid,
            False,
            slow=slow,
        )
        scale, zero_point = np.float32([0.01, 0.1, 0.5]), np.float32([100, 7.4, -3])
        case(
            f"fake_quantization/{name}/per_channel",
            apply,
            "fake_quantization",
            x,
            scale,
            zero_point,
            *grid,
            slow=slow,
        )

case(
    "quantization/ties_and_not_finite",
    apply,
    "quantization",
    np.float32([0.25, 0.75, -0.25, -1.25, np.nan, np.inf, -np.inf]),
    np.float32([0.5]),
    np.float32([0]),
    *GRIDS["symmetric"],
    slow=True,
)
case(
    "quantization/no_scale",
    lambda x: apply("quantization", x, x[:0], x[:1], *GRIDS["symmetric"]),
    f32(4),
    raises="needs a scale and a zero point that have elements",
)
case(
    "min_max_observer/cambricon/per_channel",
    apply,
    "min_max_observer",
    f32(3, 4),
    *GRIDS["cambricon"],
    False,
    raises="does not support the cambricon formula for each channel",
)
case("learnt_scale", nn.FakeQuantization(), f32(4), f32(1, low=0.1), np.float32([0]), slow=True)
case(
    "observed_and_quantized",
    lambda x: nn.FakeQuantization()(x, *nn.MinMaxObserver()(x)),
    f32(4, 9),
    slow=True,
)

for name in ("symmetric", "affine_4_bits", "cambricon"):
    op = "moving_average_min_max_observer"
    # With 4 bits the step is 1, so the zero point is a tie.
    tensors = f32(9), np.int64([0]), np.float32([12.5]), np.float32([-2.5])
    case(
        f"{op}/{name}",
        apply,
        op,
        *tensors,
        False,
        1,
        *GRIDS[name],
        0.95,
        ops=op,
        slow=name != "affine_4_bits",
    )
case(
    f"{op}/training",
    apply,
    op,
    *tensors,
    True,
    1,
    *GRIDS["symmetric"],
    0.95,
    raises="in training mode",
)
