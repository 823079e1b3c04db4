# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import case, f32, f64, i32, i64

nan, inf = np.nan, np.inf
SCORES, CLASSES, PROBABILITIES = f32(9, 5), i64(9, low=0, high=5), f32(9, 5, low=0, high=1)
SIGNS = np.float32([1, -1, -1, 1, 1, -1])


def loss(name, reduction="none", **options):
    """The module, made with its tensors of weights."""

    def program(*inputs, **weights):
        return getattr(nn, name)(reduction=reduction, **options, **weights)(*inputs)

    return program


for name, inputs, op in [
    ("L1Loss", [SCORES, SCORES], ""),
    ("MSELoss", [SCORES, SCORES], ""),
    ("SmoothL1Loss", [SCORES, SCORES], "smooth_l1_loss"),
    ("NLLLoss", [SCORES, CLASSES], "nll"),
    ("CrossEntropyLoss", [SCORES, CLASSES], "nll"),
    ("BCELoss", [PROBABILITIES, PROBABILITIES], "binary_cross_entropy"),
    ("BCEWithLogitsLoss", [SCORES, PROBABILITIES], ""),
    ("KLDivLoss", [SCORES, PROBABILITIES], "kl_div_loss"),
    ("MarginRankingLoss", [f32(6), f32(6), SIGNS], ""),
    ("TripletMarginLoss", [SCORES, SCORES, SCORES], ""),
]:
    for reduction in ("none", "mean", "sum"):
        is_quick = op and reduction == "none"
        case(f"{name}/{reduction}", loss(name, reduction), *inputs, ops=op, slow=not is_quick)

case("smooth_l1/beta", loss("SmoothL1Loss", beta=0.4), SCORES, SCORES)
case("smooth_l1/beta_zero", loss("SmoothL1Loss", beta=0.0), SCORES, SCORES, slow=True)
case("smooth_l1/float64", loss("SmoothL1Loss", beta=0.3), f64(20), f64(20), slow=True)
case("smooth_l1/scalar", loss("SmoothL1Loss"), f32(), f32(), slow=True)
case("smooth_l1/not_finite", loss("SmoothL1Loss"), np.float32([nan, inf, -1e30]), f32(3), slow=True)
case(
    "margin_ranking/margin", loss("MarginRankingLoss", margin=0.7), f32(6), f32(6), SIGNS, slow=True
)
case(
    "triplet/swap",
    loss("TripletMarginLoss", swap=True, p=1.0, margin=2.0),
    SCORES,
    SCORES,
    SCORES,
    slow=True,
)

WEIGHTED = {"weight": f32(5, low=0.5)}
LABELS = np.int64([0, 2, 4, 2, 1, 3, 2, 0, 4])
case("nll/weighted_mean", loss("NLLLoss", "mean", ignore_index=2), SCORES, LABELS, kwargs=WEIGHTED)
case("nll/no_such_class", loss("NLLLoss"), f32(4, 5), np.int64([-1, 5, 2**40, 4]), kwargs=WEIGHTED)
case(
    "nll/ignored_infinity",
    loss("NLLLoss"),
    np.float32([[-inf, nan]] * 2),
    np.int64([-100, 0]),
    slow=True,
)
case("nll/all_ignored", loss("NLLLoss", "mean"), f32(2, 3), np.int64([-100, -100]), slow=True)
case("nll/image", loss("NLLLoss"), f32(2, 5, 3, 4), i64(2, 3, 4, low=0, high=5), slow=True)
case("nll/float64_int32", loss("NLLLoss"), f64(9, 5), i32(9, low=0, high=5), slow=True)
case(
    "cross_entropy/smoothed",
    loss("CrossEntropyLoss", "mean", label_smoothing=0.2, ignore_index=2),
    SCORES,
    LABELS,
    kwargs=WEIGHTED,
    slow=True,
)
case("cross_entropy/probabilities", F.cross_entropy, SCORES, PROBABILITIES, slow=True)
case(
    "cross_entropy/image", F.cross_entropy, f32(2, 5, 3, 4), i64(2, 3, 4, low=0, high=5), slow=True
)
case(
    "cross_entropy/far_out",
    loss("CrossEntropyLoss"),
    f32(9, 5, low=-500, high=500),
    CLASSES,
    slow=True,
)
case(
    "cross_entropy/vocabulary",
    F.cross_entropy,
    f32(4, 30_000),
    i64(4, low=0, high=30_000),
    slow=True,
)

BCE = loss("BCELoss")
case("bce/weight", BCE, PROBABILITIES, PROBABILITIES, kwargs={"weight": SCORES}, slow=True)
case("bce/certain", BCE, np.float32([0, 0, 1, 1]), np.float32([0, 1, 0, 1]))
case("bce/tiny", BCE, f32(9, low=0, high=1e-6), np.zeros(9, np.float32), slow=True)
case("bce/float64", BCE, f64(9, low=0, high=1), f64(9, low=0, high=1), slow=True)
for name, value in [("above", 1.01), ("below", -0.01), ("nan", nan)]:
    case(
        f"bce/{name}",
        BCE,
        np.float32([0.5, value]),
        f32(2),
        raises=r"outside \[0, 1\]",
        slow=name != "above",
    )

