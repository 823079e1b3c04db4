# REQUIRES: oneflow
# RUN: %differential %s
"""Programs that take gradients themselves, or say where gradients stop."""

import oneflow as flow

import oneflow_iree as ofi
from oneflow_iree.testing import case, f32, i64, seeded

X = f32(3, 4)


def gradient_of(function):
    def program(x, *others):
        x = x.detach().requires_grad_()
        y = function(x, *others)
        return y, flow.autograd.grad(y.sum(), x, retain_graph=True)[0]

    return program


def of_input(x, w):
    return flow.autograd.grad(flow.tanh(x @ w).sum(), [x, w])


case("grad/of inputs", of_input, X, f32(4, 2))
case("grad/dynamic", of_input, f32("n", 4), f32(4, 2), sizes=[{"n": 3}, {"n": 1}, {"n": 9}])
case("grad/new leaf", gradient_of(lambda x: flow.softmax(x, 1) * x), X)
case("grad/grad_outputs", lambda x, g: flow.autograd.grad(x.exp(), x, g)[0], X, X)
case("grad/two outputs", lambda x, g: flow.autograd.grad([x * x, x.exp()], x, [g, x])[0], X, X)


def of_middle(x):
    h = x * x
    copy = h.clone()
    return flow.autograd.grad((h.exp() + copy * 3).sum(), copy)[0]


case("grad/of a clone", of_middle, X)


def second_order(x):
    (slope,) = flow.autograd.grad((x * x * x).sum(), x, create_graph=True)
    return slope, flow.autograd.grad((slope * slope).sum(), x, retain_graph=True)[0]


case("grad/second order", second_order, X)


def gradient_as_constant(x):
    (slope,) = flow.autograd.grad((x * x * x).sum(), x)
    return flow.autograd.grad((slope * x).sum(), x)[0]


case("grad/without create_graph", gradient_as_constant, X)


