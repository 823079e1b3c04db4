"""Networks drawn at random, at the sizes that real ones have. The fuzzer's are much smaller."""

import math

import oneflow as flow
from oneflow import nn

F = nn.functional

CHANNELS = (8, 16, 19, 24, 32, 40, 48, 64, 72, 96, 100, 128, 160, 256)
SIDES = (4, 7, 9, 14, 15, 17, 23, 28, 30, 38, 56, 61)
LENGTHS = (1, 2, 5, 16, 31, 47, 49, 64, 97, 130, 257)
ACTIVATIONS = (
    *(nn.ReLU, nn.ReLU, nn.ReLU6, nn.SiLU, nn.GELU, nn.Hardswish, nn.LeakyReLU, nn.Tanh),
    *(nn.Sigmoid, nn.Mish, nn.ELU, nn.Identity),
)
_MOST_ELEMENTS = 1_500_000


class Joined(nn.Module):
    def __init__(self, join, *parts):
        super().__init__()
        self.join, self.parts = join, nn.ModuleList(parts)

    def forward(self, x):
        return self.join(x, *(part(x) for part in self.parts))


class RMSNorm(nn.Module):
    """OneFlow's own has no kernel for a CPU."""

    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(flow.ones(width))

    def forward(self, x):
        return x * flow.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * self.weight


def activation(rng):
    return rng.choice(ACTIVATIONS)()


def conv(rng, before, after, side=None, stride=1, groups=1):
    """It keeps the size of the image, but for the stride."""
    sides = (side, side) if side else rng.choice([(1, 1), (3, 3), (3, 3), (5, 5), (1, 7), (3, 1)])
    dilation = rng.choice([1] * 7 + [2])
    padding = [n // 2 * dilation for n in sides]
    layer = nn.Conv2d(before, after, sides, stride, padding, dilation, groups, rng.random() < 0.5)
    norms = [nn.BatchNorm2d(after)] * 4 + [nn.Identity()] * 3
    return nn.Sequential(layer, rng.choice([*norms, nn.GroupNorm(math.gcd(after, 4), after)]))


def plain(rng, width):
    after = rng.choice(CHANNELS)
    groups = math.gcd(width, after, rng.choice([1, 1, 1, 2, 8]))
    layer = conv(rng, width, after, None, rng.choice([1, 1, 2]), groups)
    return nn.Sequential(layer, activation(rng)), after


def residual(rng, width):
    inner, stride = rng.choice(CHANNELS), rng.choice([1, 1, 2])
    steps = [conv(rng, width, inner, rng.choice([1, 3])), activation(rng)]
    steps += [conv(rng, inner, inner, 3, stride), activation(rng)]
    steps += [conv(rng, inner, width, rng.choice([1, 3]))]
    shortcut = conv(rng, width, width, 1, 2) if stride == 2 else nn.Identity()
    return Joined(lambda _, a, b: (a + b).relu(), nn.Sequential(*steps), shortcut), width


def gated(rng, width):
    squeezed = [nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, inner := rng.randint(2, 20), 1)]
    gate = rng.choice([nn.Sigmoid, nn.Hardsigmoid])()
    return Joined(
        flow.mul, nn.Sequential(*squeezed, activation(rng), nn.Conv2d(inner, width, 1), gate)
    ), width


def inverted(rng, width):
    inner, stride = min(width * rng.choice([1, 2, 3, 6]), 576), rng.choice([1, 1, 2])
    steps = [conv(rng, width, inner, 1), activation(rng)]
    steps += [conv(rng, inner, inner, rng.choice([3, 3, 5, 7]), stride, inner), activation(rng)]
    steps += [gated(rng, inner)[0]] * (rng.random() < 0.3)
    block = nn.Sequential(*steps, conv(rng, inner, width, 1))
    return Joined(flow.add, block) if stride == 1 else block, width


def pooled(rng, width):
    window = rng.choice([(3, 2, 1), (3, 1, 1), (5, 1, 2), (2, 2, 1)])
    return rng.choice([nn.MaxPool2d, nn.AvgPool2d])(*window), width


def dense(rng, width):
    widths = rng.choices(CHANNELS[:8], k=rng.randint(1, 2))
    parts = [nn.Sequential(conv(rng, width, n), activation(rng)) for n in widths]
    return Joined(lambda *all: flow.cat(all, 1), *parts), width + sum(widths)


