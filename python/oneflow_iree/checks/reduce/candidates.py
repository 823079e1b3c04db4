"""Simpler versions of a failing example, the most promising first.

Some have fewer ops, outputs or inputs. Others have the same ops on simpler data: no weights,
smaller shapes or rounder numbers.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from oneflow_iree.checks.example import Example
from oneflow_iree.checks.reduce.regions import retype
from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.attributes import map_attributes
from oneflow_iree.ir.operations import backward_slice
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support.errors import Error

_SMALL_WINDOW = 8
_SMALL_SIZES = (1, 2, 4, 8, 16)
_DRAWS = 3
_SIZE_ATTRIBUTES = (
    *("shape", "expand_shape", "size", "output_size", "stop", "length", "k", "depth"),
    *("rows", "cols"),
)


def small_parts(example: Example) -> Iterator[Example]:
    """One op of each kind, then each few neighbours.

    They suit a hang: a candidate that passes ends soon, while one that fails takes its whole time
    limit, so it pays to try many small ones before a large one.
    """
    ops = example.ops
    yield from _parts(example, [*_one_of_each_kind(ops), *_windows(ops, _SMALL_WINDOW)])


def with_fewer_ops(example: Example) -> Iterator[Example]:
    """If none of them fails, no single op can go."""
    ops, widths = example.ops, []
    width = len(ops)
    while width > 1:
        width = (width + 1) // 2
        widths.append(width)
    # Most faults need one op, and a model has few kinds of op. Halving is faster for many kinds.
    if len(singles := _one_of_each_kind(ops)) <= 2 * len(widths):
        yield from _parts(example, singles)
    for width in widths[:2]:
        yield from _parts(example, _windows(ops, width))
    for width in widths:
        starts = reversed(range(0, len(ops), width))
        yield from _parts(example, (ops[:start] + ops[start + width :] for start in starts))


def _parts(example: Example, choices: Iterable[Sequence[Op]]) -> Iterator[Example]:
    return (example.part(ops) for ops in choices if 0 < len(ops) < len(example.ops))


def _one_of_each_kind(ops: Sequence[Op]) -> list[Sequence[Op]]:
    first = {op.name: op for op in reversed(ops)}
    return [[op] for op in ops if first[op.name] is op]


def _windows(ops: Sequence[Op], width: int) -> list[Sequence[Op]]:
    """They overlap, so that ops which fail only together are together in one of them."""
    last = max(len(ops) - width, 0)
    return [ops[start : start + width] for start in (*range(0, last, (width + 1) // 2), last)]


def with_fewer_outputs(example: Example) -> Iterator[Example]:
    graph, outputs = example.graph, example.graph.outputs
    alone = [[x] for x in outputs] if len(outputs) > 1 else []
    without = [outputs[:i] + outputs[i + 1 :] for i in range(len(outputs)) if len(outputs) > 2]
    only_state: list[list[Value]] = [[]] if outputs and graph.state_names else []
    for kept in only_state + alone + without:
        yield example.subgraph(graph.inputs, backward_slice(graph.body.ops(), kept), kept)


def without_unused_inputs(example: Example) -> Iterator[Example]:
    graph = example.graph
    if len(used := [x for x in graph.inputs if x.is_used]) < len(graph.inputs):
        yield example.subgraph(used, graph.body.ops(), graph.outputs)


def with_made_up_values(example: Example) -> Iterator[Example]:
    """The reproducers go to other people, who need not see the user's weights and inputs."""
    for seed in range(_DRAWS):
        rng = np.random.default_rng(seed)
        sources = {x: _made_up(array, rng) for x, array in _sources(example).items()}
        if example.is_from_eager:
            yield from _run_again(example, sources)
        else:
            yield example.with_values(sources)


def _made_up(array: Array, rng: np.random.Generator) -> Array:
    """Only the rough range stays, and what is not finite. Indices stay valid."""
    finite = array[np.isfinite(array)]
    if array.dtype.kind == "b":
        return np.asarray(rng.random(array.shape) < 0.5)
    if not finite.size:
        return array
    if array.dtype.kind != "f":
        low, high = min(finite.min(), 0), max(finite.max(), 0)
        return np.asarray(rng.integers(low, high, array.shape, array.dtype, endpoint=True))
    _, exponent = np.frexp(np.abs(finite).max())
    shares = rng.uniform(-int(finite.min() < 0), int(finite.max() > 0), array.shape)
    with np.errstate(over="ignore"):
        return np.where(np.isfinite(array), np.ldexp(shares, exponent), array).astype(array.dtype)


