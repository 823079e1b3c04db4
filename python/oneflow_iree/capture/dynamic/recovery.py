"""Fits formulas to some traces, and confirms them on others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

from oneflow_iree import progress
from oneflow_iree.capture.dynamic import probes
from oneflow_iree.capture.dynamic.agreement import check_prediction, check_same_structure
from oneflow_iree.capture.dynamic.fitting import Fitter
from oneflow_iree.capture.dynamic.generalization import generalize, with_size_ops
from oneflow_iree.capture.dynamic.samples import Sample, Sampler
from oneflow_iree.capture.eager import EagerProgram
from oneflow_iree.capture.tracing import Trace, trace
from oneflow_iree.dialect import Program
from oneflow_iree.dialect.records import Listing, OpRecord
from oneflow_iree.errors import Error, Source
from oneflow_iree.formulas import Condition, Formula, describe_sizes
from oneflow_iree.lowering import size_conditions
from oneflow_iree.nesting import Structure
from oneflow_iree.tensor_types import TensorType

# A trace reserves addresses for its tensors, though it does not touch them.
_MOST_ELEMENTS = 2**28


def trace_dynamic(
    eager: EagerProgram,
    inputs: Structure,
    types: Sequence[TensorType],
    example: Mapping[str, int],
) -> Trace:
    """`types` have named sizes, and `example` gives each a value at which the program works."""
    traced = trace(eager, inputs, [tensor_type.at(example) for tensor_type in types])
    sampler = Sampler(eager, inputs, types)
    with progress.step("Recovering dynamic sizes"), progress.reported_to(lambda _: nullcontext()):
        (*fitted, held_out), steps = sampler.spread(example)
        for sample in (*fitted[1:], held_out):
            check_same_structure(fitted[0], sample)
        fitter = Fitter(fitted)
        general = generalize(fitted, types, fitter)
        fitter.note_comparisons()

        domain = _Domain(general, fitted[0], sampler, steps)
        for assumption, source in fitter.assumptions.items():
            domain.test(assumption, source)
        domain.confirm(held_out.sizes)
        small = list(probes.small_sizes(fitted[0].sizes, steps))
        for sizes in small:
            domain.confirm(sizes)
        for name, step in steps.items():
            domain.confirm_far(name, step, small[-1])
        domain.confirm_example(dict(example))
    listing = with_size_ops(general)
    ops = [*domain.requirements.values(), *listing.ops]
    return replace(
        traced, program=Program(replace(listing, ops=ops, weights=traced.program.weights))
    )


class _Domain:
    """The sizes for which the listing is right. Calls outside it are refused."""

    def __init__(
        self, general: Listing, fitted: Sample, sampler: Sampler, steps: Mapping[str, int]
    ) -> None:
        self.requirements: dict[Condition, OpRecord] = {}
        self._general = general
        self._fitted = fitted
        self._sampler = sampler
        program = Program(with_size_ops(general))
        self._formulas = program.formulas()
        for name, step in steps.items():
            self.require(Condition(Formula.named(name) % step, "==", 0))
        # A pass may remove the op that has a condition, though no probe has looked past it.
        for condition, refusal in size_conditions(program).items():
            self.require(condition, source=refusal.source)

    def require(self, condition: Condition, reason: str = "", source: Source | None = None) -> None:
        if isinstance(condition.left - condition.right, Formula):
            attributes = {**vars(condition), "reason": reason}
            op = OpRecord("require_size", (), (), attributes, source or Source())
            self.requirements.setdefault(condition, op)

    def has(self, sizes: Mapping[str, int]) -> bool:
        """Sizes that leave a tensor empty count as outside, since OneFlow may abort on those."""
        conditions = [*self.requirements, *(Condition(size, ">", 0) for size in self._formulas)]
        try:
            return all(condition.holds(sizes) for condition in conditions)
        except ZeroDivisionError:
            return False

    def test(self, assumption: Condition, source: Source) -> None:
        """Keep `assumption` as a requirement, unless the program does the same without it."""
        was_tried = False
        for sizes in probes.counterexamples(assumption, self._fitted.sizes, self.has):
            if isinstance(probe := self._sampler.at(sizes), Error):
                self.require(assumption, _failure(sizes, probe), source)
                return
            check_prediction(self._general, self._fitted, probe)
            if probe.log.steps.keys() - self._fitted.log.steps.keys():
                # It has met further comparisons, whose other sides no probe will see.
                self.require(assumption, "past that, it branches on its sizes again", source)
                return
            was_tried = True
        if not was_tried:
            self.require(assumption, source=source)

    def confirm(self, sizes: dict[str, int]) -> None:
        if not self.has(sizes):
            return
        if not isinstance(probe := self._sampler.at(sizes), Error):
            check_prediction(self._general, self._fitted, probe)
            return
        changed = [name for name, size in sizes.items() if size != self._fitted.sizes[name]]
        for name in changed:
            alone = {**self._fitted.sizes, name: sizes[name]}
            if isinstance(error := self._sampler.at(alone), Error):
                self.require(
                    Condition(Formula.named(name), "!=", sizes[name]), _failure(alone, error)
                )

    def confirm_far(self, name: str, step: int, small: Mapping[str, int]) -> None:
        """`small` has sizes for the other names that leave the most room."""
        usual = {**small, name: self._fitted.sizes[name]}
        if not self.has(usual):
            usual = self._fitted.sizes
        types = set(self._general.types.values())

        def is_allowed(sizes: Mapping[str, int]) -> bool:
            return self.has(sizes) and all(x.at(sizes).size <= _MOST_ELEMENTS for x in types)

        def traces(size: int) -> bool:
            return not isinstance(self._sampler.at({**usual, name: size}), Error)

        for sizes in probes.far_sizes(usual, name, step, is_allowed):
            if isinstance(probe := self._sampler.at(sizes), Error):
                if not traces(usual[name]):  # It is the other names that are too small.
                    return self.confirm_far(name, step, self._fitted.sizes)
                limit = probes.last_of(range(usual[name], sizes[name], step), traces)
                self.require(Condition(Formula.named(name), "<=", limit), _failure(sizes, probe))
                self.confirm({**usual, name: limit})
                break
            check_prediction(self._general, self._fitted, probe)
        return None

    def confirm_example(self, example: dict[str, int]) -> None:
        for condition, op in self.requirements.items():
            if not condition.holds(example):
                raise Error(
                    f"the program's structure changes with its dynamic sizes: it is one way where "
                    f"{condition}, and another for the example, with {describe_sizes(example)}",
                    op.source,
                )
        self.confirm(example)


def _failure(sizes: Mapping[str, int], error: Error) -> str:
    cause = error.diagnostics[0].message.partition(" failed: ")
    return f"at {describe_sizes(sizes)} it fails with {cause[2] or cause[0]}"
