"""Makes `cond`, `while` and `scan` ops of the ops that a trace has marked as their regions.

A branch or a loop's body may use any tensor from outside, as a Python closure does. A region may
not, so each such tensor becomes one more operand. A weight is read again inside instead, where the
passes can lay it out.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from oneflow_iree.ir import Builder, Op, Region, Trait, Value
from oneflow_iree.support.errors import Error


@dataclass
class _Scope:
    region: Region
    values: dict[Value, Value]
    """The copy here of each value of the flat trace."""
    captured: dict[Value, Value] = field(default_factory=dict)
    """The input that stands for each value of the scope around it."""
    closed: list[_Scope] = field(default_factory=list)
    """The regions of the op that comes next."""


def with_regions(flat: Region) -> tuple[Region, dict[int, Region]]:
    """Also gives each region by the number that `enter_region` has for it."""
    scopes, numbered = [_new_scope(flat.inputs)], {}
    for op in flat.ops():
        if op.name == "enter_region":
            scopes.append(_new_scope(op.results))
            numbered[op.attributes["number"]] = scopes[-1].region
        elif op.name == "leave_region":
            scopes[-1].region.outputs = [_in_scope(scopes, x, op) for x in op.operands]
            scopes[-2].closed.append(scopes.pop())
        elif op.name == "close_regions":
            _close(scopes, op)
        elif not op.has(Trait.VARIABLE):
            _copy(scopes, op)
        elif len(scopes) == 1:
            _in_scope(scopes, op.result, op)
    (root,) = scopes
    end = Op("return", {}, flat.ops()[-1].source)
    root.region.outputs = [_in_scope(scopes, x, end) for x in flat.outputs]
    return root.region, numbered


def _new_scope(inputs: list[Value]) -> _Scope:
    region = Region(x.type for x in inputs)
    return _Scope(region, dict(zip(inputs, region.inputs, strict=True)))


def _copy(scopes: list[_Scope], op: Op) -> None:
    for operand in op.operands:
        _in_scope(scopes, operand, op)
    Builder(scopes[-1].region).clone(op, scopes[-1].values)


def _in_scope(scopes: list[_Scope], value: Value, user: Op) -> Value:
    scope, op = scopes[-1], value.producer
    if value in scope.values:
        return scope.values[value]
    is_outside = len(scopes) > 1 and (
        value.produced_by("state") or any(value in x.values for x in scopes)
    )
    if op and (op.name == "variable" or (op.name == "state" and len(scopes) == 1)):
        _copy(scopes, op)
    elif is_outside:
        outer = _in_scope(scopes[:-1], value, user)
        scope.values[value] = scope.captured.setdefault(outer, Value(value.type))
    elif op and op.has(Trait.VIEW):  # It was taken again after a write, inside another region.
        _copy(scopes, op)
    else:
        raise Error(
            "this uses a tensor from inside a branch or a loop's body; return it from there",
            user.source,
        )
    return scope.values[value]


def _close(scopes: list[_Scope], op: Op) -> None:
    scope = scopes[-1]
    inner, scope.closed = scope.closed, []
    captured = list(dict.fromkeys(x for each in inner for x in each.captured))
    for each in inner:
        each.region.inputs += (each.captured.get(x) or Value(x.type) for x in captured)
    operands = [*(_in_scope(scopes, x, op) for x in op.operands), *captured]
    name, types = op.attributes["name"], [x.type for x in op.results]
    regions, settings = [each.region for each in inner], op.attributes["settings"]
    made = Builder(scope.region, source=op.source).op(name, operands, types, regions, **settings)
    scope.values.update(zip(op.results, made.results, strict=True))
