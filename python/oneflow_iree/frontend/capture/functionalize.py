"""Replaces in-place writes with ops that give what eager would, or refuses them.

In a trace, a view is a copy, so a write reaches only the tensor that it was made through. Here each
write is carried back to the memory that the view belongs to, and each view that is read after a
write is taken from that memory again.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from oneflow_iree.frontend.capture import layouts
from oneflow_iree.frontend.capture.importer import Imported
from oneflow_iree.frontend.capture.job import SHARING, Mark
from oneflow_iree.frontend.capture.layouts import Conditions, Layout
from oneflow_iree.ir import Builder, Op, Region, Trait, Value
from oneflow_iree.ir.sizes import ShapeGuard
from oneflow_iree.support.errors import Error, Source

_ADVICE = "write the result out of place, or clone() first"


@dataclass(eq=False)
class _Memory:
    value: Value
    """What it holds now."""
    owner: str | None = None
    """What to call it, if it outlives the call."""
    region: object = None
    """The branch or the loop's body that made it."""
    may_be_part_of: tuple[_Memory, ...] = ()
    """Not empty if it came from an op that may or may not have given a view."""
    has_known_strides: bool = True
    may_contain: list[_Memory] = field(default_factory=list)
    lost_write: Source | None = None
    """A write elsewhere that may have changed it."""
    is_copy_where: frozenset[ShapeGuard] = frozenset()
    """At other dynamic sizes, such as 1, it may be a view of one of its `relatives`."""
    relatives: list[_Memory] = field(default_factory=list)
    """One list for all of them."""
    is_unchanged_where: dict[ShapeGuard, Source] = field(default_factory=dict)
    """Elsewhere, that write to a relative may have changed it."""
    leaf: Value | None = None
    """What it held before the writes that autograd has not seen."""


@dataclass
class _Tensor:
    memory: _Memory
    layout: Layout
    value: Value
    taken_from: Value
    """What the memory held when `value` was taken from it."""
    steps: tuple[Op, ...] = ()
    """The ops that take this view from the memory."""
    lost_write: Source | None = None
    has_given_strides: bool = False
    """The caller chose them. They are taken to be contiguous, which only a question can tell."""
    is_detached: bool = False
    """OneFlow then misreports its offset."""
    leaf: Value | None = None
    """Of a view: its value before the writes that autograd has not seen."""


def functionalize(
    imported: Imported, writable: Collection[str], kept: Collection[str], has_gradients: bool
) -> Region:
    """A copy without in-place writes, and without the marks that tell of shared memory.

    `writable` names the variables that do not outlive the call, and `kept` those that may be state.
    Each call ends by updating the state and the inputs that it has changed.
    """
    functionalizer = Functionalizer(imported, writable, kept, has_gradients)
    for op in imported.region.ops():
        functionalizer.visit(op)
    functionalizer.region.outputs = [functionalizer.read(x) for x in imported.region.outputs]
    return functionalizer.region


