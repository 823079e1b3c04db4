# Batched products whose rows do not fill whole tiles. IREE would put all but the first batch of a
# computed operand, or of a scale for each row, in the wrong places.
# REQUIRES: oneflow
# RUN: %differential %s
from oneflow_iree.testing import case, f32


def rescaled(x, y):
    largest = x.amax(2, keepdim=True)
    return (x / largest) @ y * largest


X, Y = f32(2, 6, 6, low=0.5), f32(2, 6, 8)
case("rescaled", rescaled, X, Y)
case("normalised_late", lambda x, y: (e := x.exp()) @ y / e.sum(2, keepdim=True), X, Y)
case("own_reduction", lambda x, y: x @ y * x.amax(2, keepdim=True), X, Y)
case("further_back", lambda x, y, z: x @ y + z / z.sum(2, keepdim=True), X, Y, f32(2, 6, 8, low=1))
case("linear", lambda x, w: x @ w * x.amax(2, keepdim=True), X, f32(6, 8))
case("heads", lambda x, y: x @ y / x.sum(3, keepdim=True), f32(2, 3, 6, 6, low=1), f32(2, 3, 6, 8))
case("dynamic", rescaled, f32("b", "n", 6, low=0.5), f32("b", 6, 8), sizes=[{"b": 2, "n": 70}])
case("biased_left", lambda x, b, y: (x + b) @ y, X, f32(6), Y)
case("biased_right", lambda x, b, y: y @ (x + b).transpose(1, 2), X, f32(6), f32(2, 5, 6))
case("reduced_left", lambda x, y: x.sum(3) @ y, f32(2, 6, 6, 5), Y)
case(
    "masked_left",
    lambda x, m, y: (x * m).relu() @ y,
    f32(2, 3, 6, 6),
    f32(2, 1, 1, 6),
    f32(2, 3, 6, 8),
)
case("linear_left", lambda x, w, b, y: (x @ w + b) @ y, X, f32(6, 6), f32(6), Y)
case("plain_left", lambda x, y: x.exp() @ y, X, Y)