WITH_LOGITS, MEAN_WITH_LOGITS = loss("BCEWithLogitsLoss"), loss("BCEWithLogitsLoss", "mean")
for name, weights in [
    ("both_weights", {"weight": SCORES, "pos_weight": f32(5)}),
    ("weight", {"weight": SCORES}),
    ("pos_weight", {"pos_weight": f32(1)}),
]:
    case(
        f"bce_with_logits/{name}",
        WITH_LOGITS,
        SCORES,
        PROBABILITIES,
        kwargs=weights,
        ops="binary_cross_entropy_with_logits",
        slow=name != "both_weights",
    )
case(
    "bce_with_logits/far_out",
    WITH_LOGITS,
    np.float32([-300, 300, 90, -90, nan]),
    f32(5, low=0, high=1),
)
case("bce_with_logits/float64", WITH_LOGITS, f64(9), f64(9, low=0, high=1), slow=True)
case("bce_with_logits/mixed_dtypes", WITH_LOGITS, f64(9), f32(9, low=0, high=1), slow=True)
case(
    "bce_with_logits/mean",
    MEAN_WITH_LOGITS,
    f32(2, 3, 4),
    f32(2, 3, 4, low=0, high=1),
    ops="binary_cross_entropy_with_logits_reduce_mean",
)
case(
    "bce_with_logits/mean_mixed_dtypes", MEAN_WITH_LOGITS, f64(9), f32(9, low=0, high=1), slow=True
)

case("kl_div/log_target", loss("KLDivLoss", log_target=True), SCORES, SCORES)
case("kl_div/batchmean", loss("KLDivLoss", "batchmean"), SCORES, PROBABILITIES, slow=True)
case("kl_div/not_positive", loss("KLDivLoss"), np.float32([-inf, 1, 2]), np.float32([0, -1, 0.5]))
case("kl_div/float64", loss("KLDivLoss"), f64(9), f64(9, low=0, high=0.5), slow=True)
# Eager gives 0 for a target that is NaN.
case(
    "kl_div/nan",
    loss("KLDivLoss"),
    f32(1),
    np.float32([nan]),
    expected=np.float32([nan]),
    slow=True,
)

for op, function in [
    ("sparse_cross_entropy", "sparse_cross_entropy"),
    ("sparse_cross_entropy_ms", "distributed_sparse_cross_entropy"),
]:

    def sparse(x, label, function=function):
        return getattr(flow._C, function)(x, label, x.shape[-1])

    case(op, sparse, np.float32([[0, 1], [0.3, 0.7], [0.6, 0.4]]), np.int64([0, 1, 0]), ops=op)
    case(f"{op}/rank_3", sparse, f32(2, 3, 5, low=0, high=1), i32(2, 3, low=0, high=5), slow=True)
    case(
        f"{op}/no_such_class", sparse, f32(2, 3), np.int64([0, 3]), raises="out of range", slow=True
    )


def sparse_softmax(x, label):
    return flow._C.sparse_softmax_cross_entropy(x, label)


def dense_softmax(x, label):
    return flow._C.softmax_cross_entropy(x, label.detach())


case("sparse_softmax", sparse_softmax, SCORES, CLASSES, ops="sparse_softmax_cross_entropy")
case("sparse_softmax/float64", sparse_softmax, f64(2, 3, 5), i32(2, 3, low=0, high=5), slow=True)
case("sparse_softmax/negative", sparse_softmax, f32(2, 3), np.int64([0, -1]), raises="out of range")
case("softmax_cross_entropy/3-d", dense_softmax, f32(3, 3, 3), f32(3, 3, 3, low=0, high=1))
case("softmax_cross_entropy", dense_softmax, SCORES, PROBABILITIES, ops="softmax_cross_entropy")
case(
    "softmax_cross_entropy/far_out",
    dense_softmax,
    f32(9, 5, low=-90, high=90),
    PROBABILITIES,
    slow=True,
)


case(
    "softmax_cross_entropy/learnt_labels",
    flow._C.softmax_cross_entropy,
    SCORES,
    PROBABILITIES,
    slow=True,
)


def with_fixed(program):
    """Eager has a gradient only if the target and the weights need none."""
    return lambda x, target, **weights: program(
        x, target.detach(), **{name: each.detach() for name, each in weights.items()}
    )


for name, program, target, weights in [
    ("nll", loss("CrossEntropyLoss", "mean", ignore_index=2), LABELS, WEIGHTED),
    ("bce", BCE, PROBABILITIES, {"weight": SCORES}),
    ("bce_with_logits", WITH_LOGITS, PROBABILITIES, {"weight": SCORES, "pos_weight": f32(5)}),
]:
    case(
        f"fixed_weights/{name}",
        with_fixed(program),
        PROBABILITIES,
        target,
        kwargs=weights,
        slow=True,
    )
case(
    "learnt_target",
    lambda x, t: WITH_LOGITS(x, t, pos_weight=flow.full((5,), 2, dtype=x.dtype)),
    SCORES,
    PROBABILITIES,
    slow=True,
)


def margin(m1, m2, m3):
    return lambda x, label: flow._C.combined_margin_loss(x, label, m1, m2, m3)


COSINES = f32(9, 5, low=-1, high=1)
case("combined_margin", margin(1.3, 0.4, 0.2), COSINES, CLASSES, ops="combined_margin_loss")
case("combined_margin/no_such_class", margin(1, 0.5, 0), COSINES, i32(9, low=-3, high=9), slow=True)
case(
    "combined_margin/ends",
    margin(1, 0.5, 0),
    np.float32([[1], [-1], [1.5]]),
    np.int64([0, 0, 0]),
    slow=True,
)
case(
    "combined_margin/float64", margin(1.3, 0.4, 0.2), f64(9, 5, low=-1, high=1), CLASSES, slow=True
)
