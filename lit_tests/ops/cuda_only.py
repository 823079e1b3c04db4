# Eager has no CPU kernel for these, so each is compared with its definition in NumPy.
# REQUIRES: oneflow
# RUN: %differential %s
import itertools
import math

import numpy as np
import oneflow as flow
from oneflow import nn

from oneflow_iree.testing import boolean, case, f16, f32, i32, seeded

C = flow._C
SIZES = [{"n": 5}, {"n": 1}, {"n": 8}]


def fused(name, program, reference, *inputs, slow=True, **options):
    """The reference works in float64."""

    def expected(*arrays):
        results = reference(*(x.astype("f8") if x.dtype.kind == "f" else x for x in arrays))
        results = results if isinstance(results, tuple) else (results,)
        return [x.astype(arrays[0].dtype) for x in results]

    case(name, program, *inputs, expected=expected, slow=slow, **options)


def standard(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.01)


def rms(x, axes=-1):
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + 0.01)


def grouped(x):
    return np.concatenate([standard(part, (1, 2, 3)) for part in np.split(x, 2, 1)], 1)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


ACTIVATIONS = {
    "none": lambda x: x,
    "sigmoid": sigmoid,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2,
    "fast_gelu": lambda x: x * sigmoid((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3)),
}

fused("rms_norm/module", nn.RMSNorm(8, eps=0.01), rms, f32(2, 3, 8), slow=False)
fused(
    "rms_norm/half", lambda x: C.rms_norm(x * 1, None, (8,), 0.01), rms, f16(2, 8, low=9, high=999)
)
fused(
    "rms_norm/dynamic",
    lambda x, w: C.rms_norm(x, w, w.shape, 0.01),
    lambda x, w: rms(x, (1, 2)) * w,
    *(f32("n", 3, 4), f32(3, 4)),
    sizes=SIZES,
)
fused(
    "layer_norm", lambda x: C.layer_norm(x, 1, 1, 0.01), lambda x: standard(x, (1, 2)), f32(2, 3, 4)
)
fused(
    "layer_norm/affine",
    lambda x, g, b: C.layer_norm_affine(x, g, b, -1, -1, epsilon=0.01),
    lambda x, g, b: standard(x, -1) * g + b,
    *(f32("n", 3, 16), f32(16), f32(16)),
    sizes=SIZES,
)
fused(
    "group_norm",
    lambda x: C.group_norm(x, None, None, False, 2, 0.01),
    grouped,
    f32("n", 6, 3, 2),
    sizes=SIZES,
)
fused(
    "group_norm/channels_last",
    lambda x, g, b: C.group_norm(x, g, b, True, 2, 0.01, "channels_last", "silu"),
    lambda x, g, b: ACTIVATIONS["silu"](np.moveaxis(grouped(np.moveaxis(x, 3, 1)), 1, 3) * g + b),
    *(f32(2, 3, 2, 6), f32(6), f32(6)),
)
fused(
    "batch_norm_elemt",
    lambda *xs: C.batch_norm_elemt(*xs, 1, 1e-5),
    lambda x, w, b, mean, scale: ((x.swapaxes(1, 2) - mean) * scale * w + b).swapaxes(1, 2),
    *(f32(2, 3, 4), *[f32(3)] * 4),
)
fused(
    "bias_add_gelu",
    lambda x, b: C.fused_bias_add_gelu(x, b, axis=1),
    lambda x, b: ACTIVATIONS["gelu"](x + b[:, None]),
    *(f32(2, 3, 4), f32(3)),
)
fused(
    "bias_add_dropout",
    lambda x, b: C.fused_bias_add_dropout(x, b, p=0.0, axis=-1),
    np.add,
    *(f32(2, 3), f32(3)),
)
fused(
    "fast_gelu_mul",
    C.fused_fast_gelu_mul,
    lambda x, m: ACTIVATIONS["fast_gelu"](x) * m,
    *(f32(2, 3), f32(2, 3)),
)
for name, activation in ACTIVATIONS.items():
    fused(
        f"glu/{name}",
        lambda *xs, name=name: C.fused_glu(*xs, activation=name),
        lambda x, w, b, f=activation: (x @ w[:3].T + b[:3]) * f(x @ w[3:].T + b[3:]),
        *(f32(2, 5, 4), f32(6, 4), f32(6)),
    )
