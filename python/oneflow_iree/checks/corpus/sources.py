"""What a corpus holds besides test files: models, fuzzed programs and the known bugs."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from oneflow_iree.backend.iree.workarounds import KNOWN_BUGS
from oneflow_iree.checks.compare import MODEL_TOLERANCE, OP_TOLERANCE, compare
from oneflow_iree.checks.corpus.capture import Captured
from oneflow_iree.checks.corpus.paths import UNOPTIMIZED, USERS
from oneflow_iree.checks.corpus.store import (
    CASE_SEPARATOR,
    GRADIENT_SUFFIX,
    Call,
    Mark,
    arrays,
    stored,
)
from oneflow_iree.checks.example import Example
from oneflow_iree.checks.fuzz.generator import write_script
from oneflow_iree.checks.fuzz.gradients import BackwardCall, LeftOutError
from oneflow_iree.checks.fuzz.script import Script
from oneflow_iree.checks.gradients.check import as_in_training
from oneflow_iree.checks.gradients.truth import Truth
from oneflow_iree.checks.known_bugs import Reproducer
from oneflow_iree.checks.other_inputs import ends_as_for, other_inputs, unmoved_outputs
from oneflow_iree.checks.reduce.failure import wrong_value
from oneflow_iree.checks.verify import (
    VACUOUS,
    result_names,
)
from oneflow_iree.compiler.arguments import Arguments, trace_call
from oneflow_iree.compiler.dynamic import traced
from oneflow_iree.frontend import EagerProgram, import_oneflow, to_tensor
from oneflow_iree.frontend.eager_gradients import Backward
from oneflow_iree.frontend.interpreter import interpret
from oneflow_iree.frontend.state.tensors import state_restored
from oneflow_iree.ir.types import INT8, Array
from oneflow_iree.models.decoders import from_config
from oneflow_iree.models.resolve import Model, resolve
from oneflow_iree.support.errors import Error
from oneflow_iree.support.worker import WorkerDiedError
from oneflow_iree.transforms.differentiate import forward_and_backward

_INPUTS_IN_RANGE = 2
_TRAINING_BATCH = "4x3x64x64"
_CONTEXT, _PROMPT, _STEPS = 128, 100, 3
_LLAMA: dict[str, Any] = {
    "model_type": "llama",
    "vocab_size": 4096,
    "hidden_size": 384,
    "intermediate_size": 1024,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": _CONTEXT,
}


@dataclass(frozen=True)
class ModelChoice:
    """A MODEL, and its `--input`s."""

    model: str
    inputs: tuple[str, ...] = ()

    @property
    def test(self) -> str:
        return " ".join([self.model, *self.inputs])

    @property
    def folder(self) -> Path:
        return Path.cwd()

    def declared(self) -> dict[str, tuple[Mark, ...]]:
        return {self.test: ()}

    def capture(self, name: str) -> Captured | str:
        try:
            model: Model = resolve(self.model, self.inputs)
            if not model.runs_eagerly:
                raise Error("it cannot run in eager; name flowvision:NAME or FILE.py:NAME")
            return capture_model(model.program, model.inputs, None)
        except Error as error:
            raise Error(f"cannot use the model {name}: {error}") from None

    def of_death(self, death: WorkerDiedError) -> str:
        raise Error(f"cannot use the model {self.test}: the process {death.with_last_words}")


@dataclass(frozen=True)
class SmallDecoder(ModelChoice):
    """Steps of a Llama with random weights, on a key-value cache that already holds a prompt."""

    model: str = f"decoder{CASE_SEPARATOR}llama"

    def capture(self, name: str) -> Captured | str:
        decoder = from_config(_LLAMA, context=_CONTEXT)
        from oneflow_iree.models.decoders.model import Entry  # It needs OneFlow.

        ids = np.random.default_rng(0).integers(_LLAMA["vocab_size"], size=(1, _PROMPT + _STEPS))
        with import_oneflow().no_grad():
            decoder.prefill(to_tensor(ids[:, :_PROMPT]), to_tensor(np.zeros(_PROMPT, INT8)))
        totals = range(_PROMPT + 1, _PROMPT + _STEPS + 1)
        steps = [(ids[:, total - 1 : total], np.zeros(total, INT8)) for total in totals]
        eager, call = EagerProgram.of(Entry(decoder, "decode").eval()), Arguments.of(steps[0])
        found, calls = traced(eager, call.signature, {1: {0: "total"}}), []
        with state_restored(eager) as read_state:
            for total, inputs in zip(totals, steps, strict=True):
                logits = found.run_eagerly(eager, call.signature.structure, inputs)
                calls.append(Call.of({"total": total}, inputs, logits, read_state()))
        if unmoved_outputs(found.program, arrays(calls[0].expected), logits):
            return VACUOUS.format("output")
        return Captured(found.program, calls, MODEL_TOLERANCE)


@dataclass(frozen=True)
class BackwardResNet(ModelChoice):
    """ResNet-18's backward pass in training mode.

    It is given eager's forward values, or a toolchain's rounding would decide some ReLUs otherwise.
    """

    model: str = f"backward{CASE_SEPARATOR}resnet18"

    def capture(self, name: str) -> Captured | str:
        model = resolve("flowvision:resnet18", [_TRAINING_BATCH])
        eager = replace(EagerProgram.of(model.program.train()), keeps_gradients=True)
        signature = Arguments.of(model.inputs).signature
        backward = Backward(eager, signature.structure, traced(eager, signature, None))
        forward, graph = forward_and_backward(
            as_in_training(backward), backward.outputs, backward.inputs, backward.weights
        )
        truth = Truth.of_program(backward, model.inputs, {})
        values = interpret(forward, [*model.inputs, *truth.seeds.values()])
        saved = [values[x] for x in forward.outputs[len(backward.outputs) :]]
        return Captured(graph, [Call.of({}, saved, truth.gradients, {})], MODEL_TOLERANCE)


_VISION_MODELS = ("resnet50", "mobilenet_v2", "vit_small_patch16_224")
DEFAULT_MODELS = (
    *(ModelChoice(f"flowvision:{name}") for name in _VISION_MODELS),
    SmallDecoder(),
    BackwardResNet(),
)


def model_named(name: str, inputs: Sequence[str]) -> ModelChoice:
    choice = ModelChoice(name, tuple(inputs))
    return next((x for x in DEFAULT_MODELS if x.test == choice.test), choice)


def capture_model(
    program: Any, inputs: tuple[Any, ...], kwargs: Mapping[str, Any] | None
) -> Captured | str:
    """With other inputs too, as `verify` has, until the outputs are seen to depend on them."""
    eager, arguments = EagerProgram.of(program), Arguments.of(inputs, kwargs)
    arguments.check_against(eager)
    signature, found = trace_call(
        functools.partial(traced, eager, dynamic=None), arguments.signature
    )
    graph, calls = found.program, list[Call]()
    # Later inputs may hold an index that is out of range, on which eager would crash.
    has_indices = any(x.dtype.kind != "f" for x in arguments.arrays)
    others = itertools.islice(
        other_inputs(arguments.arrays), _INPUTS_IN_RANGE if has_indices else None
    )
    with state_restored(eager) as read_state:

        def record(given: Sequence[Array]) -> list[Array]:
            results, now = found.run_eagerly(eager, signature.structure, given), read_state()
            calls.append(Call.of({}, given, results, {x: now[x] for x in graph.state_names}))
            return results

        first = record(arguments.arrays)
        unmoved = set(range(len(first)))
        for other in filter(ends_as_for(graph, arguments.arrays), others):
            unmoved &= unmoved_outputs(graph, first, record(other))
            if not unmoved:
                return Captured(graph, calls, MODEL_TOLERANCE)
    return VACUOUS.format(result_names(found)[min(unmoved)])


@dataclass(frozen=True)
class FuzzedPrograms:
    """The first programs of a seed. Those that eager or the frontend cannot take are left out."""

    seed: int
    count: int
    folder = Path(__file__).parent

    @property
    def test(self) -> str:
        return f"fuzz --seed {self.seed} --count {self.count}"

    @classmethod
    def named(cls, test: str) -> FuzzedPrograms | None:
        match = re.fullmatch(r"fuzz --seed (\d+) --count (\d+)", test)
        return cls(int(match[1]), int(match[2])) if match else None

    def declared(self) -> dict[str, tuple[Mark, ...]]:
        import_oneflow()
        names = [f"{self.test}{CASE_SEPARATOR}{number}" for number in range(self.count)]
        return dict.fromkeys([*names, *(name + GRADIENT_SUFFIX for name in names)], ())

    def capture(self, name: str) -> Captured | None:
        number = name.rpartition(CASE_SEPARATOR)[2].removesuffix(GRADIENT_SUFFIX)
        script = write_script(self.seed, int(number))
        paths = (USERS if script.optimize else UNOPTIMIZED,)
        if name.endswith(GRADIENT_SUFFIX):
            return _backward_pass(script.backward(), paths)
        eager, arguments = script.load()
        try:
            expected, _ = eager.run(arguments.signature.structure, arguments.arrays)
            found = script.traced(expected)
        except Error:
            return None
        pairs = zip(expected, script.expected or expected, strict=True)
        if not all(compare(*pair, script.tolerance).ok for pair in pairs):
            return None
        call = Call.of({}, found.inputs, found.expected, found.state)
        return Captured(found.graph, [call], script.tolerance, paths=paths)

    def of_death(self, death: WorkerDiedError) -> None:
        return None


def _backward_pass(script: Script, paths: tuple[str, ...]) -> Captured | None:
    """None too where eager's autograd and our rules differ, since no toolchain could pass."""
    try:
        call = BackwardCall.of_script(script)
        by_rules = Example.of(call.graph, call.inputs).results
    except (Error, LeftOutError):
        return None
    if wrong_value(call.graph, by_rules, call.expected, script.tolerance):
        return None
    calls = [Call.of({}, call.inputs, call.expected, {})]
    return Captured(call.graph, calls, script.tolerance, paths=paths)


@dataclass(frozen=True)
class BugReproducers:
    test = "known bugs"
    folder = Path(__file__).parent

    def declared(self) -> dict[str, tuple[Mark, ...]]:
        return {name: () for name, bug in KNOWN_BUGS.items() if isinstance(bug.reproducer, str)}

    def capture(self, name: str) -> Captured:
        found = Reproducer.of(str(KNOWN_BUGS[name].reproducer))
        call = Call({}, stored(found.inputs), stored(found.expected))
        return Captured(found.graph, [call], OP_TOLERANCE, paths=(USERS,))

    def of_death(self, death: WorkerDiedError) -> str:
        raise Error(f"cannot record the known bugs: the process {death.with_last_words}")
