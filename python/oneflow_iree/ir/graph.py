"""A whole program of the oneflow dialect: its entry points, and the tensors that outlive a call."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum

import numpy as np

from oneflow_iree.ir.attributes import Attributes, map_attributes
from oneflow_iree.ir.operations import Builder, Op, Region, Value
from oneflow_iree.ir.printer import print_functions
from oneflow_iree.ir.sizes import Extent, ShapeGuard, SymExpr, substituted
from oneflow_iree.ir.spec import Trait
from oneflow_iree.ir.types import BOOL, Array, TensorType
from oneflow_iree.support.errors import Diagnostic, Error

MAIN = "main"
PARAMETER_SCOPE = "model"
"""Under this name IREE's runtime gives a module its weights."""


class Role(Enum):
    """What may happen to a tensor that outlives a call. The value is the op that reads it."""

    CONSTANT = "variable"
    """Passes may fold it and lay it out anew."""
    PARAMETER = "parameter"
    """Passes leave it alone, so the compiled module holds for any value."""
    STATE = "state"
    """A call reads it as it was at the start, and `update_state` sets it for the next call."""


class Graph:
    """`weights` has the value of each constant and parameter, and the first value of each state."""

    def __init__(
        self, entries: Mapping[str, Region], weights: Mapping[str, Array] | None = None
    ) -> None:
        self.entries, self.weights = dict(entries), dict(weights or {})

    @property
    def name(self) -> str:
        """That of the entry point which a plain call runs: `main`, or else the first."""
        return MAIN if MAIN in self.entries else next(iter(self.entries))

    @property
    def body(self) -> Region:
        return self.entries[self.name]

    @property
    def inputs(self) -> list[Value]:
        return self.body.inputs

    @property
    def outputs(self) -> list[Value]:
        return self.body.outputs

    @property
    def input_types(self) -> tuple[TensorType, ...]:
        return self.body.input_types

    @property
    def output_types(self) -> tuple[TensorType, ...]:
        return self.body.output_types

    @property
    def state_names(self) -> list[str]:
        return sorted(self.variables(Role.STATE))

    @property
    def results(self) -> list[Value]:
        """All that a call gives: its outputs, then what it leaves in each of `state_names`."""
        reads, updates = state_of(self.body)
        left = {op.attributes["op_name"]: op.result for op in reads}
        left |= {op.attributes["op_name"]: op.operands[0] for op in updates}
        return [*self.outputs, *(left[name] for name in self.state_names)]

    def with_state(self, values: Mapping[str, Array]) -> Graph:
        """The same ops, whose first call finds these values."""
        return Graph(self.entries, {**self.weights, **values})

    def ops(self) -> list[Op]:
        """Those of every entry point in order, with those in their regions."""
        return [op for entry in self.entries.values() for op in entry.walk()]

    def values(self) -> list[Value]:
        return [value for entry in self.entries.values() for value in entry.values()]

    def variables(self, *roles: Role) -> dict[str, TensorType]:
        """The tensors that it names. Without `roles`, all of them."""
        readers = {role.value for role in roles or Role}
        return {op.attributes["op_name"]: op.result.type for op in self.ops() if op.name in readers}

    def formulas(self) -> list[SymExpr]:
        """Each dynamic size that one of its tensors has."""
        return formulas_of(self.values())

    def copy(self, name: str | None = None) -> Graph:
        """`name` renames the entry point which a plain call runs. The arrays are shared."""
        names = {self.name: name} if name else {}
        entries = {names.get(key, key): entry.copy() for key, entry in self.entries.items()}
        return Graph(entries, self.weights)

    def at(self, sizes: Mapping[str, Extent]) -> Graph:
        """With a value for each size of its inputs. The sizes must meet its shape guards.

        A branch on those sizes is decided. The graph is static unless a size comes from data.
        """
        entries = {}
        for name, entry in self.entries.items():
            entries[name] = region = Region(x.at(sizes) for x in entry.input_types)
            region.outputs = _inline_at(Builder(region), entry, region.inputs, sizes, {})
        return Graph(entries, self.weights)

    def remove_dead_code(self) -> None:
        """Remove the ops whose results are unused, and the weights that only they used."""
        for op in reversed(self.ops()):
            if op.is_dead:
                op.erase()
        used = self.variables()
        self.weights = {name: value for name, value in self.weights.items() if name in used}

    def check(self) -> None:
        """Hold each op to its declaration, and complete its attributes. One error lists all."""
        check_ops(self.ops())
        self._check_variables()

    def verify(self) -> None:
        """Hold each op to its type rule. One error lists all."""
        problems: dict[str, Diagnostic] = {}
        scopes = (x for y in self.entries.values() for x in _scopes(y, frozenset()))
        for op, known in scopes:
            try:
                _check_size_names(op, known)
                op.verify()
            except Error as error:
                problems.setdefault(error.diagnostics[0].message, error.diagnostics[0])
        if problems:
            raise Error(problems.values())

    def check_weights(self) -> None:
        variables = self.variables()
        if missing := [name for name in variables if name not in self.weights]:
            listed = ", ".join(missing[:5]) + (", ..." if len(missing) > 5 else "")
            raise Error(f"{len(missing)} of the program's variables have no value: {listed}")
        for name, expected in variables.items():
            if (found := TensorType.of(self.weights[name])) != expected:
                raise Error(f"the variable '{name}' is {expected}, but its value is {found}")

    def require_one_function(self, tool: str) -> None:
        if len(self.entries) > 1:
            raise Error(f"{tool} takes a program with one function, not {len(self.entries)}")

    def require_straight_line(self, tool: str) -> None:
        """Refuse what `tool` cannot handle: several entry points, control flow and state."""
        self.require_one_function(tool)
        for op in self.ops():
            if op.regions or op.name in (Role.STATE.value, "update_state"):
                raise Error(f"{tool} does not take a program with 'oneflow.{op.name}'", op.source)

    def text(self, locations: bool = False, weights: bool = False) -> str:
        """Print it as MLIR. With `weights`, each variable shows its value as an attribute."""
        return print_functions(self.entries, self.weights if weights else {}, locations)

    def _check_variables(self) -> None:
        first: dict[str, Op] = {}
        for op in (op for op in self.ops() if op.has(Trait.VARIABLE)):
            name = op.attributes["op_name"]
            known = first.setdefault(name, op)
            if not op.result.type.is_static:
                raise Error(f"the variable '{name}' must have a static shape", op.source)
            if known.result.type != op.result.type:
                raise Error(f"the variable '{name}' was declared as {known.result.type}", op.source)
            if known.name != op.name:
                raise Error(f"'{name}' was declared with 'oneflow.{known.name}'", op.source)
        state, updated = self.variables(Role.STATE), set()
        for op in self.ops():
            if op.regions:
                op.verify()
            if op.name not in (Role.STATE.value, "update_state"):
                continue
            name = op.attributes["op_name"]
            if op.parent not in self.entries.values():
                advice = "pass the state in as an operand, and out as a result"
                raise Error(f"'oneflow.{op.name}' cannot be in a region: {advice}", op.source)
            if op.name == "update_state":
                if name not in state:
                    raise Error(f"no 'oneflow.state' declares the state '{name}'", op.source)
                if (given := op.operands[0].type) != state[name]:
                    raise Error(f"the state '{name}' is {state[name]}, not {given}", op.source)
                if (op.parent, name) in updated:
                    raise Error(f"a function can update the state '{name}' only once", op.source)
                updated.add((op.parent, name))


