# The statistics and the choice of numbers, which need no compiler.
# RUN: %pytest %s
import numpy as np
import pytest

from oneflow_iree.compiler.quantization.calibration import (
    Batches,
    ChannelObserver,
    Entropy,
    MinMax,
    Percentile,
)
from oneflow_iree.compiler.quantization.report import _fewest, _relative, _squares
from oneflow_iree.ir import Op
from oneflow_iree.support.errors import Source
from oneflow_iree.transforms.quantization.headroom import has_headroom
from oneflow_iree.transforms.quantization.layers import Layer, Weight
from oneflow_iree.transforms.quantization.plans import Calibration, plan_for


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def range_of(collector, *batches):
    for values in batches:
        collector.observe(np.float32(values))
    return collector.range()


def channels_of(rows):
    observer = ChannelObserver(rows.shape[1])
    for part in np.array_split(np.float32(rows), 8):
        observer.observe(part)
    return observer.result()


@pytest.mark.parametrize("unit", [1e-20, 1, 1e30])
def test_percentiles_are_numpys_when_the_range_grows(rng, unit):
    batches = [rng.standard_normal(5000) * unit * growth + unit for growth in (1, 3, 10)]
    expected = np.percentile(np.concatenate(batches), [1, 99])
    assert range_of(Percentile(99), *batches) == pytest.approx(expected, rel=0.01, abs=0)
    assert range_of(Percentile(100), *batches) == range_of(MinMax(), *batches)


def test_entropy_cuts_a_tail_and_only_a_tail(rng):
    assert range_of(Entropy(), rng.uniform(-1, 1, 100_000)) == pytest.approx((-1, 1), rel=0.02)
    low, high = range_of(Entropy(), np.maximum(rng.standard_normal(100_000), 0), [25])
    assert low == 0
    assert 3 < high < 6


@pytest.mark.parametrize("collector", [MinMax, Entropy, lambda: Percentile(99)])
@pytest.mark.parametrize("values", [[0, 0], [3, 3], [-3, -3], [0, 1], [-3e38, 3e38]])
def test_few_distinct_values_keep_their_range(collector, values):
    assert range_of(collector(), values * 50) == pytest.approx(values)


def test_the_directions_give_a_covariance_of_low_rank(rng):
    rows = rng.standard_normal((2000, 5)) @ rng.standard_normal((5, 200)) + 10
    channels = channels_of(rows)
    found = channels.directions @ channels.directions.T
    np.testing.assert_allclose(found, np.cov(rows.T, bias=True), atol=1e-3)


def layer_error(rows, weight, refine, quantize_inputs=True):
    layer = Layer("layer", Weight(1, np.float32(weight), 1, False), [Op("matmul", {}, Source())])
    plan = plan_for(layer, Calibration(((rows.min(), rows.max()),), "", channels_of(rows)), refine)
    (grid,) = plan.grids
    levels = rows / grid.steps + grid.zero_point
    levels = np.rint(levels).clip(-128, 127) if quantize_inputs else levels
    return np.linalg.norm(levels @ plan.weight.T * plan.scale + plan.offset - rows @ weight.T)


def test_refinement_copes_with_an_outlying_channel(rng):
    rows, weight = rng.standard_normal((4000, 64)), rng.standard_normal((16, 64))
    rows[:, 0] *= 100
    weight[:, 0] /= 100
    assert layer_error(rows, weight, True) < layer_error(rows, weight, False) / 10


@pytest.mark.parametrize(("shared", "mean"), [(1, 0), (0, 3)])
def test_refinement_cancels_the_rounding_of_weights(rng, shared, mean):
    rows = shared * rng.standard_normal((4000, 4)) @ rng.standard_normal((4, 128))
    rows += mean + 0.1 * rng.standard_normal(rows.shape)
    weight = rng.standard_normal((16, 128))
    assert layer_error(rows, weight, True, False) < layer_error(rows, weight, False, False) / 2


def test_refinement_keeps_the_sum_of_each_kernel(rng):
    """Neighbouring pixels are alike, so the rounding errors of a kernel's taps should cancel."""
    rows, filters = rng.standard_normal((4000, 4)), np.float32(rng.standard_normal((64, 5, 5, 4)))
    conv = Op("conv", {"data_format": "channels_last"}, Source())
    layer = Layer("layer", Weight(1, filters, 1, True), [conv])
    calibration = Calibration(((rows.min(), rows.max()),), "", channels_of(rows))

    def error_of_sums(refine):
        plan = plan_for(layer, calibration, refine)
        restored = plan.weight * plan.scale.reshape(-1, 1, 1, 1) / plan.grids[0].steps
        return np.linalg.norm((restored - filters).sum((1, 2)))

    assert error_of_sums(True) < error_of_sums(False) / 2


@pytest.mark.parametrize(("shape", "groups"), [((64, 128), 1), ((64, 3, 3, 16), 2)])
@pytest.mark.parametrize("mean", [0, 5])
def test_weights_get_headroom_at_little_cost(rng, shape, groups, mean):
    weight, channels = np.float32(rng.standard_normal(shape) + mean), shape[-1] * groups
    rows = rng.standard_normal((4000, 4)) @ rng.standard_normal((4, channels))
    layer = Layer("layer", Weight(1, weight, groups, groups > 1), [Op("matmul", {}, Source())])
    calibration = Calibration(((rows.min(), rows.max()),), "", channels_of(rows))
    plain, roomy = (plan_for(layer, calibration, True, wants_headroom=x) for x in (False, True))
    assert not has_headroom(plain.weight)
    assert has_headroom(roomy.weight)
    restored = [x.weight.reshape(64, -1) * x.scale[:, None] for x in (plain, roomy)]
    assert np.linalg.norm(restored[0] - restored[1]) < 0.03 * np.linalg.norm(restored[0])


def test_a_mask_in_an_output_does_not_hide_the_error():
    exact, found = np.float32([[1, -1e9, -np.inf, np.nan], [1.5, -1e9, -np.inf, np.nan]])
    assert _relative(*_squares(found, exact)) == 0.5
    assert _relative(*_squares(found * np.nan, exact)) == np.inf


def test_few_batches_are_kept_from_all_over_a_loader_that_refills_one_array():
    buffer = np.zeros(1)
    batches = Batches((buffer.fill(number) or (buffer,) for number in range(1000)), None)
    assert len(list(batches)) == 1000
    kept = {batch.arrays[0].item() for batch in batches.samples}
    assert len(kept) == 32
    assert min(kept) < 250
    assert max(kept) > 750


def test_the_search_finds_the_fewest():
    for most in range(1, 20):
        needs = list(range(1, most + 1))
        assert [_fewest(need.__le__, most) for need in needs] == needs


def test_an_input_that_never_varied():
    rows, weight = np.tile(np.float32([1, 0, -2]), (8, 1)), np.float32([[1, 2, 3], [0, 0, 0]])
    assert layer_error(rows, weight, True) < 0.1
