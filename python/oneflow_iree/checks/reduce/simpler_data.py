"""Candidates with the same ops on simpler data: no weights, smaller shapes, rounder numbers."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from oneflow_iree.checks.example import Example
from oneflow_iree.ir.records import OpRecord
from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error

_SMALL_SIZES = (1, 2, 4, 8, 16)
_DRAWS = 3
_SIZE_ATTRIBUTES = (
    *("shape", "expand_shape", "size", "output_size", "stop", "length", "k", "depth"),
    *("rows", "cols"),
)


def with_made_up_values(example: Example) -> Iterator[Example]:
    """The reproducers go to other people, who need not see the user's weights and inputs."""
    for seed in range(_DRAWS):
        rng = np.random.default_rng(seed)
        sources = {name: _made_up(value, rng) for name, value in _sources(example).items()}
        if example.is_from_eager:
            yield from _run_again(example, sources, lambda op: op)
        else:
            listing = replace(example.listing, weights=_weights(example, sources))
            yield replace(example, listing=listing, values={**example.values, **sources})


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
    """Many faults care for neither weights nor sizes, and this finds that out in one trial."""
    for plain in with_weights_as_inputs(example):
        yield from itertools.islice(with_all_sizes_capped(plain), 1)


def with_weights_as_inputs(example: Example) -> Iterator[Example]:
    listing = example.listing
    if variables := [op.results[0] for op in listing.ops if op.name == "variable"]:
        inputs = [*listing.inputs, *variables]
        yield replace(example, listing=replace(listing, inputs=inputs, ops=example.ops, weights={}))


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
        rounded = {name: _rounded(value, decimals) for name, value in sources.items()}
        if all(np.array_equal(rounded[x], sources[x], equal_nan=True) for x in sources):
            return
        yield from _run_again(example, rounded, lambda op: op)


def _rounded(array: Array, decimals: int) -> Array:
    if array.dtype.kind != "f":
        return array
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = np.round(array, decimals) + array.dtype.type(0)  # Adding 0 makes -0.0 into 0.0.
    return np.where(np.isfinite(rounded), rounded, array)


def _sources(example: Example) -> dict[str, Array]:
    variables = (op.results[0] for op in example.listing.ops if op.name == "variable")
    return {name: example.values[name] for name in (*example.listing.inputs, *variables)}


def _weights(example: Example, sources: Mapping[str, Array]) -> dict[str, Array]:
    variables = (op for op in example.listing.ops if op.name == "variable")
    return {op.attributes["op_name"]: sources[op.results[0]] for op in variables}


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

    def resize(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(resize, value))
        return sizes.get(value, value) if isinstance(value, int) else value

    def adapt(op: OpRecord) -> OpRecord:
        changed = {key: resize(x) for key, x in op.attributes.items() if key in _SIZE_ATTRIBUTES}
        return replace(op, attributes={**op.attributes, **changed})

    sources = {name: cut(value) for name, value in _sources(example).items()}
    yield from _run_again(example, sources, adapt)


def _run_again(
    example: Example, sources: Mapping[str, Array], adapt: Callable[[OpRecord], OpRecord]
) -> Iterator[Example]:
    """Eager works out the new types and values, and turns down what does not fit together."""
    listing = example.listing
    changed = replace(
        listing, ops=list(map(adapt, listing.ops)), weights=_weights(example, sources)
    )
    candidate = None
    with suppress(Error):
        candidate = Example.of(changed, [sources[name] for name in listing.inputs])
    if candidate and not _has_degenerated(example, candidate):
        yield candidate


def _has_degenerated(before: Example, after: Example) -> bool:
    """New NaNs, infinities or empty tensors would show other differences than the one sought."""

    def is_ordinary(array: Array) -> bool:
        return bool(array.size and np.isfinite(array).all())

    return any(
        is_ordinary(before.values[name]) and not is_ordinary(value)
        for name, value in after.values.items()
    )
