"""Lets `backward()` flow through a compiled model to its inputs.

The first `backward()` compiles a second module, which runs the program again and then its
backward pass. So a call keeps only its inputs, and the state that it found.
"""

from __future__ import annotations

import functools
import hashlib
import threading
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from oneflow_iree.autodiff.reverse import dependents
from oneflow_iree.compiler.arguments import Arguments, Signature
from oneflow_iree.compiler.specialization import Specialization, flat_outputs
from oneflow_iree.frontend import Trace, import_oneflow, to_array, to_tensor
from oneflow_iree.frontend.capture.digests import Digests
from oneflow_iree.frontend.forms import form_of, in_form
from oneflow_iree.ir import Graph, Op
from oneflow_iree.ir.graph import state_of
from oneflow_iree.ir.types import Array
from oneflow_iree.ops.random import RANDOM_STATE
from oneflow_iree.support.errors import Error, Source
from oneflow_iree.support.process import renew_in_forks
from oneflow_iree.transforms.differentiate import (
    backward_graph,
    float_positions,
    remove_gradient_notes,
)
from oneflow_iree.transforms.registry import canonical

Retrace = Callable[[Signature], Trace]
"""Gives a trace that is fit to differentiate."""

_AS_CONSTANT = (
    "call the model under flow.no_grad(), or detach() its result, to treat that as a constant"
)


class BackwardPasses:
    """Those of one model's specializations."""

    def __init__(self, retrace: Retrace | None) -> None:
        self._retrace, self._lock = retrace, threading.Lock()
        self._compiled: weakref.WeakKeyDictionary[
            Specialization, dict[tuple[int, ...], Specialization]
        ] = weakref.WeakKeyDictionary()
        renew_in_forks(self)

    def renew_after_fork(self) -> None:
        self._lock = threading.Lock()

    def call(
        self, forward: Specialization, arguments: Arguments, run: Callable[[], list[Array]]
    ) -> list[Any]:
        """The results of `run` as tensors, which require a gradient where eager's would."""
        is_recorded = import_oneflow().is_grad_enabled()
        if not (is_recorded and arguments.need_gradient):
            if is_recorded and forward.trace.has_trainable_weights:
                return _attached(run(), [_anchor()], _refuse_weights)
            return list(map(to_tensor, run()))
        if any(arguments.arrays[index].dtype.kind == "f" for index in forward.trace.written_inputs):
            raise Error(
                "the program writes to an input while an input requires a gradient, and "
                "backward() could not follow that write; detach() the inputs, or write to a clone()"
            )
        if self._retrace is None:
            return _attached(run(), [_anchor()], _refuse_stored)
        flags = (getattr(x, "requires_grad", False) for x in arguments.tensors)
        wanted = tuple(index for index, is_wanted in enumerate(flags) if is_wanted)
        inputs = [arguments.tensors[index] for index in wanted]
        arrays, forms = [x.copy() for x in arguments.arrays], list(map(form_of, inputs))
        with forward.state.lock:
            state, results = forward.state.read(), run()

        def gradients(seeds: Sequence[Array]) -> list[Any]:
            found = self._run(forward, wanted, [*arrays, *seeds], state)
            return list(map(in_form, map(to_tensor, found), forms))

        return _attached(results, inputs, gradients)

    def _run(
        self,
        forward: Specialization,
        wanted: tuple[int, ...],
        arrays: Sequence[Array],
        state: Mapping[str, Array],
    ) -> list[Array]:
        with self._lock:
            known = self._compiled.setdefault(forward, {})
            if wanted not in known:
                known[wanted] = self._compile(forward, wanted)
            known[wanted].state.write(state)
            return known[wanted].call(arrays)

    def _compile(self, forward: Specialization, wanted: Sequence[int]) -> Specialization:
        assert self._retrace
        assert forward.example
        trace = self._retrace(forward.example)
        graph, weights = trace.program, forward.source.weights
        _check_state(graph, wanted)
        _check_same_results(forward.source, graph, trace.module_weights)
        # `load_state_dict` may have replaced them.
        graph.weights |= {name: weights[name] for name in trace.module_weights & weights.keys()}
        for update in state_of(graph.body)[1]:
            update.erase()
        graph = backward_graph(graph, float_positions(graph.outputs), wanted, (), seeds_all=True)
        signature = Signature.positional(graph.input_types)
        return Specialization.compile(graph, signature, flat_outputs(len(wanted)), forward.config)


