"""The ops that turn a step's gradients into the new parameters and the optimizers' new state."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from oneflow_iree.autodiff.terms import Term, apply, where
from oneflow_iree.frontend.training.optimizers import OPTIMIZERS, kind_of
from oneflow_iree.frontend.training.schedules import learning_rate, power
from oneflow_iree.frontend.training.settings import Settings, slots_of
from oneflow_iree.ir.types import FLOAT32, FLOAT64

STEP, LOSS_SCALE, GOOD_STEPS = "step", "loss_scale", "good_steps"

Terms = Mapping[str, Term]


def updated(settings: Settings, state: Terms, gradients: Terms) -> dict[str, Term]:
    """What changes of `state`, which has the parameters, their slots and the counters.

    A parameter that has no gradient stays as it is, and so do its slots.
    """
    scaler, factor = settings.scaler, settings.conf.loss_scale_factor
    if scaler or factor != 1:
        inverse = 1 / (state[LOSS_SCALE] if scaler else state[STEP].to(FLOAT32).like(factor))
        gradients = {name: g * inverse.to(g.dtype) for name, g in gradients.items()}
    new = {STEP: state[STEP] + 1}
    for group in settings.conf.optimizer_conf:
        if own := {name: gradients[name] for name in group.variable_op_names if name in gradients}:
            new |= _group_updated(group, settings.l2, state, own)
    return _unless_overflowed(scaler, state, gradients.values(), new) if scaler else new


def _group_updated(
    group: Any, l2: Mapping[str, float], state: Terms, gradients: Terms
) -> dict[str, Term]:
    if group.HasField("clip_conf"):
        factor = _clipping_factor(group.clip_conf.clip_by_global_norm, [*gradients.values()])
        gradients = {name: g * factor.to(g.dtype) for name, g in gradients.items()}
    step, new = state[STEP].to(FLOAT64), dict[str, Term]()
    rate = learning_rate(group.learning_rate_decay, group.base_learning_rate, step).to(FLOAT32)
    optimizer = OPTIMIZERS[kind_of(group)](group, rate * group.lr_scale, step)
    for name, g in gradients.items():
        p, slots = state[name], slots_of(group, name)
        decayed = g + p * float(np.float32(l2[name])) if l2[name] else g
        found = optimizer.update(p, decayed, [state[slot] for slot in slots])
        new.update(zip((name, *slots), found, strict=True))
    return new


def _reduced(kind: str, x: Term) -> Term:
    return apply("reduce", x, kind=kind, axis=tuple(range(x.rank))) if x.rank else x


def _clipping_factor(conf: Any, gradients: list[Term]) -> Term:
    order, dtype = conf.norm_type, np.result_type(*(g.dtype for g in gradients))
    gradients = [g for g in gradients if not g.type.is_empty] or [gradients[0].like(0)]
    if math.isinf(order):
        kind = "max" if order > 0 else "min"
        parts = (_reduced(kind, apply("abs", g)).to(dtype) for g in gradients)
        norm = functools.reduce(functools.partial(apply, f"broadcast_{kind}imum"), parts)
    else:
        parts = (_reduced("sum", _raised(g, order)).to(dtype) for g in gradients)
        total = functools.reduce(operator.add, parts)
        norm = power(total, total.like(1 / order if order else math.inf))
    factor = conf.max_norm / (norm + 1e-6)
    return where(factor > 1, 1, factor)


def _raised(g: Term, order: float) -> Term:
    if order == 0:
        return (~g.equals(0)).to(g.dtype)
    if order == 2:
        return g * g
    return apply("abs", g) if order == 1 else power(apply("abs", g), g.like(order))


def _unless_overflowed(
    scaler: Any, state: Terms, gradients: Iterable[Term], new: Terms
) -> dict[str, Term]:
    """A step whose gradients are not all finite only lowers the loss's scale."""
    checks = (_reduced("all", apply("abs", g) < math.inf) for g in gradients)
    is_good = functools.reduce(operator.and_, checks, state[STEP] >= 0)
    count, scale = state[GOOD_STEPS] + 1, state[LOSS_SCALE]
    is_due, most = count >= int(scaler.increment_period), float(np.finfo(np.float32).max)
    higher = apply("broadcast_minimum", scale * scaler.multiplier, scale.like(most))
    lower = apply("broadcast_maximum", scale / scaler.multiplier, scale.like(1))
    return {name: where(is_good, x, state[name]) for name, x in new.items()} | {
        GOOD_STEPS: where(is_good & ~is_due, count, 0),
        LOSS_SCALE: where(is_good, where(is_due, higher, scale), lower),
    }