fused(
    "glu/split",
    lambda *xs: C.fused_glu(*xs, "sigmoid"),
    lambda x, w, b, v, c: (x @ w.T + b) * sigmoid(x @ v.T + c),
    *(f32(5, 4), f32(3, 4), f32(3), f32(3, 4), f32(3)),
)
fused(
    "grouped_matmul",
    lambda x, y, v, w, a, b: (
        *C.grouped_matmul([x, y], [v, w]),
        *C.grouped_matmul_bias([x, y], [v, w], [a, b]),
    ),
    lambda x, y, v, w, a, b: (x @ v.T, y @ w.T, x @ v.T + a, y @ w.T + b),
    *(f32(2, 3), f32(2, 2, 4), f32(5, 3), f32(6, 4), f32(5), f32(6)),
)
# OneFlow itself unfuses these two on a CPU.
case("mlp", seeded(nn.FusedMLP(4, [5, 6], 3)), f32(2, 4), slow=True)
case("matmul_bias", C.fused_matmul_bias, f32(2, 4), f32(3, 4), f32(3), slow=True)

fused(
    "scale_tril",
    lambda x: C.fused_scale_tril(x, 1, -7, 3),
    lambda x: np.where(np.tri(3, 5, 1), x * 3, -7),
    i32(2, 3, 5, low=-9, high=9),
)
fused(
    "scale_mask_softmax",
    lambda x, mask: C.fused_scale_mask_softmax(x, mask, fill_value=-1.0, scale=2.0),
    lambda x, mask: softmax(np.where(mask, x * 2, -1)),
    *(f32(2, 3, 4, 5), boolean(2, 1, 4, 5)),
    slow=False,
)
fused(
    "scale_mask_softmax/dropout",
    lambda x, mask: C.fused_scale_mask_softmax_dropout(x, mask, scale=0.5, training=False),
    lambda x, mask: (softmax(np.where(mask, x / 2, 0)),) * 2,
    *(f32(2, 4, 5), i32(1, 4, 5, low=0, high=3)),
)
fused(
    "scale_mask_softmax/bias",
    lambda *xs: C.fused_bias_add_scale_mask_softmax_dropout(*xs, fill_value=-2, scale=3, p=0),
    lambda x, bias, mask: (softmax(np.where(mask, (x + bias) * 3, -2)),) * 2,
    *(f32(2, 4, 5), f32(1, 4, 5), boolean(2, 1, 5)),
)
fused(
    "scale_tril_softmax",
    lambda x: C.fused_scale_tril_softmax_mask_scale(
        x, p=0.0, diagonal=0, tril_scale_value=2.0, tril_fill_value=-3.0
    ),
    lambda x: (softmax(np.where(np.tri(x.shape[1]), x * 2, -3)),) * 2,
    f32(2, "n", "n"),
    sizes=SIZES,
)


def scores_and_values(x):
    query, key, value = np.moveaxis(x.reshape(5, 2, 3, 3, 4), 3, 0)
    return np.einsum("ibhd,jbhd->bhij", query, key) / 2, np.einsum("ibhd->bhid", value)


def attention(query, key, value, causal=False):
    results = []
    for q, k, v in zip(*(np.split(x, 2, -1) for x in (query, key, value)), strict=True):
        scores = q @ k.swapaxes(1, 2) / q.shape[-1] ** 0.5
        results.append(
            softmax(np.where(np.tri(*scores.shape[1:]) + (not causal), scores, -np.inf)) @ v
        )
    return np.concatenate(results, -1)


fused(
    "self_attention", lambda x: C.fused_self_attention(x, 4, 0.5), scores_and_values, f32(5, 2, 36)
)
fused(
    "attention/cross",
    lambda *xs: C.fused_multi_head_attention_inference(*xs, 2),
    attention,
    *(f32(2, 3, 16), f32(2, 5, 16), f32(2, 5, 32)),
)
fused(
    "attention/packed_causal",
    lambda x: C.fused_multi_head_attention_inference(x, x, x, 2, True, 0, 16, 16, -17, 32, -1),
    lambda x: attention(*np.split(x, 3, -1), causal=True),
    f32(2, "n", 48),
    sizes=SIZES,
)


def dots(*features, itself=False):
    rows = np.concatenate(features, 1).swapaxes(0, 1)
    return np.stack([(x * y).sum(1) for i, x in enumerate(rows) for y in rows[: i + itself]], 1)


