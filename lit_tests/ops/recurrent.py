# REQUIRES: oneflow
# RUN: %differential %s
# A layer becomes one loop. A cell is matmuls, slices and activations.
import numpy as np
import oneflow as flow
from oneflow import nn
from oneflow.nn.utils import rnn

from oneflow_iree.testing import case, f32, f64, seeded

for name in ("RNN", "GRU", "LSTM"):
    layer, cell = getattr(nn, name), getattr(nn, f"{name}Cell")

    def state(*shape, name=name):
        return (f32(*shape), f32(*shape)) if name == "LSTM" else f32(*shape)

    case(name, seeded(layer(4, 5)), f32(3, 2, 4), ops="scan")
    case(
        f"{name}/bidirectional_layers",
        seeded(layer(4, 5, num_layers=2, bidirectional=True, dropout=0.5)),
        f32(2, 3, 4),
        state(4, 3, 5),
        slow=name != "GRU",
    )
    case(f"{name}/batch_first", seeded(layer(4, 5, batch_first=True)), f32(2, 3, 4), slow=True)
    case(
        f"{name}/no_bias", seeded(layer(4, 5, bias=False)), f32(2, 1, 4), state(1, 1, 5), slow=True
    )
    case(f"{name}/unbatched", seeded(layer(4, 5)), f32(3, 4), slow=True)
    case(f"{name}/float64", seeded(layer(4, 5).double()), f64(1, 2, 4), slow=True)
    case(f"{name}Cell", seeded(cell(4, 5)), f32(3, 4), state(3, 5), slow=name != "LSTM")
    case(f"{name}Cell/no_bias", seeded(cell(4, 5, bias=False)), f32(3, 4), state(3, 5), slow=True)
case("RNN/relu", seeded(nn.RNN(4, 5, nonlinearity="relu")), f32(3, 2, 4), slow=True)
case("RNNCell/relu", seeded(nn.RNNCell(4, 5, nonlinearity="relu")), f32(4), f32(5), slow=True)
case(
    "LSTM/projection",
    seeded(nn.LSTM(4, 6, proj_size=3, bidirectional=True)),
    f32(2, 2, 4),
    slow=True,
)
case("LSTM/long", seeded(nn.LSTM(16, 32)), f32(50, 1, 16), slow=True)
case("LSTM/saturated", seeded(nn.LSTM(4, 5)), f32(2, 2, 4, low=-300, high=300), slow=True)
case(
    "LSTM/projection/no_bias",
    seeded(nn.LSTM(4, 6, 2, bias=False, proj_size=3)),
    *(f32(3, 2, 4), (f32(2, 2, 3), f32(2, 2, 6))),
    slow=True,
)

SIZES = [{"t": 5, "b": 3}, {"t": 1, "b": 1}, {"t": 40, "b": 2}]
case("dynamic/LSTM", seeded(nn.LSTM(4, 5, bidirectional=True)), f32("t", "b", 4), sizes=SIZES)
case(
    "dynamic/GRU",
    seeded(nn.GRU(4, 5, 2, batch_first=True)),
    *(f32("b", "t", 4), f32(2, "b", 5)),
    sizes=SIZES,
    slow=True,
)
case(
    "dynamic/unbatched",
    seeded(nn.RNN(4, 5, bidirectional=True)),
    *(f32("t", 4), f32(2, 5)),
    sizes=[{"t": 5}, {"t": 1}],
    slow=True,
)

case("training/no_dropout", seeded(nn.GRU(4, 5, 2)).train(), f32(3, 2, 4), slow=True)

gru = seeded(nn.GRU(4, 5))


def packed(x, lengths):
    return gru(rnn.pack_padded_sequence(x, lengths))[1]


case("packed/lengths", packed, f32(3, 2, 4), np.int64([3, 1]), raises="data-dependent", slow=True)
BATCH_SIZES = flow.tensor([2, 1, 1])
case("packed/constant", lambda x: gru(rnn.PackedSequence(x, BATCH_SIZES))[1], f32(4, 4), slow=True)

# A long static sequence goes in blocks of steps, and then a rest.
case("lstm/blocks", seeded(nn.LSTM(3, 4, bidirectional=True)), f32(19, 2, 3), ops="scan", slow=True)
case("gru/blocks", seeded(nn.GRU(3, 4)), f32(16, 1, 3), ops="scan")
