# The CPU kernels, where a dynamic size is 0.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
from kernel_cases import cross, depthwise, inverted
from oneflow import nn

from oneflow_iree.testing import case, f32, i64, seeded


def without_samples(name, module, *sample, slow=True):
    """Eager aborts on some empty batches, so it gets one more sample."""
    module = seeded(module)

    def expected(x):
        longer = np.concatenate([x, np.zeros((1, *sample), x.dtype)])
        return module(flow.tensor(longer)).numpy()[:-1]

    sizes = [{"n": 2}, {"n": 0}, {"n": 1}]
    case(name, module, f32("n", *sample), sizes=sizes, expected=expected, slow=slow)


without_samples("linear", nn.Linear(4, 19), 4, slow=False)
without_samples("conv", nn.Conv2d(3, 17, 3, padding=1), 3, 5, 6)
without_samples("winograd", nn.Conv2d(48, 48, 3), 48, 42, 38)
without_samples("depthwise", depthwise(5, 3, 2, 1), 5, 4, 6)
without_samples("inverted", inverted(3, 16, 3), 3, 5, 4)
without_samples("pools", nn.Sequential(nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1)), 5, 4, 4)
without_samples("layer_norm", nn.LayerNorm(20), 20)


def on_padding(name, conv):
    """An image without lines leaves only the padding."""
    conv = seeded(conv)

    def expected(x):
        padded = flow.tensor(np.pad(x, [(0, 0), (0, 0), (2, 2), (2, 2)]))
        return nn.functional.conv2d(padded, conv.weight, conv.bias, groups=conv.groups).numpy()

    image = f32(2, conv.in_channels, "h", 3)
    case(name, conv, image, sizes=[{"h": 2}, {"h": 0}], expected=expected, slow=True)


on_padding("lines/interleaved", nn.Conv2d(3, 5, 3, padding=2))
on_padding("lines/conv", nn.Conv2d(6, 5, 3, padding=2))
on_padding("lines/depthwise", nn.Conv2d(6, 6, 3, padding=2, groups=6))


def attend(q, k, v, mask):
    """A -1 in a reshape would need sizes above 0."""
    batch, queries, _ = q.shape
    q, k, v = (x.reshape(batch, x.shape[1], 2, 5).transpose(1, 2) for x in (q, k, v))
    context = (q @ k.transpose(-1, -2) + mask).softmax(-1) @ v
    return context.transpose(1, 2).reshape(batch, queries, 10)


def attended(q, k, v, mask):
    if not mask.size:
        return np.zeros_like(q)
    return attend(*map(flow.tensor, (q, k, v, mask))).numpy()


case(
    "attention",
    attend,
    *cross("q", "k", 10, batch="b"),
    f32("b", 1, "q", "k"),
    sizes=[dict(zip("bqk", x, strict=True)) for x in ((2, 3, 4), (2, 3, 0), (2, 0, 4), (0, 3, 4))],
    expected=attended,
    slow=True,
)


def messages(x, sources, targets):
    return flow._C.index_add(flow.zeros(x.shape[0], 16), 0, targets, x[sources], 1) + x


def summed(x, sources, targets):
    result = x.copy()
    np.add.at(result, targets, x[sources])
    return result


GRAPH = f32("n", 16), *[i64("e", low=0, high=3)] * 2
SOME = {"n": 3, "e": 7}
case(
    "edges",
    messages,
    *GRAPH,
    sizes=[SOME, {"n": 3, "e": 0}, {"n": 0, "e": 0}],
    expected=summed,
)
case(
    "edges/without_nodes",
    messages,
    GRAPH[0],
    *[i64("e", low=0, high=2)] * 2,
    sizes=[SOME, {"n": 0, "e": 7}],
    expected=lambda x, *edges: summed(x, *edges) if len(x) else x,
    raises="out of range",
    slow=True,
)
