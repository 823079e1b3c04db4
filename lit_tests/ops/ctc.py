# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
from oneflow import nn

from oneflow_iree.testing import case, f32, f64, i64

LOG_PROBS = f32(8, 3, 5, low=-4, high=0)
# The second row repeats a label, and the padding names no class.
TARGETS = np.int64([[1, 2, 3, 1], [2, 2, 3, -1], [3, 99, 99, 99]])
STEPS, LENGTHS = np.int64([8, 6, 3]), np.int64([4, 3, 1])
each = nn.CTCLoss(reduction="none")


def end_to_end(*inputs):
    return flow._C.ctc_loss(*inputs, 4, 0, False, "none")


case("ctc", each, LOG_PROBS, TARGETS, STEPS, LENGTHS, ops="ctc_loss")
case("ctc/blank", nn.CTCLoss(blank=4), LOG_PROBS, TARGETS, STEPS, LENGTHS)
case("ctc/end_to_end", end_to_end, LOG_PROBS, np.int64([1, 2, 3, 1, 2, 2, 3, 4]), STEPS, LENGTHS)
case(
    "ctc/sum",
    nn.CTCLoss(reduction="sum"),
    LOG_PROBS,
    *map(np.int32, (TARGETS, STEPS, LENGTHS)),
    slow=True,
)
case(
    "ctc/no_targets", each, LOG_PROBS, TARGETS, np.int64([8, 1, 1]), np.int64([0, 0, 1]), slow=True
)
case("ctc/impossible", each, LOG_PROBS, TARGETS, np.int64([4, 3, 1]), LENGTHS, slow=True)
case(
    "ctc/zero_infinity",
    nn.CTCLoss(zero_infinity=True),
    LOG_PROBS,
    TARGETS,
    np.int64([4, 3, 1]),
    LENGTHS,
    slow=True,
)
case("ctc/float64", each, f64(8, 3, 5, low=-4, high=0), TARGETS, STEPS, LENGTHS, slow=True)
case(
    "ctc/speech",
    each,
    f32(300, 2, 29, low=-6, high=0),
    i64(2, 60, low=1, high=29),
    np.int64([300, 250]),
    np.int64([60, 41]),
    slow=True,
)
for name, steps, lengths, problem in [
    ("long_input", [9, 6, 3], LENGTHS, "input length"),
    ("no_input", [8, 0, 3], LENGTHS, "input length"),
    ("long_target", STEPS, [5, 3, 1], "target length"),
    ("no_such_class", STEPS, [4, 3, 2], "index is out of range"),
]:
    inputs = [LOG_PROBS, TARGETS, np.int64(steps), np.int64(lengths)]
    case(f"ctc/{name}", each, *inputs, raises=problem, slow=name != "no_such_class")
case(
    "ctc/too_few_targets",
    end_to_end,
    LOG_PROBS,
    np.int64([1, 2, 3]),
    STEPS,
    LENGTHS,
    raises="target length",
    slow=True,
)
