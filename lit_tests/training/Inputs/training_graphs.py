"""Training graphs. As a program, it saves what OneFlow's own nn.Graph makes of some of them."""

import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import oneflow as flow
from oneflow import nn, optim
from oneflow.optim import lr_scheduler as lr

GRAPHS = {}


def graph(make):
    GRAPHS[make.__name__] = make
    return make


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def batches(count=4, size=6, dtype=np.float32):
    return [
        (normal(size, 4, seed=i, dtype=dtype), normal(size, 3, seed=100 + i, dtype=dtype))
        for i in range(count)
    ]


def squared_error(model, x, y):
    loss = ((model(x) - y) ** 2).mean()
    loss.backward()
    return loss


class Training(nn.Graph):
    def __init__(self, model, *optimizers, step=squared_error):
        super().__init__()
        self.model, self.step = model, step
        for each in optimizers:
            is_scheduler = hasattr(each, "optimizer")
            self.add_optimizer(
                each.optimizer if is_scheduler else each, lr_sch=each if is_scheduler else None
            )

    def build(self, *inputs):
        return self.step(self.model, *inputs)


def filled(module):
    for seed, tensor in enumerate(module.parameters()):
        tensor.data = flow.tensor(normal(*tensor.shape, seed=seed) * 0.5).to(tensor.dtype)
    return module


def mlp(*middle):
    return filled(nn.Sequential(nn.Linear(4, 5), nn.Tanh(), *middle, nn.Linear(5, 3)))


def with_sgd(model, **options):
    sgd = optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.1)
    return Training(model, sgd, **options)


def with_adamw(model, **options):
    adamw = optim.AdamW(model.parameters(), lr=0.05, weight_decay=0.1)
    return Training(model, lr.CosineAnnealingLR(adamw, 10), **options)


class Many(nn.Module):
    """One graph for many optimizers: each gets a layer, whose loss is its own."""

    def __init__(self, count):
        super().__init__()
        self.layers = filled(nn.ModuleList([nn.Linear(4, 3) for _ in range(count)]))

    def forward(self, x):
        return flow.stack([layer(x) for layer in self.layers])


def one_layer_each(*makers, dtype=flow.float32):
    model = Many(len(makers)).to(dtype)
    pairs = zip(makers, model.layers, strict=True)
    return Training(model, *(make(list(layer.parameters())) for make, layer in pairs))


def with_options(make, **options):
    return lambda parameters: make([{"params": parameters, **options}])


SGD, RATE = partial(optim.SGD, lr=0.3), {"lr": 0.05}
OPTIMIZERS = (
    SGD,
    partial(SGD, weight_decay=0.1),
    partial(SGD, momentum=0.8, dampening=0.3, weight_decay=0.1),
    partial(SGD, momentum=0.8, nesterov=True),
    partial(SGD, momentum=0.8, maximize=True, weight_decay=0.1),
    partial(optim.Adam, **RATE, weight_decay=0.1),
    partial(optim.Adam, **RATE, betas=(0.5, 0.3), amsgrad=True, eps=1e-2),
    partial(optim.Adam, **RATE, do_bias_correction=False),
    partial(optim.AdamW, **RATE, weight_decay=0.3),
    partial(optim.AdamW, **RATE, betas=(0.0, 0.4), amsgrad=True),
    partial(optim.RMSprop, **RATE, weight_decay=0.1, eps=1e-3),
    partial(optim.RMSprop, **RATE, alpha=0.7, centered=True),
    partial(optim.Adagrad, **RATE, lr_decay=0.3, initial_accumulator_value=0.01, weight_decay=0.1),
    partial(optim.Adadelta, rho=0.7, eps=1e-3, weight_decay=0.1),
    with_options(partial(optim.AdamW, **RATE, weight_decay=0.3), lr_scale=0.5),
)


@graph
def optimizers():
    return one_layer_each(*OPTIMIZERS), batches(5)


@graph
def in_float64(dtype="float64"):
    makers = (OPTIMIZERS[2], OPTIMIZERS[8], OPTIMIZERS[11], OPTIMIZERS[12])
    return one_layer_each(*makers, dtype=getattr(flow, dtype)), batches(dtype=dtype)


@graph
def clipping():
    limits = [(0.05, x) for x in (2, 1, 3.5, 0.5, "inf", 0)] + [(1e-3, "-inf"), (100, 2)]
    sgd = partial(SGD, weight_decay=0.01)
    makers = (with_options(sgd, clip_grad_max_norm=x, clip_grad_norm_type=y) for x, y in limits)
    return one_layer_each(*makers), batches()