def simplest(example: Example) -> Iterator[Example]:
    """Many faults care for neither weights nor sizes, and this finds that out in one attempt."""
    for plain in with_weights_as_inputs(example):
        yield from itertools.islice(with_all_sizes_capped(plain), 1)


def with_weights_as_inputs(example: Example) -> Iterator[Example]:
    graph = example.graph
    if outer := [op for op in example.variables if op.parent is graph.body]:
        inputs = [*graph.inputs, *(op.result for op in outer)]
        yield example.subgraph(inputs, example.ops, graph.outputs)


def with_all_sizes_capped(example: Example) -> Iterator[Example]:
    sizes = _sizes(example)
    for cap in _SMALL_SIZES:
        if smaller := {size: cap for size in sizes if size > cap}:
            yield from _resized(example, smaller)


def with_one_size_smaller(example: Example) -> Iterator[Example]:
    """Axes of one size shrink together, since they mostly must agree; failing that, by position."""
    for size in _sizes(example):
        for new in sorted({x for x in (*_SMALL_SIZES, size // 2) if 0 < x < size}):
            yield from _resized(example, {size: new})
    for size in _sizes(example):
        sources = _sources(example).values()
        axes = {axis for x in sources for axis, each in enumerate(x.shape) if each == size}
        for axis in sorted(axes) if len(axes) > 1 and size > 1 else ():
            yield from _resized(example, {size: 1}, axis)


def with_rounder_numbers(example: Example) -> Iterator[Example]:
    for decimals in range(3):
        sources = _sources(example)
        rounded = {x: _rounded(array, decimals) for x, array in sources.items()}
        if all(np.array_equal(rounded[x], sources[x], equal_nan=True) for x in sources):
            return
        yield from _run_again(example, rounded)


def _rounded(array: Array, decimals: int) -> Array:
    if array.dtype.kind != "f":
        return array
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = np.round(array, decimals) + array.dtype.type(0)  # Adding 0 makes -0.0 into 0.0.
    return np.where(np.isfinite(rounded), rounded, array)


def _sources(example: Example) -> dict[Value, Array]:
    """The inputs, and then the weights."""
    variables = (op.result for op in example.variables)
    return {x: example.values[x] for x in (*example.graph.inputs, *variables)}


def _sizes(example: Example) -> list[int]:
    return sorted({size for x in _sources(example).values() for size in x.shape}, reverse=True)


def _resized(
    example: Example, sizes: Mapping[int, int], only_axis: int | None = None
) -> Iterator[Example]:
    def cut(array: Array) -> Array:
        for axis, size in enumerate(array.shape):
            if size in sizes and only_axis in (None, axis):
                array = array.take(range(sizes[size]), axis)
        if array.dtype.kind == "i" and array.size:
            # They may be indices into an axis that shrinks.
            largest = int(np.abs(array.astype(np.float64)).max())
            if bounds := [new for old, new in sizes.items() if new <= largest < old]:
                return np.asarray(np.fmod(array, min(bounds)), array.dtype)
        return array

    def resize(attribute: object) -> object:
        return sizes.get(attribute, attribute) if isinstance(attribute, int) else attribute

    return _run_again(example, {x: cut(array) for x, array in _sources(example).items()}, resize)


def _run_again(
    example: Example,
    sources: Mapping[Value, Array],
    resize: Callable[[object], object] = lambda size: size,
) -> Iterator[Example]:
    """Eager works out the new types and values, and turns down what does not fit together."""
    changed = example.with_values(sources)
    graph = changed.graph.copy()
    for op in graph.ops():
        sizes = {key: x for key, x in op.attributes.items() if key in _SIZE_ATTRIBUTES}
        op.attributes |= map_attributes(resize, sizes)
    try:
        if graph.formulas() or any(op.regions for op in graph.ops()):
            retype(graph, [TensorType.of(x) for x in changed.inputs])
        candidate = Example.of(graph, changed.inputs, example.most_steps)
    except Error:
        return
    # New NaNs, infinities or empty tensors would show other differences than the one sought.
    before, after = map(_outer_arrays, (example, candidate))
    if all(_is_ordinary(y) or not _is_ordinary(x) for x, y in zip(before, after, strict=False)):
        yield candidate


def _outer_arrays(example: Example) -> list[Array]:
    results = (x for op in example.graph.body.ops() for x in op.results)
    return [example.values[x] for x in (*example.graph.inputs, *results)]


def _is_ordinary(array: Array) -> bool:
    return bool(array.size and np.isfinite(array).all())