class Functionalizer:
    """Copies imported ops into `region`. It knows a tensor by the imported value that it has."""

    def __init__(
        self,
        imported: Imported,
        writable: Collection[str] | None,
        kept: Collection[str] = (),
        has_gradients: bool = False,
    ) -> None:
        """Without `writable`, writes are followed but not checked.

        With `has_gradients`, the copy also tells where autograd would pass no gradient on.
        """
        self._has_gradients, self._is_recording = has_gradients, True
        self._writable, self._kept = writable, kept
        self._inputs: list[_Memory] = []
        self._variables: dict[str, tuple[_Memory, Value]] = {}
        """With the value that each has at the start of a call."""
        self._regions: list[Op | None] = [None]
        self._rebound: dict[_Memory, _Memory] = {}
        self._new_values: dict[_Memory, Value] = {}
        self._imported = imported
        self._tensors: dict[Value, _Tensor] = {}
        self._retaken: dict[Op, list[Value]] = {}
        """The later values of the view that each step gives."""
        self.region = Region()
        self.add_inputs()

    def add_inputs(self) -> None:
        for given in self._imported.region.inputs[len(self.region.inputs) :]:
            self.region.inputs.append(copy := Value(given.type))
            self._inputs.append(_Memory(copy, "an input"))
            self._own_memory(given, self._inputs[-1])

    def layout_of(self, key: Value) -> Layout | None:
        """As it is in eager, if that is known."""
        tensor = self._tensors[key]
        is_known = tensor.memory.has_known_strides and not tensor.has_given_strides
        return tensor.layout if is_known else None

    def is_contiguous(self, key: Value) -> bool:
        """Whether it surely is, if the inputs and the weights are."""
        tensor = self._tensors[key]
        return tensor.memory.has_known_strides and tensor.layout.is_contiguous

    def is_placed(self, key: Value, has_offset: bool) -> bool:
        """Whether the strides of `layout_of`, and perhaps its offset, hold at all sizes."""
        tensor = self._tensors[key]
        is_unsure = tensor.memory.may_be_part_of or tensor.memory.is_copy_where
        return not (is_unsure or (has_offset and (tensor.memory.owner or tensor.is_detached)))

    def visit(self, op: Op) -> None:
        if op.name == "rebind":
            self._rebind(op)
            return
        if op.name == "grad_mode":
            self._is_recording = op.attributes["is_enabled"] or not self._has_gradients
            return
        if op.name == "set_requires_grad":
            self._set_requires_grad(op)
            return
        if op.name == "end_call":
            self._end_call(op)
        if op.name == "variable" and (known := self._variables.get(op.attributes["op_name"])):
            # It came from `detach()`, and is the same memory.
            memory, layout = known[0], Layout.contiguous(op.result.type.sizes)
            self._tensors[op.result] = _Tensor(
                memory, layout, known[1], known[1], has_given_strides=True
            )
            return
        values, imported = [self.read(x) for x in op.operands], self._imported
        if op.name == "leave_region":
            self._regions.pop()
        kind = imported.sharing.get(op)
        if kind is Mark.COPY and self._has_gradients:  # It has a gradient of its own.
            values = self._add("identity", values, op).results
        if op.name == "gradients":
            values = self._gradients(op, values)
        elif kind not in SHARING:  # A mark gives its operand.
            builder, types = Builder(self.region, source=op.source), [x.type for x in op.results]
            values = builder.unchecked(op.name, values, types, op.attributes, op.segments).results
        is_kept = op.name == "variable" and op.attributes["op_name"] not in (self._writable or ())
        owner = f"the tensor '{op.attributes['op_name']}'" if is_kept else None
        region = None if op.name == "variable" else self._regions[-1]
        for result, value in zip(op.results, values, strict=True):
            self._own_memory(result, _Memory(value, owner, region))
        if op.name == "variable" and is_kept:
            self._variables[op.attributes["op_name"]] = self._tensors[op.result].memory, values[0]
        if op.name == "enter_region":  # After its results, which belong to the caller in eager.
            self._regions.append(op)
        if where := imported.skipped.get(op):
            self._relate(
                self._tensors[op.operands[0]].memory, self._tensors[op.result].memory, where
            )
        if op in imported.overwritten:
            self._write(op, imported.overwritten[op])
        elif (op.has(Trait.VIEW) or kind in SHARING) and not op.result.type.is_empty:
            self._view(op, kind)
        is_plain = op.operands and op not in imported.overwritten
        if is_plain and (kind is Mark.DETACH or not self._is_recording):
            for result in op.results:
                self._cut(result, op)

    def _add(self, name: str, operands: list[Value], origin: Op, **attributes: object) -> Op:
        """An op whose result is like its first operand."""
        builder = Builder(self.region, source=origin.source)
        return builder.unchecked(name, operands, [operands[0].type], attributes)

    def _set_requires_grad(self, op: Op) -> None:
        (key,) = op.operands
        if not op.attributes["is_required"]:
            self._cut(key, op)
        elif self.read(key).is_used:
            self._cut(key, op, passes_on=True)

    def _cut(self, key: Value, origin: Op, passes_on: bool = False) -> None:
        """From here on the tensor has a gradient of its own, without that of its earlier uses.

        One that is made to require a gradient `passes_on`: in eager it may have required one
        already, as the caller's input may. If it did not, nothing before it wants one.
        """
        if not self._has_gradients or key.type.dtype.kind != "f":
            return
        name = "identity" if passes_on else "stop_gradient"
        tensor, cut = self._tensors[key], self._add(name, [self.read(key)], origin)
        memory, tensor.value = tensor.memory, cut.result
        bases = key.producer.operands if key.producer else ()
        if not (memory.owner or any(self._tensors[x].memory is memory for x in bases)):
            for view in self._tensors.values() if passes_on else ():  # They are earlier uses.
                if view.taken_from is memory.value:
                    view.taken_from = cut.result
            memory.value = memory.leaf = tensor.taken_from = cut.result
        else:
            tensor.steps, tensor.leaf = (*tensor.steps, cut), cut.result

    def _gradients(self, op: Op, operands: list[Value]) -> list[Value]:
        count, builder = op.attributes["count"], Builder(self.region, source=op.source)
        leaves = list(map(self._leaves, op.operands[-count:]))
        wanted = [x for each in leaves for x in each]
        given, types = [*operands[:-count], *wanted], [x.type for x in wanted]
        found = iter(builder.unchecked(op.name, given, types, {"count": len(wanted)}).results)
        parts = (list(itertools.islice(found, len(each))) for each in leaves)
        return [self._add("add_n", x, op).result if len(x) > 1 else x[0] for x in parts]

    def _leaves(self, key: Value) -> list[Value]:
        """Their gradients add up to the tensor's, which counts its uses before an unseen write."""
        tensor = self._tensors[key]
        if tensor.steps:
            return [tensor.leaf or tensor.value, *self._retaken.get(tensor.steps[-1], ())]
        is_weight = key.produced_by("variable") or (key.producer in self._imported.overwritten)
        starts = (x for memory, x in self._variables.values() if memory is tensor.memory)
        return [(is_weight and next(starts, None)) or tensor.memory.leaf or tensor.value]

    def read(self, key: Value) -> Value:
        tensor = self._tensors[key]
        if lost := tensor.lost_write or tensor.memory.lost_write:
            raise Error(
                "this in-place write may change a tensor that is read later, through a kind of "
                f"view that cannot be followed; {_ADVICE}",
                lost,
            )
        while tensor.memory.is_unchanged_where:
            self._require(*tensor.memory.is_unchanged_where.popitem())
        if tensor.taken_from is not tensor.memory.value:
            values = self._retake(tensor)
            tensor.value, tensor.taken_from = values[-1], tensor.memory.value
            for step, value in zip(tensor.steps, values[1:], strict=True):
                self._retaken.setdefault(step, []).append(value)
        return tensor.value

    def _rebind(self, op: Op) -> None:
        if self._writable is None:
            return
        old, new = (self._tensors[x].memory for x in op.operands)
        value, wholes = self.read(op.operands[1]), {new, *new.may_be_part_of}
        taken = {*self._rebound.values(), *(x for x, _ in self._variables.values())} - {old}
        if value.type != old.value.type:
            problem = f"is {old.value.type}, and gets a value of {value.type}"
            raise Error(f"{old.owner} {problem}; state must keep its shape and dtype", op.source)
        if wholes & taken:
            problem = "gets a value that shares its memory with other state or a weight"
            raise Error(f"{old.owner} {problem}; clone() it first", op.source)
        self._rebound[old], self._new_values[old] = new, value

    def _end_call(self, op: Op) -> None:
        """The next call in the job starts from the same state, so that the two can be compared."""
        builder, first = Builder(self.region, source=op.source), op.attributes["first_input"]
        for name, (memory, start) in self._variables.items():
            if (value := self._new_values.pop(memory, memory.value)) is not start:
                builder.unchecked("update_state", [value], (), {"op_name": name})
            memory.value = start
        for index, memory in enumerate(self._inputs[first:]):
            if memory.value is not self.region.inputs[first + index]:
                builder.unchecked("update_input", [memory.value], (), {"index": index})
        self._rebound.clear()

    def _require(self, condition: ShapeGuard, write: Source) -> None:
        reason = f"otherwise this in-place write may change another tensor too; {_ADVICE}"
        Builder(self.region, source=write).op(
            "require_size", (), (), **vars(condition), reason=reason
        )

    def _own_memory(self, key: Value, memory: _Memory) -> None:
        layout, is_given = Layout.contiguous(key.type.sizes), bool(memory.owner)
        memory.relatives.append(memory)
        self._tensors[key] = _Tensor(
            memory, layout, memory.value, memory.value, has_given_strides=is_given
        )

    def _view(self, op: Op, kind: Mark | None) -> None:
        base, result = self._tensors[op.operands[0]], self._tensors[op.result]
        if op.name == "as_strided" and not self._starts_its_memory(base):
            raise Error("as_strided of a view reads memory outside it; clone() first", op.source)
        if not layouts.has_layout(op):
            self._may_share(base, result, is_copy_of_known=False, has_known_strides=False)
            return
        if kind is Mark.COPY:
            return
        sizes, gap = result.layout.sizes, None
        depends_on_strides = op.name in ("reshape", "reshape_like") or kind is Mark.CONTIGUOUS
        if depends_on_strides:
            gap = base.layout.gap(None if kind is Mark.CONTIGUOUS else sizes)
        is_known = base.memory.has_known_strides or not depends_on_strides
        if gap is not None and is_known:
            self._relate(base.memory, result.memory, gap)
            return
        layout = result.layout if gap is not None else layouts.layout_after(op, base.layout, sizes)
        # Unmarked ops come from inside OneFlow's functions, which may call contiguous() unseen.
        # That changes nothing around a reshape of a contiguous tensor.
        is_plain_reshape = op.has(Trait.RESHAPE) and base.layout.is_contiguous
        is_given = base.has_given_strides and kind is not Mark.CONTIGUOUS
        if (kind is not None and is_known) or (is_plain_reshape and base.memory.has_known_strides):
            steps = base.steps if op.name == "identity" else (*base.steps, op)
            self._tensors[op.result] = replace(
                base, layout=layout, value=result.value, steps=steps, has_given_strides=is_given
            )
            self._tensors[op.result].leaf = result.value
            self._tensors[op.result].is_detached |= kind in (Mark.ALIAS, Mark.DETACH)
        else:
            result.layout, result.has_given_strides = layout, is_given
            known = (is_known and layout.is_contiguous) or kind is Mark.CONTIGUOUS
            self._may_share(base, result, is_copy_of_known=gap == (), has_known_strides=known)

    def _relate(self, base: _Memory, copy: _Memory, where: Conditions) -> None:
        if where:
            self._join(base, copy)
            copy.is_copy_where |= set(where)

    def _join(self, base: _Memory, new: _Memory) -> None:
        new.is_copy_where, new.relatives = base.is_copy_where, base.relatives
        base.relatives.append(new)

    def _may_share(
        self, base: _Tensor, result: _Tensor, is_copy_of_known: bool, has_known_strides: bool
    ) -> None:
        """An op inside one of OneFlow's functions may have made a copy that the trace lacks."""
        wholes = (base.memory, *base.memory.may_be_part_of)
        if is_copy_of_known:
            # Whichever ops made copies, this one cannot be a view of where they all began.
            wholes = tuple(whole for whole in wholes if whole.may_be_part_of)
        result.memory.may_be_part_of = wholes
        self._join(base.memory, result.memory)
        result.memory.has_known_strides = has_known_strides
        for whole in wholes:
            whole.may_contain.append(result.memory)

    def _starts_its_memory(self, tensor: _Tensor) -> bool:
        is_whole = all(map(layouts.keeps_order, tensor.steps))
        return is_whole and not tensor.memory.may_be_part_of

    def _write(self, op: Op, key: Value) -> None:
        target, written = self._tensors[key], self._tensors[op.result].value
        if not self._is_recording and written.type.dtype.kind == "f":
            written = self._add("straight_through", [written, self.read(key)], op).result
        memory, value = target.memory, written
        if self._writable is not None:
            self._check_write(op, key)
        for whole in (memory, *memory.may_be_part_of):
            for other in (whole, *whole.may_contain):
                other.lost_write = None if other is memory else other.lost_write or op.source
        for other in memory.relatives:
            apart = dict.fromkeys(
                sorted(memory.is_copy_where ^ other.is_copy_where, key=str), op.source
            )
            other.is_unchanged_where.update(apart)
            while other.owner and other.is_unchanged_where:
                self._require(*other.is_unchanged_where.popitem())
        bases, builder = self._retake(target)[:-1], Builder(self.region, source=op.source)
        for step, base in zip(target.steps[::-1], bases[::-1], strict=True):
            inverse, operands, attributes = layouts.inverse_of(step, base, value)
            value = builder.unchecked(inverse, operands, [base.type], attributes).result
        steps = target.steps
        is_seen = self._is_recording and not any(x.name == "stop_gradient" for x in steps)
        if steps and not is_seen and self._has_gradients and value.type.dtype.kind == "f":
            # The gradient of the memory's later uses is not the view's.
            value = self._add("straight_through", [value, memory.value], op).result
        memory.value, memory.leaf = value, None if is_seen else memory.leaf or memory.value
        if self._is_recording and steps:
            target.leaf, self._retaken[steps[-1]] = written, []
        if self._is_recording and len(op.operands) > 1:
            # The memory lacks the history that this tensor has gained, so to retake it loses that.
            steps = tuple(_refusing(x) if x.name == "stop_gradient" else x for x in steps)
        self._tensors[op.result] = replace(target, value=written, taken_from=value, steps=steps)
        # The tensor has a new value now. Only a copy that no hook saw can still have the old one.
        target.lost_write = op.source

    def _check_write(self, op: Op, key: Value) -> None:
        target = self._tensors[key]
        wholes = {target.memory, *target.memory.may_be_part_of}
        updatable = [
            *self._inputs,
            *(x for name, (x, _) in self._variables.items() if name in self._kept),
        ]
        for whole in wholes:
            if whole.region is not self._regions[-1]:
                problem = "changes a tensor from outside its branch or its loop's body"
            elif whole.owner and whole is not target.memory:
                problem = (
                    f"may change {whole.owner}, through a kind of view that cannot be followed"
                )
            elif whole.owner and whole not in updatable:
                problem = f"changes {whole.owner}, which is not the program's own"
            else:
                continue
            raise Error(f"this in-place write {problem}; {_ADVICE}", op.source)
        written = target.layout
        if op.name == "slice_update":
            written = layouts.layout_after(op, written, op.operands[1].type.sizes)
        sources = (self._tensors[operand] for operand in op.operands if operand is not key)
        if layouts.repeats_elements(written) or any(
            wholes & {x.memory, *x.memory.may_be_part_of}
            and layouts.may_overlap_partly(written, x.layout)
            for x in sources
        ):
            problem = "overlaps itself or what it reads, so its result depends on its order"
            raise Error(f"this in-place write {problem}; {_ADVICE}", op.source)

    def _retake(self, tensor: _Tensor) -> list[Value]:
        """The memory's present value, and the result of each step from it to the tensor."""
        values = [tensor.memory.value]
        for step in tensor.steps:
            name, attributes, result = step.name, step.attributes, step.result.type
            if layouts.keeps_order(step) and step.name not in layouts.CUTS:
                name, attributes = "reshape", {"shape": result.sizes}
            builder = Builder(self.region, source=step.source)
            values.append(builder.unchecked(name, values[-1:], [result], attributes).result)
        return values


def _refusing(cut: Op) -> Op:
    reason = f"no gradient can pass several in-place writes to a detached tensor; {_ADVICE}"
    step = Op("refuse_gradient", {"reason": reason}, cut.source)
    step.results = [Value(cut.result.type, step)]
    return step