def check_ops(ops: Iterable[Op]) -> None:
    """Complete each op. One error lists all that do not fit their declarations."""
    problems: dict[str, Diagnostic] = {}
    for op in ops:
        try:
            op.complete()
            op.spec.check_result_count(len(op.results))
        except Error as error:
            # A model repeats its layers: the first line for each cause is enough.
            message = f"'oneflow.{op.name}' {error}"
            problems.setdefault(message, Diagnostic(message, op.source))
    if problems:
        raise Error(problems.values())


def _scopes(region: Region, outer: frozenset[str]) -> Iterator[tuple[Op, frozenset[str]]]:
    """Each op, with the sizes that have a value before it."""
    known = outer | names_in(region.input_types)
    for op in region.ops():
        yield op, known
        for inner in op.regions:
            yield from _scopes(inner, known)
        known |= set(op.defined_sizes)


def _check_size_names(op: Op, known: frozenset[str]) -> None:
    if again := known.intersection(op.defined_sizes):
        raise Error(f"'oneflow.{op.name}' defines the size '{min(again)}' again", op.source)
    if unknown := op.size_names - known - set(op.defined_sizes):
        problem = f"uses the size '{min(unknown)}', which no axis of an input has"
        raise Error(f"'oneflow.{op.name}' {problem}", op.source)


def names_in(types: Iterable[TensorType]) -> frozenset[str]:
    """The sizes that an axis gives a value to, by having just that name."""
    return frozenset(size.name for x in types for size in x.formulas if size.name)


def guard_of(op: Op) -> ShapeGuard:
    """Of a `require_size` or a `compare_sizes`."""
    return ShapeGuard(*(op.attributes[x] for x in ("left", "relation", "right")))


def formulas_of(values: Iterable[Value]) -> list[SymExpr]:
    return list(dict.fromkeys(size for value in values for size in value.type.formulas))


