# Functions that take a tensor without axes for a number, and methods that stand for functions.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F

from oneflow_iree.testing import case, f32, f64, i64


def threshold(x, bound, value):
    return F.threshold(x, threshold=bound, value=value)


EDGES = np.float32([0.1, np.nan, -np.inf, np.inf, 0.2, 0])
case("threshold/bound", threshold, f32(4, 5), f32(), 7)
case("threshold/both", threshold, f64(4, 5), f32(), i64(), slow=True)
case("threshold/edges", threshold, EDGES, np.array(0.1), -1.5, slow=True)
case("threshold/item", lambda x: threshold(x, x.mean().item(), 2.0), f32(9), slow=True)

case("linspace/bounds", lambda a, b: flow.linspace(a, b, 5), f32(), f32(), slow=True)
case("linspace/steps", lambda a, n: flow.linspace(a, 9, n), i64(), np.array(4), slow=True)
case("linspace/vector", lambda a: flow.linspace(a, 9, 3), f32(1), raises="Number", slow=True)

case(
    "tensordot/axes",
    lambda x, dims: flow.tensordot(x, x, dims),
    f32(3, 3),
    np.int64([1]),
    raises="tensordot needs constant dims",
    slow=True,
)

BINS = i64(20, low=0, high=6)
case(
    "method/bincount", lambda x, weights: x.bincount(weights, minlength=8), BINS, f32(20), slow=True
)
case("method/unique", lambda x: x.unique().sort()[0], BINS, slow=True)