class Saliency(flow.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = flow.nn.Linear(4, 4)

    def forward(self, x):
        y = self.layer(flow.tanh(self.layer(x))) * self.layer.bias.detach()
        return flow.autograd.grad(y.sum(), list(self.parameters()))


case("grad/of weights", seeded(Saliency()), X)


def tf_pools(x):
    """Eager has no second gradient for these, so they are not in second_order.py."""
    layout = {"data_format": "channels_last"}
    (largest,) = flow._C.max_pool2d(x, 3, 2, 1, return_indices=False, **layout)
    mean = flow._C.avg_pool2d_nhwc(x, (3, 2), (2, 2), "same_upper", (0, 0), (0, 0), **layout)
    return largest * mean


case(
    "grad/of tf pools",
    gradient_of(tf_pools),
    f32(2, 5, 4, 2),
    ops="tf_max_pool_2d_grad tf_avg_pool_2d_grad",
)


def descends(x):
    x = x.clone().detach().requires_grad_()
    for _ in range(3):
        (slope,) = flow.autograd.grad((x * x).exp().sum(), x)
        with flow.no_grad():
            x -= 0.01 * slope
    return x


case("grad/descent", descends, f32(3, 4, low=-1, high=1))


def required_late(x):
    """The uses of a tensor before it requires a gradient do not count, nor do its earlier views."""
    made, y = flow.tensor([1.0, 2, 3, 4]), x.detach() * 2
    earlier, view = made * made, y.reshape(3, 4)
    total = earlier * made.requires_grad_() * view * y.requires_grad_()
    return flow.autograd.grad(total.sum(), [made, y])


def input_required_late(x, y):
    earlier = x * x * y
    return flow.autograd.grad((earlier * x.requires_grad_()).sum(), [x, y])


def written_unseen(write, is_late):
    def program(x):
        x = x.detach() * 2
        earlier = x.sin() if is_late else 1
        before = x.requires_grad_() * 2
        write(x)
        return flow.autograd.grad((x * x + before * earlier).sum(), x)[0]

    return program


case("grad/required late", required_late, X)
case("grad/input required late", input_required_late, X, X)
for name, write in {
    "no_grad": flow.no_grad()(lambda x: x.add_(5)),
    "view": flow.no_grad()(lambda x: x[1].add_(5)),
    "data": lambda x: x.data.add_(5),
}.items():
    case(f"grad/uses before a write/{name}", written_unseen(write, False), X, slow=name != "view")
    case(f"grad/uses before a write/{name}, late", written_unseen(write, True), X, slow=True)


def of_views(written):
    """Each of the three shares the memory that changes, and is used before and after."""

    def program(x):
        x = (x * 2).detach().requires_grad_()
        views = x, x[1:], x[1:][0]
        before = sum((y * (index + 2)).sum() for index, y in enumerate(views))
        with flow.no_grad():
            views[written].add_(1)
        return flow.autograd.grad(before + sum((y * y).sum() for y in views), views)

    return program


for index in range(3):
    case(f"grad/of views/{index} written", of_views(index), X, slow=index != 1)


def branches(x):
    y = x.exp() if x.sum() > 0 else x * x
    return flow.autograd.grad(y.sum(), x)[0]


case("grad/after an if", branches, f32("n", 4), sizes=[{"n": n} for n in (2, 3, 4, 5, 6, 7)])


def without_grad(x):
    with flow.no_grad():
        scale = x.exp()
        with flow.enable_grad():
            square = x * x
        view = x.transpose(0, 1)
    return scale * x + square + view.transpose(0, 1)


@flow.no_grad()
def doubled(x):
    return x * 2


def clamped_unseen(x):
    y = x * 3
    with flow.no_grad():
        y.clamp_(-1, 1)
    return y * x


def clamped_through_data(x):
    y = x * 3
    y.data.clamp_(-1, 1)
    return y * x


def gains_history(x):
    with flow.no_grad():
        total = x * 2
    total += x * x
    total[0] = x[1]
    return total


class Reversed(flow.autograd.Function):
    @staticmethod
    def forward(context, x, scale):
        context.save_for_backward(scale)
        return flow.floor(x)

    @staticmethod
    def backward(context, g):
        return -g * context.saved_tensors[0], g * 2


def as_leaf(x):
    return x if x.requires_grad else x.detach().requires_grad_()


STOPS = {
    "detach": lambda x: x * x.detach(),
    "data": lambda x: x * x.data,
    "item": lambda x: x * x[0, 0].item(),
    "no_grad": without_grad,
    "no_grad decorator": lambda x: doubled(x) * x,
    "write under no_grad": clamped_unseen,
    "write through data": clamped_through_data,
    "write after no_grad": gains_history,
    "none after a cond": lambda x: as_leaf(ofi.cond(x.sum() > 0, lambda: x * x, lambda: x * 3)),
    "none after a function": lambda x: Reversed.apply(x, x).requires_grad_() * x,
    "custom function": lambda x: Reversed.apply(x * x, x.exp()) * x,
}
for name, function in STOPS.items():
    case(f"stop/{name}", gradient_of(function), X)


class OnlyForward(flow.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2


def stops_of_copies(x):
    h = x.sin()
    copies = flow.tensor(h), h.new_tensor(h), flow.tensor([h[0, 0]]), flow.nn.Parameter(h)
    written = flow.zeros(3, 4), x.cos()
    for each in written:
        each.copy_(h)
    others = flow.tensor(h, requires_grad=True), flow.no_grad()(OnlyForward.apply)(x)
    return sum(x * y for y in (*copies, *written, *others))


def of_our_ops(x):
    """Each of these requires a gradient, though OneFlow did not compute it."""

    def asked(y):
        return (y * 2 if y.requires_grad else y).requires_grad_().sin()

    last, rows = ofi.scan(lambda h, row: (asked(h) + asked(row), h * row), x[0], x)
    (total, _) = ofi.while_loop(lambda _, i: i < 2, lambda t, i: (asked(t), i + 1), x, 0)
    side, constant = ofi.cond(x.sum() > 0, lambda y: (asked(y), y.detach()), lambda y: (y, y), x)
    (slope,) = flow.autograd.grad((x * x).sum(), x, create_graph=True)
    row = x[(x[0, 0] > 0).long()]
    found = last, rows, total, side, Reversed.apply(x, x.exp()), slope, row
    return sum(map(asked, found)) + constant


case("stop/copies", gradient_of(stops_of_copies), X, slow=True)
case("grad/requires_grad of our own ops", gradient_of(of_our_ops), X, slow=True)


def looped(x, w):
    last, ys = ofi.scan(lambda h, row: (flow.tanh(h @ w + row), h * row), x[0], x)
    (total, _) = ofi.while_loop(lambda _, i: i < 3, lambda t, i: (t * last, i + 1), ys.sum(0), 0)
    return ofi.cond(total.sum() > 0, lambda t: t @ w, lambda t: t * t, total)


case(
    "grad/loops", gradient_of(looped), f32("n", 4), f32(4, 4), sizes=[{"n": 3}, {"n": 1}, {"n": 5}]
)


def hooked(x):
    y = x * 2
    y.register_hook(lambda g: g * 0)
    return y


def inside_region(x):
    return ofi.cond(x.sum() > 0, lambda: flow.autograd.grad((x * x).sum(), x)[0], lambda: x)


case("refused/backward", lambda x: (x * x).sum().backward(), X, raises="add_optimizer")
case("refused/hook", gradient_of(hooked), X, raises="hook cannot be followed")
HOOKED = seeded(Saliency())
HOOKED.layer.weight.register_hook(lambda g: g * 2)
case("refused/earlier hook", HOOKED, f32(2, 4), raises="has a hook on its gradient")
case("refused/region", inside_region, X, raises="inside a region")
case("refused/many", lambda x: flow.autograd.grad(x * 2, x), X, raises="needs grad_outputs")
case("refused/integer", lambda x: flow.autograd.grad(x.sum(), x), i64(2), raises="only of floats")


def written_through_detach(x):
    y = x * 2
    apart = y.detach().add_(x)
    y.mul_(3)
    return apart


def unseeded(x):
    x = x.detach().requires_grad_()
    return flow.autograd.grad((x * x)[::8], x)


def seeded_by(x, seed):
    x = x.detach().requires_grad_()
    return flow.autograd.grad(x * x, x, seed)


case("refused/writes", gradient_of(written_through_detach), X, raises="several in-place writes")
# `Reversed` gives its scale a gradient of the other input's shape.
case("stop/unused odd gradient", gradient_of(lambda x: Reversed.apply(x, flow.ones(4))), X)
case(
    "refused/odd gradient",
    gradient_of(lambda x: Reversed.apply(x, x[0])),
    X,
    raises="Reversed.backward must give each gradient the shape of its input",
)
case(
    "refused/many/dynamic",
    unseeded,
    f32("n"),
    sizes=[{"n": 3}, {"n": 30}],
    raises="needs grad_outputs",
)
case(
    "refused/transposed seed/dynamic",
    *(seeded_by, f32("a", "b"), f32("c", "d")),
    sizes=[{"a": 2, "b": 3, "c": 2, "d": 3}, {"a": 2, "b": 3, "c": 3, "d": 2}],
    raises="the program needs",
)
