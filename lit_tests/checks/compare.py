# RUN: %pytest %s
import numpy as np
import pytest

from oneflow_iree.checks.compare import MODEL_TOLERANCE, OP_TOLERANCE, compare

f32, NAN, INF = np.float32, np.nan, np.inf


@pytest.mark.parametrize(
    ("actual", "expected", "tolerance", "ok"),
    [
        (f32([100.0105, 0.0009]), f32([100, 0]), OP_TOLERANCE, True),
        (f32([100.0115, 0]), f32([100, 0]), OP_TOLERANCE, False),
        (f32([100, 0.0011]), f32([100, 0]), OP_TOLERANCE, False),
        (f32([100, 0.009]), f32([100, 0]), MODEL_TOLERANCE, True),
        (f32([100.011, 0]), f32([100, 0]), MODEL_TOLERANCE, False),
        (f32([NAN, INF, -INF]), f32([NAN, INF, -INF]), OP_TOLERANCE, True),
        (f32([NAN]), f32([1]), OP_TOLERANCE, False),
        (f32([1]), f32([NAN]), OP_TOLERANCE, False),
        (f32([-INF]), f32([INF]), OP_TOLERANCE, False),
        (f32([INF, 2]), f32([INF, 1]), OP_TOLERANCE, False),
        (f32([0]), f32([1e-40]), OP_TOLERANCE, False),
        (f32([1.001e-40]), f32([1e-40]), OP_TOLERANCE, True),
        (f32([0]), f32([1e-30]), OP_TOLERANCE, False),
        (np.float64([1 + 1e-9]), np.float64([1]), OP_TOLERANCE, False),
        (np.float16([1.001]), np.float16([1]), OP_TOLERANCE, True),
        (np.float16([1.003]), np.float16([1]), OP_TOLERANCE, False),
        (np.int64([2**60 + 1]), np.int64([2**60]), OP_TOLERANCE, False),
        (np.array([True]), np.array([False]), OP_TOLERANCE, False),
        (f32([1]), f32([[1]]), OP_TOLERANCE, False),
        (f32([1]), np.float64([1]), OP_TOLERANCE, False),
        (f32([]), f32([]), OP_TOLERANCE, True),
    ],
)
def test_what_matches(actual, expected, tolerance, ok):
    assert compare(actual, expected, tolerance).ok == ok


def test_the_worst_element_is_named():
    problem = compare(f32([[1, 2.5], [9, 4]]), f32([[1, 2], [3, 4]]), OP_TOLERANCE).problem
    assert problem == "has 2 of 4 elements wrong; at [1, 0] it is 9.0, but should be 3.0"
