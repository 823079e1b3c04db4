"""Hooks that follow OneFlow's autograd: `flow.autograd.grad`, `no_grad` and custom functions.

A trace never runs OneFlow's backward pass. It notes where gradients are asked for and where they
stop, and `transforms/differentiate.py` derives them from the finished graph.
"""

from __future__ import annotations

import gc
import importlib
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

from oneflow_iree.frontend.capture.call import current_call
from oneflow_iree.frontend.capture.gradient_shapes import have_same_shapes, seeds_for
from oneflow_iree.frontend.capture.job import Mark, derived_from, mark
from oneflow_iree.frontend.capture.placements import to_global
from oneflow_iree.frontend.framework import (
    gradients_put_aside,
    import_oneflow,
    is_oneflow_tensor,
    is_tracing,
    replaced,
    to_array,
)
from oneflow_iree.support.errors import Error

Function = Callable[..., Any]

NEEDS_GRADIENTS = "the program takes gradients, so it must be traced with autograd on"
"""The refusal of a trace that had it off. The caller traces again."""
_NO_OPTIMIZER = (
    "backward() needs an optimizer to give the gradients to; compile an nn.Graph that has called "
    "add_optimizer(), or return what flow.autograd.grad gives"
)

_ODD_GRADIENT = -(2.0**60)

_is_followed: ContextVar[bool] = ContextVar("is_followed", default=False)


def follows_gradients() -> bool:
    """Whether this thread traces a program with autograd on."""
    return _is_followed.get() and is_tracing()


@contextmanager
def autograd_hooks(is_on: bool) -> Iterator[None]:
    """For one call of a program, traced or eager. It sets OneFlow's mode for gradients too."""
    flow = import_oneflow()
    modes = importlib.import_module("oneflow.autograd.autograd_mode")
    engine = importlib.import_module("oneflow.autograd.autograd")
    is_open = [True]
    with ExitStack() as stack:
        stack.enter_context(flow.set_grad_enabled(is_on))
        if not is_tracing():
            yield
            return
        stack.callback(_is_followed.reset, _is_followed.set(is_on))
        stack.callback(is_open.clear)
        hooks: list[tuple[Any, str, Function]] = [
            *((owner, "grad", _grad) for owner in (flow.autograd, engine)),
            *((owner, "backward", _backward) for owner in (flow.autograd, flow.Tensor)),
            (engine, "grad_api", _imported_grad),
            (flow.Tensor, "register_hook", _register_hook),
        ]
        if is_on:
            hooks += [
                (modes, "AutoGradMode", lambda original, mode: _GradMode(original, mode, is_open)),
                (flow.Tensor, "requires_grad_", _set_requires_grad),
                (flow.nn.Parameter, "__init__", _init_parameter),
            ]
            stack.enter_context(_requires_grad_followed())
            stack.enter_context(_functions_followed())
        for owner, name, hook in hooks:
            stack.enter_context(replaced(owner, name, _in_traces(hook, getattr(owner, name))))
        yield


def _in_traces(hook: Function, original: Function) -> Function:
    def function(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs) if is_tracing() else original(*args, **kwargs)

    return function


def detached(tensor: Any) -> Any:
    modes = import_oneflow()._oneflow_internal.autograd
    with modes.AutoGradMode(False):
        return mark(Mark.DETACH, tensor)


