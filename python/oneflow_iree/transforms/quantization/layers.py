"""Finds the matmuls and convolutions of a graph, and names them. Saved tables use the names."""

from __future__ import annotations

import fnmatch
import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import TypeAlias

import numpy as np

from oneflow_iree.ir import Graph, Op, Trait, Value
from oneflow_iree.ir.types import FLOAT32, Array
from oneflow_iree.ops.int8 import LONGEST_SUM
from oneflow_iree.support.errors import Error

Pattern: TypeAlias = "str | re.Pattern[str]"


def summed_axis(op: Op, operand: int) -> int:
    """The axis of an operand that the op sums over: its channels."""
    if op.name == "conv":
        return -1 if op.attributes["data_format"] == "channels_last" else 1
    is_last = op.attributes["transpose_b"] if operand else not op.attributes["transpose_a"]
    return -1 if is_last else -2


@dataclass(frozen=True)
class Weight:
    operand: int
    array: Array
    """With its summed axis moved to the end."""
    groups: int
    is_kernel: bool

    @property
    def channels(self) -> int:
        return self.groups * self.array.shape[-1]

    @property
    def blocks(self) -> Array:
        """As [groups, outputs of a group, taps of the kernel, channels of a group]."""
        outputs = self.array.shape[0] if self.is_kernel else self.array[..., 0].size
        return self.array.reshape(self.groups, outputs // self.groups, -1, self.array.shape[-1])


@dataclass
class Layer:
    """A matmul of two activations, or all the ops that apply one weight."""

    name: str
    weight: Weight | None
    ops: list[Op] = field(default_factory=list)
    obstacle: str = ""
    """Why it has to stay in float, if it does."""

    @property
    def activations(self) -> list[int]:
        """The operands that are computed, and so need calibrating."""
        return [1 - self.weight.operand] if self.weight else [0, 1]

    @cached_property
    def weight_digest(self) -> str:
        if not self.weight:
            return ""
        array = self.weight.array
        return hashlib.sha256(str(array.shape).encode() + array.tobytes()).hexdigest()[:16]

    def matches(self, pattern: Pattern) -> bool:
        """By its name, or by that of any module that holds it."""
        paths = {self.name, *(op.source.module_path for op in self.ops)} - {""}
        names = {x for path in paths for x in accumulate(path.split("."), "{}.{}".format)}
        if isinstance(pattern, str):
            return pattern in names or any(fnmatch.fnmatchcase(x, pattern) for x in names)
        return any(map(pattern.fullmatch, names))


def find_layers(graph: Graph) -> list[Layer]:
    layers: dict[object, Layer] = {}
    taken: set[str] = set()
    of_attention = _attention_matmuls(graph)
    for op in graph.ops():
        if op.name not in ("matmul", "conv"):
            continue
        variable, weight = _weight_of(graph, op)
        key: object = op
        if weight:
            axis, alpha = summed_axis(op, weight.operand), op.attributes.get("alpha")
            key = (variable, weight.operand, axis, weight.groups, weight.is_kernel, alpha)
        if key not in layers:
            name = unused_name(_name_for(op, variable), taken)
            layers[key] = Layer(name, weight, obstacle=_obstacle(op, weight))
            if weight is None and op in of_attention:
                layers[key].obstacle = layers[key].obstacle or "attention is faster in float"
        layers[key].ops.append(op)
    return list(layers.values())


def _attention_matmuls(graph: Graph) -> set[Op]:
    """Those that take a softmax's result, and those that its scores come from."""
    sources: dict[Value, list[Op]] = {}
    """The matmul that a value is the scores or the probabilities of, if any."""
    probabilities: set[Value] = set()
    found: set[Op] = set()
    for op in graph.ops():
        is_moved = op.has(Trait.RESHAPE) or op.name in ("transpose", "expand", "cast", "identity")
        if op.name == "matmul":
            if taken := probabilities.intersection(op.operands):
                found.update([op], *(sources[x] for x in taken))
            sources[op.result] = [op]
        elif is_moved or op.name == "softmax" or op.has(Trait.ELEMENTWISE):
            sources[op.result] = next(filter(None, map(sources.get, op.operands)), [])
            if op.name == "softmax" or probabilities.intersection(op.operands):
                probabilities.add(op.result)
    return found


def matching(layers: Sequence[Layer], patterns: Iterable[Pattern]) -> set[str]:
    names: set[str] = set()
    for pattern in patterns:
        found = {layer.name for layer in layers if layer.matches(pattern)}
        if not found:
            shown = ", ".join(layer.name for layer in layers[:8]) + ", ..." * (len(layers) > 8)
            raise Error(f"cannot exclude {pattern!r}: it matches none of the layers ({shown})")
        names |= found
    return names


def unused_name(stem: str, taken: set[str]) -> str:
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}#{number}"
    taken.add(name)
    return name


def _weight_of(graph: Graph, op: Op) -> tuple[str, Weight] | tuple[None, None]:
    is_convolution = op.name == "conv"
    for operand in (1,) if is_convolution else (1, 0):
        if variable := op.operands[operand].produced_by("variable"):
            name = variable.attributes["op_name"]
            array = np.moveaxis(graph.weights[name], summed_axis(op, operand), -1)
            return name, Weight(operand, array, op.attributes.get("groups", 1), is_convolution)
    return None, None


def _name_for(op: Op, variable: str | None) -> str:
    path = op.source.module_path
    if variable is None:
        return f"{path}.{op.name}".removeprefix(".")
    if path and not variable.startswith(f"{path}."):
        return path  # The weight is tied to another module's.
    return re.sub(r"(\.weight)?(#\d+)?$", "", variable, count=1)


def _obstacle(op: Op, weight: Weight | None) -> str:
    first = op.operands[0].type
    if first.dtype != FLOAT32:
        return f"it is {first.dtype}, not float32"
    if weight is None and op.name == "conv":
        return "its weight is computed"
    if weight and not (weight.array.size and np.isfinite(weight.array).all()):
        return "its weight is empty or not finite"
    length = weight.blocks[0, 0].size if weight else first.shape[summed_axis(op, 0)]
    return f"a sum of {length} products could overflow int32" if length > LONGEST_SUM else ""
