# Each of OneFlow's functions that takes or decides a size, against eager at many sizes.
# REQUIRES: oneflow
# RUN: %pytest %s
import math

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
import pytest

import oneflow_iree as ofi
from oneflow_iree.checks.compare import OP_TOLERANCE, compare


def numbers(x):
    n, s, whole = len(x), x.size(1), (x * 9).long()
    filled = x.clone().fill_(n / 3)
    filled -= s
    filled /= math.sqrt(n)
    return (
        *(x * int((n // 64 - 0.3) * 2), whole * np.maximum(n, 1.0), x * (1 / (n - 100))),
        *(n - x, n / x, x**n, 1.5**s * x, x // s, x % s, x < n / s, x.add(x, alpha=n)),
        *(whole + n, whole / n, whole * 0.5 * s, whole // s, whole == (n & 5), whole.int() * n),
        *(x * math.log(n + 1), x * np.sqrt(n * s), x / s**0.5, x.double() * (n / 49), filled),
        *(x.clamp(-1 / n, 1 / s), x.masked_fill(x[..., :1] > 0, n), flow.where(x > 0, x, 0.5 * n)),
        *(
            flow.tensor([[n, 2], [s, n * s]]),
            flow.tensor(n / 2),
            flow.full((2,), s / 2, dtype=flow.int32),
        ),
    )


def shapes(x):
    n, s = x.shape[:2]
    rows, columns = flow.meshgrid(flow.arange(n), flow.arange(s, 0, -1))
    return (
        *(x.repeat(2, n, 1), x.tile(s), x.repeat_interleave(2, 1), x[0].repeat_interleave(n)),
        *(*x.chunk(2, 1), *x.split([1, s - 1], 1), *x.unbind(2)[:1], x.narrow(1, s // 2, 1)),
        *(x[-1, None, s // 2 :], x[:, : round(s / 2)], x[:, [0, -1]], x[rows, columns - 1]),
        *(*flow.tensor_split(x, 2, 1), *flow.tensor_split(x, [1], 1), flow.slice(x, [[0, 1, 1]])),
        *(flow.cat([x, x.new_zeros(n % 2, s, 4)]), x.view(-1, np.prod(x.shape).item())),
        *(flow.zeros_like(x), x.new_ones(s, n), x[0].expand_as(x), x.flatten().view_as(x)),
        *(*flow.broadcast_tensors(x[:, :1], x[:1]), x.triu(s - 3), F.one_hot(rows, n)),
    )


def in_cpp(x):
    images = x.permute(0, 2, 1)[..., None]
    return (
        *(x.std(1), x.mean((0, 1)), F.mse_loss(x, x * 2), F.normalize(x, dim=1), F.glu(x)),
        F.cross_entropy(x.transpose(1, 2), x.argmax(2)),
        flow.nn.KLDivLoss("batchmean")(x, x.abs()),
        flow.einsum("bsd,btd->bst", x, x),
        flow.nn.PixelShuffle(2)(images),
    )


def writes(x):
    y = x * 2
    y[:, 0] = len(x)
    y[:, 1:] = x[:, :-1]
    y[..., :2] += y[..., 2:]
    y.transpose(0, 1)[-1].mul_(3)
    y[x > 1] = 0
    y[flow.arange(len(x)), x[..., 0].argmax(1)] = 7
    return y


def sample(*sizes):
    return np.random.default_rng(0).standard_normal((*sizes, 4), np.float32)


@pytest.mark.parametrize("program", [numbers, shapes, in_cpp, writes])
def test_against_eager(program):
    model = ofi.compile(program, sample(1, 4), dynamic={0: {0: "n", 1: "s"}})
    for sizes in [(1, 2), (2, 2), (4, 4), (3, 5), (49, 7)]:
        x = sample(*sizes)
        results = zip(model(x), program(flow.tensor(x)), strict=True)
        for index, (actual, expected) in enumerate(results):
            found = compare(actual, expected.numpy(), OP_TOLERANCE)
            assert found.problem is None, (index, sizes)


@pytest.mark.parametrize(
    "copy",
    [
        lambda y: y.transpose(0, 1).contiguous(),
        lambda y: y[:1].repeat(len(y), 1, 1),
        lambda y: flow.einsum("abc->bc", y),
    ],
)
def test_a_copy_that_is_a_view_at_some_sizes(copy):
    def program(x):
        y = x * 2
        copy(y).add_(1)
        return y

    model = ofi.compile(program, sample(2, 3), dynamic={0: {0: "n"}})
    np.testing.assert_array_equal(model(sample(5, 3)), sample(5, 3) * 2)
    with pytest.raises(ofi.SizeError, match="n != 1: otherwise this in-place write may change"):
        model(sample(1, 3))


def test_a_number_too_large_for_the_module_is_refused():
    model = ofi.compile(lambda x: x[:1] * (len(x) ** 4 % 7), sample(2), dynamic={0: {0: "n"}})
    np.testing.assert_array_equal(model(sample(10_000)), sample(1) * (10_000**4 % 7))
    with pytest.raises(ofi.SizeError, match="too large for 64 bits"):
        model(sample(100_000))
