"""The kernel for a chain of elementwise ops and of sums along rows or columns, in one pass.

A row is the last axis. The kernel goes along a row once for each reduction that needs an earlier
one's result, while the row is in the first-level cache. `fuse_rows.py` finds the chains.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from iree.compiler import ir

from oneflow_iree.backend.cpu.formulas import REDUCTIONS, Formula, as_stored, loaded
from oneflow_iree.backend.cpu.tasks import run_tasks_with_results
from oneflow_iree.backend.cpu.tiles import (
    ELEMENTS_PER_TASK,
    for_each_vector,
    splats,
    sum_of_lanes,
)
from oneflow_iree.ir.attributes import (
    INTS,
    POSITIVE_INTS,
    POWER_OF_TWO,
    STRINGS,
    Attributes,
)
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, or_else, stretches_to, type_rule
from oneflow_iree.ir.types import BOOL, FLOAT32, TensorType
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.reductions import LONGEST_PLAIN_SUM
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index
from oneflow_iree.lowering.registry import Context, lowers

ELEMENTS, ROWS, COLUMNS = "elements", "rows", "columns"
"""What a result has one value for. For columns, it has their sums over the rows of each task."""

_TASKS = 48
_STARTS = {"sum": 0, "max": -math.inf}
_COMBINE: dict[str, Callable[[Scalar, Scalar], Scalar]] = {"sum": operator.add, "max": maximum}

# The operands broadcast to `shape`. `results` are positions among the values of the `steps`.
define(
    "fused_rows",
    "operands*:any -> out*",
    Trait.OURS | Trait.READS_IN_PLACE,
    shape=POSITIVE_INTS,
    steps=STRINGS,
    results=INTS,
    forms=STRINGS,
    lanes=POWER_OF_TWO,
)


@type_rule("fused_rows")
def _types(operands: Sequence[TensorType], *, attributes: Attributes) -> list[TensorType]:
    shape, forms, results = (attributes[x] for x in ("shape", "forms", "results"))
    expect(len(shape) > 1 and shape[-1] > 1, "needs a shape with rows")
    kernel = _Microkernel.of(len(operands), attributes)
    shapes = {ELEMENTS: shape, ROWS: (*shape[:-1], 1), COLUMNS: (kernel.tasks(()), shape[-1])}
    expect(len(forms) == len(results) and set(forms) <= set(shapes), "needs each result's form")
    for x in operands:
        expect(x.is_static and x.dtype in (FLOAT32, BOOL), f"cannot take {x}")
        with or_else(f"cannot broadcast {x} to {list(shape)}"):
            stretches_to(x, shape)
    dtypes = (kernel.formula.step(x).dtype for x in results)
    return [TensorType(tuple(shapes[x]), y) for x, y in zip(forms, dtypes, strict=True)]


@lowers("fused_rows")
def fused_rows(operands: list[Tensor], *, context: Context) -> list[Tensor]:
    kernel = _Microkernel.of(len(operands), context.attributes)
    results = [(x.shape, x.dtype) for x in context.result_types]
    return run_tasks_with_results("rows", operands, results, kernel)


@dataclass(frozen=True)
class _Microkernel:
    """A task is some whole rows."""

    formula: Formula
    shape: tuple[int, ...]
    results: tuple[int, ...]
    forms: tuple[str, ...]
    lanes: int

    @classmethod
    def of(cls, operand_count: int, given: Attributes) -> _Microkernel:
        formula = Formula.parse(operand_count, given["steps"], given["results"])
        return cls(formula, *(given[x] for x in ("shape", "results", "forms", "lanes")))

    @property
    def rows(self) -> int:
        return math.prod(self.shape[:-1])

    @property
    def rows_of_a_task(self) -> int:
        least = math.ceil(ELEMENTS_PER_TASK / self.shape[-1])
        return min(max(math.ceil(self.rows / _TASKS), least), LONGEST_PLAIN_SUM)

    def tasks(self, _: Sequence[Size]) -> int:
        return math.ceil(self.rows / self.rows_of_a_task)

    def __call__(self, task: Scalar, *buffers: Buffer) -> None:
        stored, count = list(map(as_stored, buffers)), len(self.results)
        zeros, first = splats(0, self.lanes, 1)[0], task * self.rows_of_a_task
        for x in (x for x, form in zip(stored, self.forms, strict=False) if form == COLUMNS):
            for_each_vector(self.shape[-1], self.lanes, lambda at, y: y.store(zeros, task, at), x)
        with for_(first, minimum(first + self.rows_of_a_task, self.rows)) as row:
            _Row(self, task, row, stored[:count], stored[count:]).run()


class _Row:
    def __init__(
        self,
        kernel: _Microkernel,
        task: Scalar,
        row: Scalar,
        results: Sequence[Buffer],
        operands: Sequence[Buffer],
    ) -> None:
        self._kernel, self._task, self._row = kernel, task, row
        self._results = list(zip(kernel.results, kernel.forms, results, strict=True))
        self._operands = [self._row_of(x) for x in operands]
        self._known: dict[int, Scalar] = {}
        """The values so far that are the same all along the row."""
        self._is_level = [x.shape[-1] == 1 for x, _ in self._operands]
        self._sweeps = [0] * len(operands)
        """For each value, how often the kernel must have gone along the row to find it."""
        for step in kernel.formula.steps:
            reduces = step.name in REDUCTIONS
            self._is_level.append(reduces or all(self._is_level[x] for x in step.positions))
            self._sweeps.append(max((self._sweeps[x] for x in step.positions), default=0) + reduces)

    def _row_of(self, x: Buffer) -> tuple[Buffer, Size]:
        """As a matrix, and its row that broadcasts to this one."""
        shape = self._kernel.shape
        x = x.viewed(*[1] * (len(shape) - len(x.shape)), *x.shape)
        if x.shape[:-1] == shape[:-1]:
            return x.rows, self._row
        indices = (self._row // math.prod(shape[i + 1 : -1]) % n for i, n in enumerate(shape[:-1]))
        return x.rows, x.viewed(*x.shape[:-1]).position(*indices)

    def run(self) -> None:
        for sweep in range(max(self._sweeps) + 1):
            for position, is_level in enumerate(self._is_level):
                if is_level and self._sweeps[position] == sweep:
                    self._value(position, self._known, 0, lambda x: x)
            self._sweep(sweep)
        for position, _, result in (x for x in self._results if x[1] == ROWS):
            value = self._value(position, dict(self._known), 0, lambda x: x).to(result.dtype)
            result.flat.first_lanes(as_index(1), self._kernel.lanes).store(value, self._row)

    def _value(
        self, position: int, known: dict[int, Scalar], at: Size, limited: Callable[[Buffer], Buffer]
    ) -> Scalar:
        def load(operand: int) -> Scalar:
            x, row = self._operands[operand]
            return loaded(limited(x), self._kernel.lanes, row, at)

        return self._kernel.formula.value(position, known, load, self._kernel.lanes)

    def _sweep(self, sweep: int) -> None:
        """Stores the results that can be found by now, and finds the next reductions."""
        formula, lanes, width = self._kernel.formula, self._kernel.lanes, self._kernel.shape[-1]
        steps = enumerate(formula.steps, formula.operand_count)
        found = {i: x for i, x in steps if x.name in REDUCTIONS and self._sweeps[i] == sweep + 1}
        due = [x for x in self._results if x[1] != ROWS and self._sweeps[x[0]] == sweep]
        starts = [splats(_STARTS[x.name], lanes, 1)[0] for x in found.values()]

        def combined(totals: Sequence[Scalar], parts: Sequence[Scalar]) -> list[Scalar]:
            each = zip(found.values(), totals, parts, strict=True)
            return [_COMBINE[step.name](total, part) for step, total, part in each]

        def terms(at: Size, limited: Callable[[Buffer], Buffer] = lambda x: x) -> list[Scalar]:
            known = dict(self._known)
            for position, form, result in due:
                value, into = self._value(position, known, at, limited), limited(result.rows)
                value = value.to(result.dtype)
                if form == COLUMNS:
                    value += into.load(lanes, self._task, at)
                into.store(value, self._task if form == COLUMNS else self._row, at)
            return [
                self._value(x.positions[0], known, at, limited).to(FLOAT32) for x in found.values()
            ]

        def add_block(first: Scalar, totals: list[Scalar]) -> list[Scalar]:
            bounds = first, minimum(first + block, whole), lanes
            return combined(totals, fori_loop(starts, bounds, lambda at, y: combined(y, terms(at))))

        if not found and not due:
            return
        whole, block = width - width % lanes, LONGEST_PLAIN_SUM * lanes
        totals = fori_loop(starts, (0, whole, block), add_block)
        if whole < width:
            count = as_index(width - whole)
            inside = self._operands[0][0].first_lanes(count, lanes).mask
            assert inside is not None
            rest = terms(whole, lambda x: x.first_lanes(count, lanes))
            totals = combined(totals, [select(inside, *x) for x in zip(rest, starts, strict=True)])
        for (position, step), total in zip(found.items(), totals, strict=True):
            across = sum_of_lanes if step.name == "sum" else _greatest_lane
            self._known[position] = across(total).repeated(lanes)


def _greatest_lane(vector: Scalar) -> Scalar:
    kind = ir.Attribute.parse("#vector.kind<maximumf>")
    return Scalar(emit("vector.reduction", [vector.mlir], ir.F32Type.get(), kind=kind), FLOAT32)