def state_of(entry: Region) -> tuple[list[Op], list[Op]]:
    """Its `state` and its `update_state` ops.

    In this order, they follow the inputs and the outputs of the function that it is lowered to.
    """
    ops = entry.ops()
    return [x for x in ops if x.name == "state"], [x for x in ops if x.name == "update_state"]


def attributes_at(op: Op, sizes: Mapping[str, Extent]) -> Attributes:
    return map_attributes(
        lambda x: substituted(x, sizes) if isinstance(x, SymExpr) else x, op.attributes
    )


def number_of_size(attributes: Attributes) -> int | float:
    """What a `size` op gives, once its formula is a number."""
    of, scale, power, dtype = (attributes[x] for x in ("of", "scale", "power", "dtype"))
    if scale == power == 1 and dtype.kind != "f":
        return int(of)
    with np.errstate(all="ignore"):
        return float(scale * np.float64(of) ** power)


def clone_at(
    builder: Builder, ops: Iterable[Op], copies: dict[Value, Value], sizes: Mapping[str, Extent]
) -> None:
    """Add copies of `ops` with a value for these sizes. `copies` gets those in regions too.

    A size that one of the ops defines may be given a number, or another name.
    """
    sizes = dict(sizes)
    for op in ops:
        operands = [copies[x] for x in op.operands]
        test = operands[0].produced_by("compare_sizes") if op.name == "cond" else None
        if test and not test.size_names:
            taken = op.regions[not guard_of(test).holds({})]
            results = _inline_at(builder, taken, operands[1:], sizes, copies)
            copies.update(zip(op.results, results, strict=True))
            for old, new in zip(op.results, results, strict=True):
                pairs = zip(map(str, old.type.sizes), new.type.sizes, strict=True)
                sizes.update(pair for pair in pairs if pair[0] in op.defined_sizes)
            continue
        attributes = attributes_at(op, sizes)
        if op.defined_sizes:
            renamed = (sizes.get(name, name) for name in op.defined_sizes)
            names = tuple(str(x) for x in renamed if not isinstance(x, int))
            if op.name == "define_size" and not names:
                continue
            attributes |= {"defines": names} if op.regions else {"name": names[0]}
        regions = [_region_at(each, sizes, copies) for each in op.regions]
        types = [x.type.at(sizes) for x in op.results]
        new_op = builder.unchecked(
            op.name, operands, types, attributes, op.segments, regions, op.source
        )
        copies.update(zip(op.results, new_op.results, strict=True))
        if op.name == "size" and not new_op.size_names:
            _make_constant(new_op)
        if op.name == "require_size" and not new_op.size_names:
            if not guard_of(new_op).holds({}):
                raise Error(f"the program needs {guard_of(op)}", op.source)
            new_op.erase()
        else:
            new_op.complete()


def _region_at(region: Region, sizes: Mapping[str, Extent], copies: dict[Value, Value]) -> Region:
    """One that cannot take these sizes fails if it runs, as it does with dynamic ones."""
    copy = Region(x.at(sizes) for x in region.input_types)
    try:
        copy.outputs = _inline_at(Builder(copy), region, copy.inputs, sizes, copies)
        if any(not op.size_names.isdisjoint(sizes) for op in region.ops()):
            for op in copy.ops():
                op.verify()
    except (Error, ZeroDivisionError) as error:
        reason = error.diagnostics[0].message if isinstance(error, Error) else "a size is 0"
        own = {name: 0 for op in region.ops() for name in op.defined_sizes}
        return _failing(
            copy.input_types, [x.at({**sizes, **own}) for x in region.output_types], reason
        )
    return copy


def _failing(inputs: Sequence[TensorType], outputs: Sequence[TensorType], reason: str) -> Region:
    builder = Builder(Region(inputs))

    def zeros(like: TensorType) -> Value:
        shape = tuple(max(x, 0) if isinstance(x, int) else x for x in like.sizes)
        return builder.add("constant", [], like.with_shape(*shape), shape=shape, dtype=like.dtype)

    builder.op("require", [zeros(TensorType((), BOOL))], (), reason=reason)
    builder.region.outputs = list(map(zeros, outputs))
    return builder.region


def _inline_at(
    builder: Builder,
    region: Region,
    inputs: Sequence[Value],
    sizes: Mapping[str, Extent],
    copies: dict[Value, Value],
) -> list[Value]:
    copies.update(zip(region.inputs, inputs, strict=True))
    clone_at(builder, region.ops(), copies, sizes)
    return [copies[x] for x in region.outputs]


def _make_constant(size: Op) -> None:
    number, dtype = number_of_size(size.attributes), size.attributes["dtype"]
    is_float = isinstance(number, float)
    value = {
        "is_floating_value": is_float,
        "floating_value" if is_float else "integer_value": number,
    }
    size.name, size.attributes = "constant", {"shape": (), "dtype": dtype, **value}
