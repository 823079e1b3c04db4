# REQUIRES: oneflow
# RUN: %differential %s
import itertools

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F

from oneflow_iree.testing import case, f32, f64

MODES = ("bilinear", "nearest", "bicubic")
PADDINGS = ("zeros", "border", "reflection")
IMAGE = f32(2, 3, 5, 6)
GRID = f32(2, 7, 9, 2, low=-1.6, high=1.6)


def sample(name, x, grid, mode="bilinear", padding="zeros", aligned=False, slow=True, **checks):
    case(
        f"grid_sample/{mode}/{padding}/{name}" + ("/aligned" if aligned else ""),
        lambda x, grid: F.grid_sample(x, grid, mode, padding, aligned),
        x,
        grid,
        ops="grid_sample",
        slow=slow,
        **checks,
    )


def points(xs, ys):
    return np.float32([[[(x, y) for x in xs] for y in ys]])


for mode, padding, aligned in itertools.product(MODES, PADDINGS, (False, True)):
    is_quick = aligned == (mode == "bicubic") or (mode, padding) == ("bilinear", "reflection")
    sample("2d", IMAGE, GRID, mode, padding, aligned, slow=not is_quick)
for mode, padding in itertools.product(MODES[:2], PADDINGS):
    volume, grid = f32(2, 2, 3, 4, 5), f32(2, 3, 4, 5, 3, low=-1.6, high=1.6)
    is_quick = (mode, padding) == ("bilinear", "zeros")
    sample("3d", volume, grid, mode, padding, padding == "border", slow=not is_quick)

NOT_FINITE = points([np.nan, np.inf, -np.inf, 0.3], [0.2, np.nan])
for mode, padding in itertools.product(MODES, PADDINGS):
    is_quick = mode == "bilinear" and padding != "reflection"
    sample("not_finite", f32(1, 2, 5, 6), NOT_FINITE, mode, padding, slow=not is_quick)
for mode in MODES:
    sample("float64", f64(1, 2, 5, 6), f64(1, 3, 4, 2), mode, "reflection")
    sample("one_pixel", f32(2, 3, 1, 1), GRID, mode, "reflection", aligned=True)
    sample("huge", f32(1, 2, 5, 6), points([1e30, -1e30, 3e9], [0.2, -3e9]), mode, "border")
FAR = points([-1000.25, 37.75, 4097.5], [-6.125, 333.5])
sample("far", f32(1, 2, 4, 8), FAR, padding="reflection")
sample("flow_field", f32(1, 8, 48, 64), f32(1, 48, 64, 2, low=-1.1, high=1.1))
EIGHTHS = np.arange(-10, 11) / 8
sample("halves", f32(1, 1, 4, 8), points(EIGHTHS, EIGHTHS), "nearest", slow=False)
# Whole positions, the outer pixels and the mirrors are where the grid's gradient has its kinks.
QUARTERS = points(EIGHTHS[::2], EIGHTHS[::2])
for padding in PADDINGS:
    sample("kinks", f32(1, 2, 4, 4), QUARTERS, padding=padding)
sample("kinks", f32(1, 2, 5, 5), QUARTERS, padding="reflection", aligned=True)
# These are halves only if the product with the size is rounded before the subtraction.
EDGES = np.arange(0, 50) / 49 * 2 - 1
sample("rounded_halves", f32(1, 1, 1, 49), points(EDGES, [0]), "nearest")
sample("3d", f32(1, 1, 2, 2, 2), f32(1, 2, 2, 2, 3), "bicubic", raises="only in two dimensions")


def affine(name, theta, size, aligned=False, slow=True):
    case(
        f"affine_grid/{name}",
        lambda theta: F.affine_grid(theta, size, align_corners=aligned),
        theta,
        ops="affine_grid",
        slow=slow,
    )


