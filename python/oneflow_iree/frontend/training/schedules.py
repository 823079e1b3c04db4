"""The learning rate as a function of the step, for each scheduler that an nn.Graph takes.

A scheduler describes itself to the graph in a message, and these follow what OneFlow's kernel
makes of that. `step` counts from 0, and is a float64.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from oneflow_iree.autodiff.terms import Term, apply, where
from oneflow_iree.ir.types import FLOAT64

_LAST_STEP = 2**40


def learning_rate(schedule: Any, base: float, step: Term) -> Term:
    kind = schedule.WhichOneof("type")
    return SCHEDULES[kind](getattr(schedule, kind), base, step) if kind else step.like(base)


def kinds_in(schedule: Any) -> Iterator[str]:
    if kind := schedule.WhichOneof("type"):
        yield kind
    for part in schedule.sequential_scheduler_conf.schedulers:
        yield from kinds_in(part)


def power(base: Term | float, exponent: Term) -> Term:
    return apply("broadcast_pow", exponent.like(base), exponent)


def _at_most(x: Term, limit: float) -> Term:
    return where(x > limit, limit, x)


def _passed(milestones: Iterable[int], step: Term) -> Term:
    return sum(((step >= x).to(FLOAT64) for x in milestones), step.like(0))


def _half_cosine(progress: Term) -> Term:
    """From 1 to 0, as `progress` goes from 0 to 1."""
    return (apply("cos", progress * math.pi) + 1) * 0.5


def _constant(conf: Any, base: float, step: Term) -> Term:
    return where(step < conf.total_iters, step.like(base * conf.factor), base)


def _linear(conf: Any, base: float, step: Term) -> Term:
    slope = (conf.end_factor - conf.start_factor) / max(conf.total_iters, 1)
    return where(step < conf.total_iters, step * slope + conf.start_factor, conf.end_factor) * base


def _stepped(conf: Any, base: float, step: Term) -> Term:
    return power(conf.gamma, apply("floor", step / conf.step_size)) * base


def _multi_step(conf: Any, base: float, step: Term) -> Term:
    return power(conf.gamma, _passed(conf.milestones, step)) * base


def _polynomial(conf: Any, base: float, step: Term) -> Term:
    length, end = int(conf.decay_batches), float(conf.end_learning_rate)
    if conf.cycle:
        step = where(step < 1, 1, step)
        progress = step / (apply("ceil", step / length) * length)
    else:
        progress = _at_most(step, length) / length
    return power(1 - progress, step.like(conf.power)) * (base - end) + end


def _cosine(conf: Any, base: float, step: Term) -> Term:
    progress, alpha = _at_most(step, conf.decay_batches) / conf.decay_batches, float(conf.alpha)
    return (_half_cosine(progress) * (1 - alpha) + alpha) * base


def _cosine_annealing(conf: Any, base: float, step: Term) -> Term:
    least = float(conf.eta_min)
    return _half_cosine(step / conf.t_max) * (base - least) + least


def _warm_restarts(conf: Any, base: float, step: Term) -> Term:
    first, growth = conf.t_initial, conf.t_mult
    if growth > 1:
        epoch = _passed(_restarts(first, growth), step)
        length = power(growth, epoch) * first
        start = (length - first) / (growth - 1)
    else:
        epoch, length = apply("floor", step / first), step.like(first)
        start = epoch * first
    height = power(conf.decay_rate, epoch) * base - conf.eta_min
    rate = _half_cosine((step - start) / length) * height + conf.eta_min
    return where(epoch < conf.restart_limit, rate, conf.eta_min) if conf.restart_limit else rate


def _restarts(first: int, growth: int) -> Iterator[int]:
    for epoch in itertools.count(1):
        periods = (growth**epoch - 1) // (growth - 1)
        if periods * first > _LAST_STEP:
            return
        # OneFlow finds the epoch by a logarithm. Where that rounds down, it restarts a period late.
        is_late = math.log(growth**epoch) / math.log(growth) < epoch
        yield (periods + is_late) * first


def _sequential(conf: Any, base: float, step: Term) -> Term:
    rate, origin = learning_rate(conf.schedulers[0], base, step), 0
    has_begun = step >= 0
    parts = zip(conf.schedulers[1:], conf.milestones, conf.interval_rescaling, strict=True)
    for schedule, milestone, is_rescaled in parts:
        origin, has_begun = milestone if is_rescaled else origin, has_begun & (step >= milestone)
        rate = where(has_begun, learning_rate(schedule, base, step - origin), rate)
    return rate


SCHEDULES: dict[str, Callable[[Any, float, Term], Term]] = {
    "constant_lr_conf": _constant,
    "linear_lr_conf": _linear,
    "step_conf": _stepped,
    "multi_step_conf": _multi_step,
    "polynomial_conf": _polynomial,
    "cosine_conf": _cosine,
    "cosine_annealing_conf": _cosine_annealing,
    "cosine_annealing_warm_restarts_conf": _warm_restarts,
    "sequential_scheduler_conf": _sequential,
}
