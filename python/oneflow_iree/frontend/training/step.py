"""One step of a training graph: `build`, its gradients and the update.

A trace records the update as one marker, since OneFlow takes long over each lazy op. That becomes
ops once the gradients are known, and with them the parameters that the loss does not depend on.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from oneflow_iree.autodiff.terms import Term, building
from oneflow_iree.frontend.capture.call import current_call
from oneflow_iree.frontend.framework import (
    gradients_put_aside,
    import_oneflow,
    is_tracing,
    to_array,
)
from oneflow_iree.frontend.training import in_eager
from oneflow_iree.frontend.training.backward import run_build
from oneflow_iree.frontend.training.settings import Settings
from oneflow_iree.frontend.training.update import GOOD_STEPS, LOSS_SCALE, STEP, updated
from oneflow_iree.ir import Builder, Graph, Value
from oneflow_iree.ir.graph import state_of
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support.errors import Error, Source

OPTIMIZER = "#optimizer"
"""The name of the module that holds the optimizers' state. No attribute of a graph can have it."""

_COUNTERS = {"TrainStep": STEP, "LossScale": LOSS_SCALE, "GoodStepCounter": GOOD_STEPS}


class TrainingStep:
    def __init__(self, graph: Any, modules: Mapping[str, Any], build: Callable[..., Any]) -> None:
        flow, self.build = import_oneflow(), build
        self._settings = settings = Settings.of(graph, modules)
        self._all_parameters = [x for module in modules.values() for x in module.parameters()]
        own = {name: flow.from_numpy(x) for name, x in _first_state(graph, settings).items()}
        self.module = flow.nn.Module()
        self.module._buffers.update(own)
        self._state = {**settings.parameters, **own}
        self.parameter_names = tuple(settings.parameters)
        self._names = {x: f"{OPTIMIZER}.{x}" if x in own else x for x in self._state}

    @property
    def state(self) -> dict[int, str]:
        """The name of each tensor that it updates, by its id."""
        return {id(x): self._names[name] for name, x in self._state.items()}

    def take(self, /, *args: Any, **kwargs: Any) -> Any:
        settings = self._settings
        scale = self._state[LOSS_SCALE] if settings.scaler else settings.conf.loss_scale_factor
        run = functools.partial(
            run_build, self.build, (args, kwargs), settings.micro_batches, scale
        )
        return self._traced(run) if is_tracing() else self._in_eager(run)

    def _traced(self, run: Callable[..., Any]) -> Any:
        call, parameters = current_call(), [*self._settings.parameters.values()]
        types, gradients = call.types_of(parameters), list[Any]()

        def on_loss(loss: Any, seed: Any) -> None:
            gradients.extend(
                call.add_op("gradients", [loss, seed, *parameters], types, count=len(types))
            )

        results = run(on_loss)
        call.add_op("optimizer_step", [*self._state.values(), *gradients], ())
        return results

    def _in_eager(self, run: Callable[..., Any]) -> Any:
        flow = import_oneflow()
        backward = flow.autograd.backward
        with flow.enable_grad(), gradients_put_aside(self._all_parameters):
            results = run(lambda loss, seed: backward(loss, seed, retain_graph=True))
            found = {name: x.grad for name, x in self._settings.parameters.items()}
            gradients = {name: g for name, g in found.items() if g is not None}
            in_eager.update(self._settings, self._state, gradients)
        return results

    def expand(self, graph: Graph, unreached: Collection[Value]) -> None:
        """In place of the marker, the update. `unreached` are the gradients that eager lacks."""
        for marker in [op for op in graph.body.ops() if op.name == "optimizer_step"]:
            trained, count = list(self._settings.parameters), len(self._state)
            state = dict(zip(self._state, map(Term, marker.operands), strict=False))
            builder = Builder.in_front_of(marker, Source(module_path=OPTIMIZER))
            with building(builder):
                gradients = {}
                for index, name in enumerate(trained):
                    given = marker.operands[count + index :: len(trained)]
                    if parts := [Term(x) for x in given if x not in unreached]:
                        gradients[name] = functools.reduce(operator.add, parts)
                if not gradients:
                    raise Error("the loss depends on none of the optimizers' parameters")
                new = updated(self._settings, state, gradients)
            marker.erase()
            earlier = {op.attributes["op_name"]: op for op in state_of(graph.body)[1]}
            for name, term in new.items():
                if written := earlier.get(self._names[name]):  # By `build`, and `term` has that.
                    written.erase()
                Builder(graph.body, source=builder.source).op(
                    "update_state", [term.value], (), op_name=self._names[name]
                )


def _first_state(graph: Any, settings: Settings) -> dict[str, Array]:
    """A graph that has taken steps, or has loaded a `state_dict`, goes on from there.

    As in OneFlow, what an optimizer or a scheduler has from steps in eager does not count.
    """
    state = {STEP: np.zeros((), np.int64)}
    if scaler := settings.scaler:
        state[GOOD_STEPS] = np.zeros((), np.int64)
        state[LOSS_SCALE] = np.array(scaler.initial_loss_scale, np.float32)
    for name, parameter, number in settings.slots():
        like = to_array(parameter)
        # Zeros take no memory until they are written.
        state[name] = np.full_like(like, number) if number else np.zeros(like.shape, like.dtype)
    for key, tensor in graph.state_dict().items():
        name = _COUNTERS.get(key.rpartition("-")[2], key) if key.startswith("System-") else key
        if name in state:
            array = to_array(tensor)
            array = array.reshape(()) if name in _COUNTERS.values() and array.size == 1 else array
            if (found := TensorType.of(array)) != (wanted := TensorType.of(state[name])):
                raise Error(f"the graph has loaded '{key}' as {found}, but it must be {wanted}")
            state[name] = array.copy()
        elif key.rpartition("-")[0] in settings.parameters:
            raise Error(f"the graph has loaded '{key}', which none of its optimizers keeps")
    return state
