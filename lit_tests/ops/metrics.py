# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import case, f32, f64, i32, i64, u8


def decode(log_probs, lengths, merge=True):
    return flow._C.ctc_greedy_decoder(log_probs, lengths, merge)


def area(labels, scores):
    return flow._C.roc_auc_score(labels, scores)


LENGTHS = np.int64([20, 7, 0])
case("greedy/merged", decode, f32(20, 3, 3), LENGTHS, ops="ctc_greedy_decoder")
case("greedy/not_merged", decode, f32(20, 3, 3), LENGTHS, False)
case("greedy/every_step_kept", decode, np.float32([[[1, 0]], [[2, 0]]]), np.int64([2]), False)
case("greedy/too_long", decode, f32(19, 3, 3), LENGTHS, raises="a length is out of range")
case("greedy/int32_lengths", decode, f32(20, 3, 3), np.int32(LENGTHS), raises="int64 lengths")
case("greedy/float64", decode, f64(300, 2, 30), np.int64([300, 299]), slow=True)
case("greedy/one_step", decode, f32(1, 4, 5), i64(4, low=1, high=2), slow=True)

case("auc", area, i32(50, low=0, high=2), f32(50, low=0, high=1), ops="roc_auc_score")
case("auc/ties", area, np.float32([0, 1, 1, 0, 1]), np.float32([0.5, 0.5, 0.9, 0.1, 0]))
case("auc/signed_scores", area, u8(5, 6, high=2), f32(30), slow=True)
case("auc/long", area, i64(20_000, low=0, high=2), f32(20_000, low=0, high=1), slow=True)