def enlarged(rng, width):
    after = rng.choice(CHANNELS[:6])
    up = rng.choice(
        [
            nn.ConvTranspose2d(width, after, *rng.choice([(2, 2), (4, 2, 1), (3, 2, 1, 1)])),
            nn.Sequential(conv(rng, width, 4 * after), nn.PixelShuffle(2)),
            nn.Sequential(conv(rng, width, after), nn.Upsample(scale_factor=2)),
        ]
    )
    return nn.Sequential(conv(rng, width, width, 1, 2), up, activation(rng)), after


def by_pixel(rng, width):
    last = Joined(lambda x: x.permute(0, 2, 3, 1))
    first = Joined(lambda x: x.permute(0, 3, 1, 2))
    spread = conv(rng, width, width, rng.choice([3, 7]), 1, width)
    return Joined(flow.add, nn.Sequential(spread, last, feed_forward(rng, width)[0], first)), width


def feed_forward(rng, width):
    inner = rng.choice([width, 2 * width, 4 * width, 333, 1100])
    hidden = nn.Sequential(nn.Linear(width, inner, rng.random() < 0.7), activation(rng))
    if rng.random() < 0.3:
        hidden = Joined(lambda _, a, b: a * b, hidden, nn.Linear(width, inner, False))
    return normalised(rng, width, nn.Sequential(hidden, nn.Linear(inner, width))), width


def normalised(rng, width, block):
    norm = rng.choice([nn.LayerNorm, nn.LayerNorm, RMSNorm])(width)
    if rng.random() < 0.5:
        return Joined(flow.add, nn.Sequential(norm, block))
    return nn.Sequential(Joined(flow.add, block), norm)


def attention(rng, width):
    heads, size = rng.choice([1, 2, 3, 4, 6]), rng.choice([8, 20, 32, 64, 80])
    mask, is_shared = rng.choice(["", "", "filled", "added", "window"]), rng.random() < 0.25

    def attend(x, *projections):
        batch, length, _ = x.shape
        q, k, v = (y.reshape(batch, length, y.shape[2] // size, size) for y in projections)
        scores = q.transpose(1, 2) @ k.permute(0, 2, 3, 1) * size**-0.5
        behind = flow.arange(length)[:, None] - flow.arange(length)
        if mask == "added":
            scores = scores - 0.1 * behind.abs().float()
        elif mask:
            hidden = behind < 0 if mask == "filled" else behind.abs() > 20
            scores = scores.masked_fill(hidden, -math.inf)
        return (scores.softmax(-1) @ v.transpose(1, 2)).transpose(1, 2).flatten(2)

    counts = heads, *[1 if is_shared else heads] * 2
    mixed = Joined(attend, *(nn.Linear(width, count * size) for count in counts))
    return normalised(rng, width, nn.Sequential(mixed, nn.Linear(heads * size, width))), width


def along_tokens(rng, width):
    side, groups = rng.choice([3, 5, 9]), rng.choice([1, width])
    turned = Joined(lambda x: x.transpose(1, 2))
    layer = nn.Conv1d(width, width, side, padding=side // 2, groups=groups)
    return Joined(flow.add, nn.Sequential(turned, layer, activation(rng), turned)), width


def projected(rng, width):
    after = rng.choice([*CHANNELS, 384, 515])
    return nn.Sequential(nn.Linear(width, after), activation(rng)), after


OF_IMAGES = plain, plain, residual, residual, inverted, inverted, gated, pooled, dense
OF_IMAGES += enlarged, by_pixel
OF_TOKENS = feed_forward, feed_forward, attention, attention, attention, along_tokens, projected


def network(rng):
    """With the shape of its input, and the axes of that which may vary."""
    is_image = rng.random() < 0.6
    width = rng.choice(CHANNELS + ((1, 3, 3, 3) if is_image else (384,)))
    batches = (1, 1, 2, 3, 4, 8, 12)
    sizes = {0: batches, 2: SIDES, 3: SIDES} if is_image else {0: batches, 1: LENGTHS}
    while True:
        shape = [rng.choice(sizes.get(axis, [width])) for axis in range(3 + is_image)]
        if math.prod(shape) // width * max(width, 64) <= _MOST_ELEMENTS:
            break
    blocks = []
    for _ in range(rng.randint(1, 3)):
        kinds = OF_TOKENS if not is_image else OF_IMAGES if width > 3 else [plain]
        block, width = rng.choice(kinds)(rng, width)
        blocks.append(block)
    return nn.Sequential(*blocks), shape, [*sizes]