fused(
    "dot_interaction",
    lambda x, y, z: C.fused_dot_feature_interaction([x, y], output_concat=z, output_padding=2),
    lambda x, y, z: np.hstack([z, dots(x, y), np.zeros((len(x), 2))]),
    *(f32("n", 1, 4), f32("n", 3, 4), f32("n", 4)),
    sizes=SIZES,
)
fused(
    "dot_interaction/self",
    lambda x: C.fused_dot_feature_interaction([x], self_interaction=True),
    lambda x: dots(x, itself=True),
    f32(2, 3, 4),
)
fused(
    "dot_interaction/sum",
    lambda x, y: C.fused_dot_feature_interaction([x, y], pooling="sum"),
    lambda x, y: dots(x, y).sum(1, keepdims=True),
    *(f32(6, 2, 4), f32(6, 3, 4)),
)
fused(
    "cross_interaction/vector",
    lambda *xs: C.fused_cross_feature_interaction(*xs, "vector"),
    lambda x, w, first, b: first * (x * w).sum(1, keepdims=True) + b + x,
    *(f32(2, 4), f32(1, 4), f32(2, 4), f32(4)),
)
fused(
    "cross_interaction/matrix",
    lambda *xs: C.fused_cross_feature_interaction(*xs, "matrix"),
    lambda x, w, first, b: first * (np.einsum("oi,bi->bo", w, x) + b) + x,
    *(f32(2, 4), f32(4, 4), f32(2, 4), f32(4)),
)


def tent(at, size):
    """The weight of each pixel in a linear interpolation."""
    return (-1 <= at <= size) * np.maximum(1 - abs(np.arange(size) - np.clip(at, 0, size - 1)), 0)


def pooled(x, rois, ratio, aligned):
    def weights(start, end, bins, index, size):
        start, end = start / 2 - aligned / 2, end / 2 - aligned / 2
        step = (end - start if aligned else max(end - start, 1)) / bins
        count = ratio or math.ceil(step)
        tents = [tent(start + step * (index + (i + 0.5) / count), size) for i in range(count)]
        return np.mean(tents, 0) if tents else np.zeros(size)

    result = np.zeros((len(rois), x.shape[1], 2, 3))
    for (r, (n, x1, y1, x2, y2)), i, j in itertools.product(enumerate(rois), range(2), range(3)):
        result[r, :, i, j] = weights(y1, y2, 2, i, 7) @ x[int(n)] @ weights(x1, x2, 3, j, 9)
    return result


# Inside, over each edge, smaller than a pixel, and empty.
ROIS = [
    [1, 1, 2, 11, 9],
    [0, -7.1, -5.2, 8, 3],
    [1, 9, 4, 25.3, 19],
    [0, 3, 3, 3.5, 4],
    [0, 5, 5, 5, 5],
]
for ratio, aligned in itertools.product((2, 0), (False, True)):
    fused(
        f"roi_align/{ratio}/{aligned}",
        lambda x, rois, a=(ratio, aligned): flow.roi_align(x, rois, 0.5, 2, 3, *a),
        lambda x, rois, a=(ratio, aligned): pooled(x, rois, *a),
        *(f32(2, 3, 7, 9), np.float32(ROIS)),
    )


def fused_ciou(x1, y1, w1, h1, x2, y2, w2, h2):
    edges = C.fused_get_boundding_boxes_coord(x1, y1, w1, h1, x2, y2, w2, h2)
    edges = [edges[i] for i in (0, 1, 4, 5, 2, 3, 6, 7)]
    iou = C.fused_get_iou(w1, h1, w2, h2, C.fused_get_intersection_area(*edges), 0.01)
    angle = C.fused_get_ciou_diagonal_angle(w1, h1, w2, h2, 0.01)
    diagonal = C.fused_get_convex_diagonal_squared(*edges, 0.01)
    return C.fused_get_ciou_result(angle, iou, C.fused_get_center_dist(*edges), diagonal, 0.01)


def ciou(*values):
    centers, sizes = np.reshape(values, (2, 2, 2, -1)).swapaxes(0, 1)
    low, high = centers - sizes / 2, centers + sizes / 2
    overlap = np.maximum(high.min(0) - low.max(0), 0).prod(0)
    iou = overlap / (sizes.prod(1).sum(0) - overlap + 0.01)
    angle = (2 / np.pi * np.subtract(*np.arctan2(sizes[:, 0], sizes[:, 1] + 0.01))) ** 2
    distance = (np.subtract(*centers) ** 2).sum(0) / (
        ((high.max(0) - low.min(0)) ** 2).sum(0) + 0.01
    )
    alpha = angle / (angle - iou + 1.01)
    return iou - distance - alpha * angle, alpha


fused("ciou", fused_ciou, ciou, *[f32(20, low=0.2, high=2)] * 8)

for name, program, message in [
    ("shape", lambda x: C.rms_norm(x, None, (3,)), "must end in normalized_shape"),
    ("groups", lambda x: C.group_norm(x, None, None, False, 3, 0.1), "must divide"),
    ("activation", lambda x: C.fused_glu(x, x, x[0, :2], activation="tanh"), "activation must be"),
]:
    case(f"refused/{name}", program, f32(2, 4), raises=message, slow=True)