SCHEDULERS = (
    partial(lr.ConstantLR, factor=0.25, total_iters=4),
    partial(lr.LinearLR, start_factor=0.2, end_factor=0.9, total_iters=7),
    partial(lr.StepLR, step_size=3, gamma=0.8),
    partial(lr.ExponentialLR, gamma=0.98),
    partial(lr.MultiStepLR, milestones=[2, 5, 11], gamma=0.5),
    partial(lr.PolynomialLR, decay_batch=9, end_learning_rate=0.1, power=1.5),
    partial(lr.PolynomialLR, decay_batch=4, end_learning_rate=0.1, power=2, cycle=True),
    partial(lr.CosineDecayLR, decay_steps=8, alpha=0.2),
    partial(lr.CosineAnnealingLR, T_max=6, eta_min=0.1),
    partial(lr.CosineAnnealingWarmRestarts, T_0=3, eta_min=0.1, decay_rate=0.7, restart_limit=4),
    partial(lr.CosineAnnealingWarmRestarts, T_0=2, T_mult=2, decay_rate=0.9),
    partial(lr.CosineAnnealingWarmRestarts, T_0=1, T_mult=3),  # log(243) / log(3) is below 5.
    partial(lr.WarmupLR, warmup_iters=4, warmup_method="constant"),
    lambda x: lr.WarmupLR(lr.CosineDecayLR(x, 12), warmup_factor=0, warmup_iters=3),
    lambda x: lr.WarmupLR(lr.StepLR(x, 2, 0.7), warmup_iters=5, warmup_prefix=True),
    lambda x: lr.SequentialLR(
        x, [lr.LinearLR(x), lr.ExponentialLR(x, 0.5), lr.StepLR(x, 2, 0.9)], [3, 6], [True, False]
    ),
)


class Rates(nn.Module):
    """The gradient of each parameter is 1, so a step moves it by its learning rate."""

    def __init__(self, count):
        super().__init__()
        self.each = nn.ParameterList([nn.Parameter(flow.zeros(1)) for _ in range(count)])

    def forward(self, x):
        return flow.cat([self.each[i] for i in range(len(self.each))]) * x.tanh().mean().sign()


def total(model, x):
    loss = model(x).sum()
    loss.backward()
    return loss


@graph
def schedulers():
    model = Rates(len(SCHEDULERS))
    made = (make(optim.SGD([x], lr=0.5)) for make, x in zip(SCHEDULERS, model.each, strict=True))
    # The sign changes, so that the sums stay small and show each rate.
    # The input is large, since OneFlow's own nn.Graph would not survive so many short calls.
    inputs = [(np.full(2**21, sign, np.float32),) for sign in (1, -1)]
    return Training(model, *made, step=total), inputs * 63


class Uneven(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.tied, self.frozen = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 3)
        self.unused, self.detached, self.rounded, self.left_out = (
            nn.Linear(4, 3) for _ in range(4)
        )
        self.gain = nn.Parameter(flow.tensor(0.5))
        self.tied.weight = self.first.weight
        self.frozen.weight.requires_grad = False

    def forward(self, x):
        x = self.tied(self.first(x).tanh())
        others = self.detached(x).detach() + self.rounded(x).floor() + self.left_out(x)
        return self.frozen(x) + others * self.gain


@graph
def groups():
    m = filled(Uneven())
    clipped = {"clip_grad_max_norm": 1e-3, "clip_grad_norm_type": "-inf", "lr": 1.0}
    adamw = optim.AdamW(
        [
            {"params": [m.first.weight, m.tied.weight, *m.frozen.parameters()], "lr": 0.02},
            {"params": [m.first.bias, m.gain, *m.detached.parameters()], "weight_decay": 0},
            {"params": m.rounded.parameters()},
        ],
        lr=0.05,
        weight_decay=0.5,
    )
    sgd = optim.SGD(
        [{"params": [m.tied.bias, *m.unused.parameters()], **clipped}], weight_decay=0.1
    )
    return Training(m, lr.StepLR(adamw, 2, 0.5), sgd), batches()


@graph
def batch_norm():
    return with_sgd(mlp(nn.BatchNorm1d(5))), batches()


def with_outputs(model, x, y):
    found = model(x)
    loss = ((found - y) ** 2).mean()
    loss.backward()
    return loss, found


