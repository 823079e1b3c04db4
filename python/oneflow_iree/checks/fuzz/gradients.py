"""The backward pass of a fuzzed program, and whether eager's gradients can judge it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
from oneflow_iree.checks.example import Example
from oneflow_iree.checks.fuzz.draft import Extremes
from oneflow_iree.checks.fuzz.script import Script
from oneflow_iree.checks.gradients.rules import Disagreement, find_wrong_rule
from oneflow_iree.checks.gradients.truth import Arrays, Truth
from oneflow_iree.checks.reduce.failure import Failure, wrong_value
from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.compiler.dynamic import Axes, static_program, traced
from oneflow_iree.frontend import EagerProgram, is_tensor
from oneflow_iree.frontend.eager_gradients import Backward
from oneflow_iree.frontend.state.rehearsal import try_in_child
from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import FLOAT16, Array, DType
from oneflow_iree.support.errors import Error

T = TypeVar("T")

WRONG_RULE = "wrong value: the gradient rule of "
"""How the signature of such a failure begins."""
_NO_GRADIENT = "it has no gradient"
_MISSHAPEN = "eager's gradients have the wrong shape"
_ROUNDED = "its gradients are in float64, but have the rounding errors of float32"
_EXTREME = "its gradients are not finite, or are huge or tiny"
_UNSTEADY = "rounding errors could change eager's gradients, as at a kink"


class LeftOutError(Exception):
    """There is nothing to compare with. The message says why."""


@dataclass(frozen=True)
class BackwardPass:
    backward: Backward
    graph: Graph
    narrowest: DType
    """Of the floats in its forward pass."""

    @classmethod
    def of(cls, names: Mapping[str, Any], inputs: Arrays, dynamic: Axes | None) -> BackwardPass:
        """`names` are a script's globals. Raises `Error` if we refuse the program."""
        weights = {id(x): x for name, x in names.items() if name.startswith("w") and is_tensor(x)}
        for weight in weights.values():
            weight.requires_grad_(weight.is_floating_point())
        eager = replace(EagerProgram.of(names["program"]), keeps_gradients=True)
        signature = Arguments.of(inputs).signature
        trace = traced(eager, signature, dynamic, rehearse=False)
        trainable = dict(trace.trainable)
        for name in _running_statistics(trace.program) & trainable.keys():
            weights[trainable.pop(name)].requires_grad_(False)
        backward = Backward(eager, signature.structure, replace(trace, trainable=trainable))
        if not (backward.outputs and (backward.inputs or backward.weights)):
            raise LeftOutError(_NO_GRADIENT)
        floats = {x.type.dtype for x in trace.program.values() if x.type.dtype.kind == "f"}
        if FLOAT16 in floats:
            raise LeftOutError("few of eager's backward kernels take float16")
        return cls(backward, backward.graph(), min(floats))

    def call_for(self, inputs: Arrays) -> BackwardCall:
        """With those of its gradients for which a correct compiler must give eager's."""
        truth = Truth.of_program(self.backward, inputs, {})

        def trusted() -> dict[int, Array]:
            if any(map(Extremes.of, (*truth.point, *truth.results_at(truth.point).values()))):
                raise Error("a value is not finite, or is huge or tiny")
            found, nearby = dict(enumerate(truth.gradients)), list(truth.nearby())
            tests: dict[str, Callable[[int], bool]] = {
                _NO_GRADIENT: lambda i: bool(found[i].any()),
                _MISSHAPEN: lambda i: found[i].shape == truth.point[i].shape,
                _ROUNDED: lambda i: found[i].dtype == self.narrowest,
                _EXTREME: lambda i: not Extremes.of(found[i]),
                _UNSTEADY: lambda i: all(
                    compare(x[i], found[i], MODEL_TOLERANCE).ok for x in nearby
                ),
            }
            kept = list(found)
            for cause, test in tests.items():
                if not (kept := list(filter(test, kept))):
                    raise Error(cause)
            return {index: found[index] for index in kept}

        found, graph = _in_child(trusted), self.graph.copy()
        graph.body.outputs = [graph.outputs[index] for index in found]
        graph.remove_dead_code()
        return BackwardCall(self.backward, truth, graph, [*inputs, *truth.seeds.values()], found)


@dataclass(frozen=True)
class BackwardCall:
    backward: Backward
    truth: Truth
    graph: Graph
    """It gives just the `gradients`."""
    inputs: list[Array]
    gradients: Mapping[int, Array]
    """By their positions among all of the program's."""

    @classmethod
    def of_script(cls, script: Script) -> BackwardCall:
        names = script.names()
        return BackwardPass.of(names, names["inputs"], None).call_for(names["inputs"])

    @property
    def expected(self) -> list[Array]:
        return list(self.gradients.values())

    def judge(self, actual: Arrays) -> Failure | None:
        """Raises `LeftOutError` if they differ from eager's, and the fault is not ours."""
        if not (failure := wrong_value(self.graph, actual, self.expected, MODEL_TOLERANCE)):
            return None
        with suppress(Error):  # Eager cannot run one of the ops alone.
            if (found := self.disagreement()) and (op := found.localisation.op):
                if found.localisation.cause == "eager":
                    raise LeftOutError(f"finite differences refute eager's gradient of {op.name}")
                detail = f"by our rule for {op.name}, the {found.localisation.detail}"
                return Failure("wrong value", detail, WRONG_RULE + op.name)
            whole = Example.of(static_program(self.graph, self.inputs), self.inputs)
            if wrong_value(self.graph, actual, whole.results, MODEL_TOLERANCE):
                if whole.is_rounding(actual, MODEL_TOLERANCE):
                    raise LeftOutError("rounding errors could change our gradients")
                return failure

        def is_eager_wrong() -> bool:
            ours = dict(enumerate(self.truth.gradients)) | dict(
                zip(self.gradients, actual, strict=True)
            )
            return self.truth.is_refuted_by(list(ours.values()))

        if _in_child(is_eager_wrong):
            raise LeftOutError(
                "finite differences refute eager's gradients, or it cannot repeat them"
            )
        return failure

    def disagreement(self) -> Disagreement | None:
        program = self.backward.trace.program
        inputs = self.inputs[: len(program.inputs)]
        return find_wrong_rule(static_program(program, inputs), inputs, self.backward.weights)


def _running_statistics(program: Graph) -> set[str]:
    """Eager's backward pass fails if one of these weights requires a gradient."""
    ports = (x for op in program.ops() for x in op.named_operands.items())
    reads = (x.produced_by("variable") for port, xs in ports if "moving_" in port for x in xs)
    return {op.attributes["op_name"] for op in reads if op}


def _in_child(work: Callable[[], T]) -> T:
    """Some of eager's backward kernels abort, and some write beyond their tensors."""

    def attempt() -> T | Error:
        try:
            return work()
        except Error as error:
            return error

    try:
        found: T | None = try_in_child(attempt, "eager's backward pass")
        return work() if found is None else found  # A child lacks the threads of some kernels.
    except Error as error:
        raise LeftOutError(error.diagnostics[0].message) from None