affine("2d", f32(2, 2, 3), (2, 3, 4, 5), slow=False)
affine("2d/aligned", f32(2, 2, 3), (2, 3, 4, 5), aligned=True)
affine("3d", f32(2, 3, 4), (2, 1, 3, 4, 5))
affine("3d/aligned", f32(2, 3, 4), (2, 1, 3, 1, 5), aligned=True, slow=False)
affine("one_pixel", f32(1, 2, 3), (1, 1, 1, 1))
affine("float64", f64(1, 2, 3), (1, 1, 3, 7))
case(
    "spatial_transformer",
    lambda x, theta: F.grid_sample(x, F.affine_grid(theta, x.shape)),
    IMAGE,
    f32(2, 2, 3),
    slow=True,
)
for aligned in (False, True):
    case(
        f"spatial_transformer/dynamic/{aligned}",
        lambda x, theta, aligned=aligned: F.grid_sample(
            x, F.affine_grid(theta, x.size(), align_corners=aligned), align_corners=aligned
        ),
        *(f32("n", 2, "h", "w"), f32("n", 2, 3)),
        sizes=[{"n": 2, "h": 4, "w": 5}, {"n": 1, "h": 1, "w": 7}, {"n": 3, "h": 6, "w": 1}],
        slow=aligned,
    )


def deform(name, x, offset, weight, bias=None, mask=None, slow=True, **window):
    case(
        f"deform_conv2d/{name}",
        lambda x, offset, weight, bias, mask: F.deform_conv2d(
            x, offset, weight, bias, mask=mask, **window
        ),
        *(x, offset, weight, bias, mask),
        ops="deform_conv2d",
        slow=slow,
    )


deform("plain", IMAGE, f32(2, 18, 3, 4), f32(4, 3, 3, 3), slow=False)
deform("bias_and_mask", IMAGE, f32(2, 8, 4, 5), f32(4, 3, 2, 2), f32(4), f32(2, 4, 4, 5))
deform(
    "groups_and_oblong_window",
    f32(2, 6, 7, 6),
    f32(2, 24, 4, 4),
    f32(4, 3, 2, 2),
    mask=f32(2, 12, 4, 4),
    stride=(2, 1),
    padding=(1, 0),
    dilation=(1, 2),
    slow=False,
)
deform("pointwise", IMAGE, f32(2, 2, 5, 6), f32(4, 3, 1, 1))
deform("depthwise", IMAGE, f32(2, 18, 5, 6), f32(3, 1, 3, 3), padding=(1, 1))
deform("far_offsets", IMAGE, f32(2, 8, 4, 5, low=-9, high=9), f32(4, 3, 2, 2))
deform("float64", f64(1, 2, 4, 5), f64(1, 8, 3, 4), f64(3, 2, 2, 2))
# Offsets start at 0 in training, where each position is a kink.
case(
    "deform_conv2d/whole_offsets",
    lambda x, offset, weight: F.deform_conv2d(x, offset, weight, None, padding=(1, 1)).sum(),
    *(IMAGE, np.zeros((2, 18, 5, 6), np.float32), f32(4, 3, 3, 3)),
    slow=True,
)
# Eager reads outside its input for a NaN offset.
case(
    "deform_conv2d/offsets_not_finite",
    lambda x, offset, weight: F.deform_conv2d(x, offset, weight, bias=None),
    np.float32([[[[1, 2, 3, 4]]]]),
    np.float32([[[[np.nan, 0, 1e30, 0]], [[0, -np.inf, 0, -0.5]]]]),
    np.ones((1, 1, 1, 1), np.float32),
    expected=np.float32([[[[np.nan, 0, 0, 3.5]]]]),
    slow=True,
)
# Eager swaps the height and the width of the kernel.
case(
    "deform_conv2d/oblong_kernel",
    lambda x, w, zeros: flow._C.deform_conv2d(
        x, w, zeros, zeros, None, 1, 1, 0, 0, 1, 1, 1, 1, False
    ),
    IMAGE,
    f32(4, 3, 2, 3),
    np.zeros((2, 12, 4, 4), np.float32),
    expected=lambda x, w, _: F.conv2d(flow.tensor(x), flow.tensor(w)).numpy(),
    slow=True,
)
