"""Traces a program at sizes that it accepts, and that are far enough apart to tell formulas by."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from oneflow_iree.capture.dynamic.watching import SizeLog, WatchedSize, watching_sizes
from oneflow_iree.capture.eager import EagerProgram
from oneflow_iree.capture.framework import is_tensor
from oneflow_iree.capture.tracing import trace
from oneflow_iree.dialect.records import Listing
from oneflow_iree.errors import Diagnostic, Error
from oneflow_iree.formulas import describe_sizes
from oneflow_iree.nesting import Structure, flatten
from oneflow_iree.tensor_types import TensorType

_SAMPLES = 5
_SPREAD = (1.2, 1.7, 2.3, 2.9, 3.7)
_LARGEST_STEP = 256
_PAST_MOST_WINDOWS = 48


@dataclass(frozen=True)
class Sample:
    sizes: dict[str, int]
    listing: Listing
    """Of its weights, it has only those that belong to no module."""
    outputs: Structure
    log: SizeLog

    def __str__(self) -> str:
        return describe_sizes(self.sizes)


class _WatchedProgram(EagerProgram):
    def call(self, inputs: Structure, tensors: Sequence[Any]) -> tuple[list[Any], Structure]:
        results, outputs = super().call(inputs, tensors)
        leaves, outputs = flatten(
            outputs.fill(results), lambda x: is_tensor(x) or isinstance(x, WatchedSize)
        )
        return flatten(outputs.fill([x if is_tensor(x) else int(x) for x in leaves]), is_tensor)


class Sampler:
    def __init__(self, eager: EagerProgram, inputs: Structure, types: Sequence[TensorType]) -> None:
        self._eager = _WatchedProgram(eager.function, eager.modules)
        self._inputs = inputs
        self._types = types
        self._tried: dict[object, Sample | Error] = {}

    def at(self, sizes: Mapping[str, int]) -> Sample | Error:
        key = frozenset(sizes.items())
        if key not in self._tried:
            types = [tensor_type.at(sizes) for tensor_type in self._types]
            try:
                with watching_sizes() as log:
                    traced = trace(self._eager, self._inputs, types, with_module_weights=False)
                self._tried[key] = Sample(
                    dict(sizes),
                    _without_unused_scales(traced.program.listing()),
                    traced.outputs,
                    log,
                )
            except Error as error:
                self._tried[key] = error
        return self._tried[key]

    def spread(self, example: Mapping[str, int]) -> tuple[list[Sample], dict[str, int]]:
        """Samples around the example, and for each name the step that its sizes had to keep to."""
        choices = {
            name: _choices(size, index) for index, (name, size) in enumerate(example.items())
        }
        chosen = {name: next(choices[name]) for name in example}
        while True:
            samples = []
            for sizes in _combined({name: values for name, (_, values) in chosen.items()}):
                if isinstance(sample := self.at(sizes), Error):
                    break
                samples.append(sample)
            else:
                return samples, {name: step for name, (step, _) in chosen.items()}
            alone = {name: self.at({**example, name: sizes[name]}) for name in example}
            failures = {name: x for name, x in alone.items() if isinstance(x, Error)}
            for name, error in (failures or {max(sizes, key=sizes.__getitem__): sample}).items():
                if (choice := next(choices[name], None)) is None:
                    raise _cannot_vary(name, error)
                chosen[name] = choice


def _without_unused_scales(listing: Listing) -> Listing:
    """A resize that is given its output's size also records the scales that this amounts to."""
    for op in listing.ops:
        if op.name.startswith("upsample") and op.attributes["output_size"]:
            op.attributes.update({name: 0.0 for name in op.attributes if "scale" in name})
    return listing


def _choices(example: int, index: int) -> Iterator[tuple[int, list[int]]]:
    """Sizes for one name, the largest first: above the example, then below it, then beside it."""
    steps = [step for step in range(1, min(example, _LARGEST_STEP) + 1) if example % step == 0]
    for place in ("far above", "above", "below", "beside"):
        for step in steps:
            units = example // step
            if place == "far above" and example < _PAST_MOST_WINDOWS:
                least = max(_PAST_MOST_WINDOWS // step, 6)
                values = [int(least * factor) + 2 * index for factor in _SPREAD]
            elif place == "above":
                values = [int(max(units, 6) * factor) + 2 * index for factor in _SPREAD]
            elif place == "below" and units >= 4 * _SAMPLES:
                values = [int(units * factor / 4) - index % 3 for factor in _SPREAD]
            elif place == "beside":
                first = max(units - _SAMPLES + 1, 2)
                values = list(range(first, first + _SAMPLES))
            else:
                continue
            # Odd and even in turn, so that no division is exact by chance.
            if place != "beside":
                values = [value + (value + turn) % 2 for turn, value in enumerate(values)]
            yield step, [value * step for value in reversed(values)]


def _combined(values: Mapping[str, list[int]]) -> Iterator[dict[str, int]]:
    """Each name goes through its values in an order of its own, so that no two move together."""
    for turn in range(_SAMPLES):
        yield {
            name: sizes[(turn * (index % 4 + 1) + index // 4) % _SAMPLES]
            for index, (name, sizes) in enumerate(values.items())
        }


def _cannot_vary(name: str, error: Error) -> Error:
    advice = "keep that axis static, or give one name to axes that must be equal"
    refusal = Diagnostic(f"the program fails when the size '{name}' changes; {advice}")
    return Error([refusal, *error.diagnostics])