def gradients_of(outputs: Sequence[Any], seeds: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """In a trace: the gradient of each input, given that of each output. It is 0 if unused."""
    call = current_call()
    pairs = [x for pair in zip(outputs, seeds, strict=True) for x in pair]
    found = call.add_op("gradients", [*pairs, *inputs], call.types_of(inputs), count=len(inputs))
    return [
        to_global(g, x.placement, x.sbp) if x.is_global else g
        for g, x in zip(found, inputs, strict=True)
    ]


def _listed(tensors: Any) -> list[Any]:
    return [] if tensors is None else [tensors] if is_oneflow_tensor(tensors) else list(tensors)


def _grad(
    _: Function,
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool = False,
    create_graph: bool = False,
) -> tuple[Any, ...]:
    if not _is_followed.get():
        current_call().refuse(NEEDS_GRADIENTS)
    outputs, inputs = _listed(outputs), _listed(inputs)
    if not inputs:
        current_call().refuse(_NO_OPTIMIZER)
    if not all(x.is_floating_point() for x in (*outputs, *inputs)):
        raise Error("flow.autograd.grad takes gradients only of floats, with respect to floats")
    for kept in (x for x in inputs if not x.is_lazy and x.requires_grad):
        refuse_hook(kept, "an input of flow.autograd.grad")
    found = gradients_of(outputs, seeds_for(outputs, _listed(grad_outputs)), inputs)
    return tuple(derived_from(g, *outputs) if create_graph else detached(g) for g in found)


def _imported_grad(*_: Any) -> NoReturn:
    current_call().refuse("call it as flow.autograd.grad, not by a name that was imported earlier")


def _backward(*_: Any, **__: Any) -> NoReturn:
    current_call().refuse(_NO_OPTIMIZER)


def _register_hook(*_: Any) -> NoReturn:
    current_call().refuse("a gradient's hook cannot be followed; use a flow.autograd.Function")


def refuse_hook(tensor: Any, what: str) -> None:
    """OneFlow does not say if it has one. So see whether a gradient runs any Python, or changes."""
    flow, events, earlier = import_oneflow(), list[str](), sys.gettrace()
    internals = flow._oneflow_internal
    with internals.lazy_mode.guard(False), flow.enable_grad(), ExitStack() as stack:
        seed = flow.ones_like(tensor) * _ODD_GRADIENT
        operands = [internals.TensorTuple([x]) for x in (tensor * 1, tensor, seed)]
        if tensor.is_leaf:  # OneFlow's `grad` fails for one whose `.grad` has been assigned.
            stack.enter_context(gradients_put_aside([tensor]))
        if gc.isenabled():  # A finalizer would pass for a hook.
            stack.callback(gc.enable)
            gc.disable()
        sys.settrace(lambda _, event, __: events.append(event))
        try:
            if tensor.is_leaf:
                internals.autograd.backward(*operands[::2], False, False)
            else:
                (found,) = internals.autograd.grad(*operands, False, False)
        finally:
            sys.settrace(earlier)
        found = tensor.grad if tensor.is_leaf else found
        has_hook = "call" in events or not (to_array(found) == to_array(seed)).all()
    if has_hook:
        raise Error(
            f"{what} has a hook on its gradient, which cannot be followed; "
            "use a flow.autograd.Function"
        )


class _GradMode:
    """Like OneFlow's own, it puts the earlier mode back when it is freed."""

    def __init__(self, original: Function, is_enabled: bool, is_open: list[bool]) -> None:
        self._is_open, self._mode = is_open, original(is_enabled)
        self._note()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass

    def __del__(self) -> None:
        self._mode = None
        self._note()

    def _note(self) -> None:
        if self._is_open and is_tracing():
            is_enabled = import_oneflow().is_grad_enabled()
            current_call().add_op("grad_mode", (), (), is_enabled=is_enabled)


def _set_requires_grad(original: Function, tensor: Any, requires_grad: bool = True) -> Any:
    is_change = tensor.requires_grad != requires_grad
    is_parameter = isinstance(tensor, import_oneflow().nn.Parameter)
    if is_change and not tensor.is_lazy and (is_parameter or not requires_grad):
        current_call().refuse(
            "the program changes requires_grad of a tensor that it keeps; do that before "
            "compiling, or use detach() or flow.no_grad()"
        )
    if is_change or (tensor.is_lazy and not requires_grad):
        current_call().add_op("set_requires_grad", [tensor], (), is_required=bool(requires_grad))
    return original(tensor, requires_grad)


def _init_parameter(original: Function, tensor: Any, data: Any, requires_grad: bool = True) -> None:
    """OneFlow detaches `data`, where no hook sees it."""
    original(tensor, data.detach() if data.is_lazy or data.requires_grad else data, requires_grad)


@contextmanager
def _requires_grad_followed() -> Iterator[None]:
    tensor = import_oneflow().Tensor
    original = tensor.requires_grad
    write = _in_traces(_set_requires_grad, original.__set__)
    with replaced(tensor, "requires_grad", property(original.__get__, write)):
        yield


@contextmanager
def _functions_followed() -> Iterator[None]:
    """`apply` may have been bound earlier, so this replaces the class that it calls."""
    module = importlib.import_module("oneflow.autograd.autograd_function")

    class Base:
        apply = staticmethod(_in_traces(_apply, module.AutogradFunctionBase.apply))

    with replaced(module, "AutogradFunctionBase", Base):
        yield


@dataclass
class _Context:
    saved_tensors: tuple[Any, ...] = ()
    _constants: list[Any] = field(default_factory=list)

    def save_for_backward(self, *tensors: Any) -> None:
        self.saved_tensors += tensors

    def mark_non_differentiable(self, *tensors: Any) -> None:
        self._constants += tensors


def _apply(_: Function, name: str, forward: Function, backward: Function, *inputs: Any) -> Any:
    flow, call, context = import_oneflow(), current_call(), _Context()
    if not all(x is None or is_oneflow_tensor(x) for x in inputs):
        raise Error(f"{name}.apply takes only tensors")
    with flow.no_grad():
        outputs = _listed(forward(context, *inputs))
    if not flow.is_grad_enabled():
        results = [detached(x) for x in outputs]
        return results[0] if len(results) == 1 else tuple(results)
    if backward is flow.autograd.Function.backward:
        call.refuse(f"{name} has no backward(); write one, or call it under flow.no_grad()")
    given = [x for x in inputs if x is not None]
    types = call.types_of(outputs)
    with call.region(backward, types) as seeds:
        with flow.no_grad():
            found = backward(context, *(x.clone() for x in seeds))
            found = found if isinstance(found, tuple) else (found,)
            if len(found) != len(inputs):
                raise Error(f"{name}.backward gives {len(found)} gradients, not {len(inputs)}")
            pairs = ((g, x) for g, x in zip(found, inputs, strict=True) if x is not None)
            parts = [flow.zeros_like(x) if g is None else g for g, x in pairs]
            fits = [have_same_shapes([g], [x]) for g, x in zip(parts, given, strict=True)]
            parts = [g if fits[i] else flow.zeros_like(given[i]) for i, g in enumerate(parts)]
        call.add_op("leave_region", parts, ())
    # Eager hands on a gradient of another shape as it is, which is harmless only if none is needed.
    reason = f"{name}.backward must give each gradient the shape of its input"
    operands = [
        x if fit else call.add_op("refuse_gradient", [x], call.types_of([x]), reason=reason)[0]
        for x, fit in zip(given, fits, strict=True)
    ]
    results = call.close_regions("custom_gradient", [*operands, *outputs], types, inputs=len(given))
    results = [
        own
        if any(operator.is_(own, x) for x in context._constants)
        else derived_from(result, *given)
        for own, result in zip(outputs, results, strict=True)
    ]
    return results[0] if len(results) == 1 else tuple(results)