def _check_state(graph: Graph, wanted: Sequence[int]) -> None:
    """In eager such state would lead the gradient back to the inputs of earlier calls."""
    ops, (reads, updates) = graph.body.ops(), state_of(graph.body)
    of_inputs = dependents(ops, (graph.inputs[index] for index in wanted))
    names = {x.attributes["op_name"] for x in updates if x.operands[0] in of_inputs}
    of_state = dependents(ops, (x.result for x in reads if x.attributes["op_name"] in names))
    if not of_state.isdisjoint(graph.outputs):
        raise Error(
            f"backward() would have to follow the state '{min(names)}' into earlier calls; "
            "detach() what the program writes to it"
        )


def _check_same_results(called: Graph, differentiated: Graph, named: Collection[str]) -> None:
    """One was traced with autograd off, and the other with it on."""
    ours, theirs = (_digests(graph, named) for graph in (differentiated, called))
    if ours[0] != theirs[0]:
        steps = (x for a, b in ((ours, theirs), (theirs, ours)) for x in a[1] if x not in b[1])
        raise Error(
            "the program computes something else with autograd on, so backward() would not give "
            "the gradient of these results; do not let flow.is_grad_enabled() or requires_grad "
            "choose what it computes",
            next(((theirs[1] | ours[1])[x] for x in steps), None),
        )


def _digests(graph: Graph, named: Collection[str]) -> tuple[list[bytes], dict[bytes, Source]]:
    """Of the results, and of each op. A weight counts by its value, unless it is `named`."""
    remove_gradient_notes(graph := canonical(graph).copy())

    def variable(op: Op) -> object:
        if (name := op.attributes["op_name"]) in named or name == RANDOM_STATE:
            return name
        return hashlib.sha256(graph.weights[name].tobytes()).digest()

    digests = Digests.of(graph.body, variable)
    steps = {step: op.source for op, step in digests.ops.items()}
    return [digests.values[x] for x in graph.outputs], steps


def _refuse_weights(_: object) -> NoReturn:
    raise Error(
        "backward() has reached a result of a compiled model, whose weights get no gradient; "
        f"to train them, compile an nn.Graph with an optimizer, or {_AS_CONSTANT}"
    )


def _refuse_stored(_: object) -> NoReturn:
    raise Error(
        "backward() has reached a result of a model that has no backward pass, since it is a "
        f"training step, is int8 or comes from a file; compile the module, or {_AS_CONSTANT}"
    )


def _attached(
    results: Sequence[Array],
    inputs: Sequence[Any],
    gradients: Callable[[Sequence[Array]], Sequence[Any]],
) -> list[Any]:
    """`gradients` takes those of the float results, and gives those of `inputs`."""
    flow, tensors = import_oneflow(), list(map(to_tensor, results))
    floats = {i: (x.shape, x.dtype) for i, x in enumerate(results) if x.dtype.kind == "f"}
    # OneFlow keeps the two functions for as long as the results, so neither may hold those.
    pending = [tuple(tensors[index] for index in floats)]

    def backward(_: Any, *seeds: Any) -> tuple[Any, ...]:
        if flow.is_grad_enabled():
            raise Error("create_graph=True cannot pass a compiled model; take both gradients in it")
        pairs = zip(seeds, floats.values(), strict=True)
        arrays = [np.zeros(*like) if g is None else to_array(g.contiguous()) for g, like in pairs]
        return tuple(gradients(arrays))

    if floats:
        apply = flow._oneflow_internal.autograd.AutogradFunctionBase.apply
        made = apply("CompiledModel", lambda *_: pending.pop(), backward, *inputs)
        for index, tensor in zip(floats, made if len(floats) > 1 else [made], strict=True):
            tensors[index] = tensor
    return tensors


@functools.cache
def _anchor() -> Any:
    """It stands for the inputs and the weights, which a result need not keep alive."""
    return import_oneflow().zeros(1, requires_grad=True)
