"""Each optimizer's update, as OneFlow's kernel for an nn.Graph computes it.

What a group's parameters share is computed once, so each update is a short elementwise chain.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oneflow_iree.autodiff.terms import Term, apply, where
from oneflow_iree.frontend.training.schedules import power
from oneflow_iree.ir.types import FLOAT32


class Optimizer:
    """For one step of one group. `group` is OneFlow's `OptimizerConf`, and `step` counts from 0."""

    def __init__(self, group: Any, rate: Term, step: Term) -> None:
        self.conf, self.rate = conf_of(group), rate

    @staticmethod
    def slots(conf: Any) -> dict[str, float]:
        """The tensors that it keeps for each parameter, by OneFlow's names, and what fills them."""
        return {}

    def update(self, p: Term, g: Term, slots: Sequence[Term]) -> list[Term]:
        """The new parameter, and then the new slots."""
        raise NotImplementedError


def conf_of(group: Any) -> Any:
    return getattr(group, kind_of(group))


def kind_of(group: Any) -> str:
    return str(group.WhichOneof("normal_mdupdt"))


def _sqrt(x: Term) -> Term:
    return apply("sqrt", x)


def _average(old: Term, new: Term, decay: float) -> Term:
    return old * decay + new * (1 - decay)


class SGD(Optimizer):
    def update(self, p: Term, g: Term, slots: Sequence[Term]) -> list[Term]:
        return [p - g * self.rate.to(p.dtype)]


class Momentum(Optimizer):
    @staticmethod
    def slots(conf: Any) -> dict[str, float]:
        return {"momentum": 0}

    def update(self, p: Term, g: Term, slots: Sequence[Term]) -> list[Term]:
        conf = self.conf
        momentum = slots[0] * conf.beta + (g * (1 - conf.dampening) if conf.dampening else g)
        change = (g + momentum * conf.beta if conf.nesterov else momentum) * self.rate.to(p.dtype)
        return [p + change if conf.maximize else p - change, momentum]


class Adam(Optimizer):
    """AdamW too, whose group has a weight decay of its own."""

    def __init__(self, group: Any, rate: Term, step: Term) -> None:
        super().__init__(group, rate, step)
        first = second = step.like(1)
        if self.conf.do_bias_correction:
            first, second = (1 - power(x, step + 1) for x in (self.conf.beta1, self.conf.beta2))
        self._step_size, self._correction = (
            rate / first.to(FLOAT32),
            (1 / _sqrt(second)).to(FLOAT32),
        )
        decay = group.weight_decay_conf.weight_decay_rate
        self._decay = rate * decay if decay else None

    @staticmethod
    def slots(conf: Any) -> dict[str, float]:
        return {"m": 0, "v": 0} | ({"max_v": 0} if conf.amsgrad else {})

    def update(self, p: Term, g: Term, slots: Sequence[Term]) -> list[Term]:
        conf = self.conf
        new = [_average(slots[0], g, conf.beta1), slots[1] * conf.beta2 + g * (1 - conf.beta2) * g]
        if conf.amsgrad:
            new.append(where(slots[2] > new[1], slots[2], new[1]))
        denominator = _sqrt(new[-1]) * self._correction.to(p.dtype) + conf.epsilon
        moved = p - new[0] / denominator * self._step_size.to(p.dtype)
        return [moved if self._decay is None else moved - p * self._decay.to(p.dtype), *new]


class RMSprop(Optimizer):
    @staticmethod
    def slots(conf: Any) -> dict[str, float]:
        return {"mean_square": 0} | ({"mean_gradient": 0} if conf.centered else {})

    def update(self, p: Term, g: Term, slots: Sequence[Term]) -> list[Term]:
        conf = self.conf
        new = [slots[0] * conf.decay_rate + g * (1 - conf.decay_rate) * g]
        variance = new[0]
        if conf.centered:
            new.append(_average(slots[1], g, conf.decay_rate))
            variance -= new[1] * new[1]
        return [p - g * self.rate.to(p.dtype) / _sqrt(variance + conf.epsilon), *new]


class Adagrad(Optimizer):
    def __init__(self, group: Any, rate: Term, step: Term) -> None:
        super().__init__(group, rate / (step.to(FLOAT32) * conf_of(group).lr_decay + 1), step)

    @staticmethod
    def slots(conf: Any) -> dict[str, float]:
        return {"sum": conf.initial_accumulator_value}

    def update(self, p: Term, g: Term, slots: Sequence[Term]) -> list[Term]:
        total = slots[0] + g * g
        return [p - self.rate.to(p.dtype) / (_sqrt(total) + self.conf.epsilon) * g, total]


class Adadelta(Optimizer):
    @staticmethod
    def slots(conf: Any) -> dict[str, float]:
        return {"square_avgs": 0, "acc_deltas": 0}

    def update(self, p: Term, g: Term, slots: Sequence[Term]) -> list[Term]:
        rho, epsilon = self.conf.rho, self.conf.epsilon
        squares = _average(slots[0], g * g, rho)
        delta = _sqrt(slots[1] + epsilon) / _sqrt(squares + epsilon) * g
        change = delta * self.rate.to(p.dtype)
        moved = p + change if self.conf.maximize else p - change
        return [moved, squares, _average(slots[1], delta * delta, rho)]


OPTIMIZERS: dict[str, type[Optimizer]] = {
    "naive_conf": SGD,
    "momentum_conf": Momentum,
    "adam_conf": Adam,
    "rmsprop_conf": RMSprop,
    "adagrad_conf": Adagrad,
    "adadelta_conf": Adadelta,
}