@graph
def accumulation():
    made = with_adamw(mlp(nn.BatchNorm1d(5)), step=with_outputs)
    made.config.set_gradient_accumulation_steps(3)
    return made, batches(size=12)


@graph
def given_gradient():
    def step(model, x, y):
        found = model(x)
        found.backward(y)
        return found

    return with_sgd(mlp(), step=step), batches()


@graph
def several_losses(are_added=False):
    def step(model, x, y):
        found = model(x)
        losses = ((found - y) ** 2).mean(), found.tanh().mean()
        for loss in [sum(losses)] if are_added else losses:
            loss.backward()
        return losses

    return with_sgd(mlp(), step=step), batches()


@graph
def static_scaler():
    made = with_sgd(mlp())
    made.set_grad_scaler(flow.amp.StaticGradScaler(100))
    return made, batches()


@graph
def dynamic_scaler():
    """Its third step has a NaN, and at times the scale makes the gradients overflow."""
    made, data = with_adamw(mlp()), batches(12)
    made.set_grad_scaler(flow.amp.GradScaler(2.0**60, 2.0**30, 2.0**-30, growth_interval=2))
    data[2][1][0, 0] = np.nan
    return made, [(x, y * 1e4) for x, y in data]


@graph
def after_eager_steps():
    model = mlp()
    scheduler = lr.StepLR(optim.Adam(model.parameters(), lr=0.05), 1, 0.5)
    for x, y in batches(2):
        squared_error(model, flow.tensor(x), flow.tensor(y))
        scheduler.optimizer.step()
        scheduler.optimizer.zero_grad(set_to_none=True)
        scheduler.step()
    return Training(model, scheduler), batches()


@graph
def loaded_state():
    made, state = with_adamw(mlp()), {"System-Train-TrainStep": flow.tensor([3])}
    for name, x in made.model.to(nn.Module).named_parameters("model"):
        state |= {f"{name}-m": x.detach() * 0.1, f"{name}-v": x.detach() ** 2}
    made.load_state_dict(state)
    return made, batches()


@graph
def settings_without_effect():
    made = with_adamw(mlp())
    config = made.config
    config.allow_fuse_model_update_ops()
    config.allow_fuse_add_to_output()
    config.allow_fuse_cast_scale()
    config.enable_amp(False)
    config.enable_zero(stage=1)
    config.enable_compress_memory()
    config.enable_multi_tensor_update()
    config.enable_fused_model_update_cast()
    config.enable_straighten_algorithm("SpeedFirst")
    config.set_outputs_buffer_size(3)
    made.model.to(nn.graph.GraphModule).activation_checkpointing = True
    made.model.to(nn.graph.GraphModule).set_stage(0)
    return made, batches()


def on_one_rank(x):
    return x.to_global(flow.placement("cpu", [0]), flow.sbp.broadcast)


@graph
def global_tensors():
    data = [[on_one_rank(flow.tensor(x)) for x in inputs] for inputs in batches()]
    return with_adamw(on_one_rank(mlp())), data


def history(call, data, state):
    """For each step, its results and the module's tensors."""
    steps = []
    for inputs in data:
        results = call(*(x if flow.is_tensor(x) else flow.tensor(x) for x in inputs))
        results = results if isinstance(results, tuple | list) else [results]
        steps.append({f"result {i}": x.numpy() for i, x in enumerate(results)} | state())
    return steps


def tensors_of(made):
    return {name: x.numpy().copy() for name, x in made.state_dict()["model"].items()}


def run_with_real_graphs(*arguments):
    """On a busy machine an nn.Graph's short calls may crash it: see docs/benchmarking.md."""
    for _ in range(5):
        ended = subprocess.run([sys.executable, *arguments], cwd=Path(__file__).parent, check=False)
        if ended.returncode >= 0:
            break
    ended.check_returncode()


# OneFlow's own nn.Graph cannot run these as they are.
STAND_INS = {
    "in_float64": partial(in_float64, "float32"),
    "several_losses": partial(several_losses, are_added=True),
}

if __name__ == "__main__":
    for name in (x for x in sys.argv[2:] if not Path(sys.argv[1], x).exists()):
        made, data = (GRAPHS | STAND_INS)[name]()
        steps = history(made, data, partial(tensors_of, made))
        Path(sys.argv[1], name).write_bytes(pickle.dumps(steps))
