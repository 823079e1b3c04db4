"""Merges traces that differ only in their numbers into one listing, with formulas for those."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from oneflow_iree.capture.dynamic.fitting import Fitter, ScaledSize
from oneflow_iree.capture.dynamic.samples import Sample
from oneflow_iree.dialect import OPS
from oneflow_iree.dialect.attributes import attribute_items
from oneflow_iree.dialect.ops.comparisons import RELATION_NAMES
from oneflow_iree.dialect.records import Listing, OpRecord
from oneflow_iree.errors import Error
from oneflow_iree.formulas import Extent, Formula
from oneflow_iree.tensor_types import TensorType

# The op that takes as a tensor what another takes as a number.
_WITH_TENSOR = {
    **{f"scalar_{name}": f"broadcast_{name}" for name in ("add", "mul", "div", "fmod", "pow")},
    **{f"scalar_logical_{name}": f"broadcast_{name}" for name in RELATION_NAMES},
    "scalar_floordiv": "floordiv",
    "scalar_truncdiv": "truncdiv",
    "constant": "expand",
}
_NUMBERS = ("int_operand", "float_operand", "integer_value", "floating_value")


def generalize(samples: Sequence[Sample], inputs: Sequence[TensorType], fitter: Fitter) -> Listing:
    """A number that an op computes with is a `ScaledSize`, until `with_size_ops`."""
    first = samples[0].listing
    general = replace(first, ops=[], types=dict(zip(first.inputs, inputs, strict=True)))
    for versions in zip(*(sample.listing.ops for sample in samples), strict=True):
        op = _OpFitter(versions, samples, general, fitter).fit()
        general.ops.append(op)
    return general


class _OpFitter:
    def __init__(
        self,
        versions: Sequence[OpRecord],
        samples: Sequence[Sample],
        general: Listing,
        fitter: Fitter,
    ) -> None:
        self._op = versions[0]
        self._versions = versions
        self._samples = samples
        self._types = general.types
        self._fitter = fitter
        self._operands = [general.types[name] for name in self._op.operands]
        self._sizes = [size for operand in self._operands for size in operand.formulas]

    def fit(self) -> OpRecord:
        attributes = {
            name: self._attribute(name, [version.attributes[name] for version in self._versions])
            for name in self._op.attributes
        }
        op = replace(self._op, attributes=attributes)
        likely = [*self._sizes, *_result_sizes(op, self._operands)]
        for result in op.results:
            types = [sample.listing.types[result] for sample in self._samples]
            axes = zip(*(tensor_type.shape for tensor_type in types), strict=True)
            sizes = [self._integer("a size of its result", values, likely) for values in axes]
            self._types[result] = types[0].with_shape(*sizes)
            self._fitter.learn(sizes)
        return op

    def _attribute(self, name: str, values: Sequence[Any]) -> Any:
        if len(set(map(repr, values))) == 1:
            return values[0]
        what = f"its attribute '{name}'"
        if name in _NUMBERS and self._op.name in _WITH_TENSOR:
            return self._number(what, values)
        if not OPS[self._op.name].attributes[name].takes_formulas:
            raise self._refusal(what, values, "must be constant")
        if isinstance(values[0], tuple):
            return tuple(self._integer(what, x, self._sizes) for x in zip(*values, strict=True))
        return self._integer(what, values, self._sizes)

    def _number(self, what: str, values: Sequence[float]) -> ScaledSize:
        if all(float(value).is_integer() for value in values):
            return ScaledSize(self._integer(what, values, self._sizes))
        is_integer = any(operand.dtype.kind != "f" for operand in self._operands)
        if is_integer or (scaled := self._fitter.real(values)) is None:
            raise self._refusal(what, values)
        return scaled

    def _integer(self, what: str, values: Sequence[float], likely: Sequence[Extent]) -> Extent:
        whole = tuple(map(int, values))
        size = self._fitter.integer(whole, likely, self._op.source)
        if size is None or whole != tuple(values):
            raise self._refusal(what, values)
        return size

    def _refusal(self, what: str, values: Sequence[Any], why: str = "follows no formula") -> Error:
        found = "; ".join(
            f"{x} at {sample}" for x, sample in zip(values, self._samples, strict=True)
        )
        return Error(
            f"'oneflow.{self._op.name}' cannot take dynamic sizes here: {what} {why}, "
            f"and is {found}",
            self._op.source,
        )


def _result_sizes(op: OpRecord, operands: Sequence[TensorType]) -> Iterator[Extent]:
    """Likely ones. Samples could not show how a division rounds, so the op must tell."""
    attributes = op.attributes
    yield from (x for x in attribute_items(attributes) if isinstance(x, Formula))
    if op.name == "concat":
        yield sum(operand.sizes[attributes["axis"]] for operand in operands)
    elif op.name == "slice":
        bounds = zip(attributes["start"], attributes["stop"], attributes["step"], strict=True)
        yield from ((stop - start + step - 1) // step for start, stop, step in bounds)
    elif op.name == "arange":
        kind = "float" if attributes["dtype"].kind == "f" else "integer"
        start, limit, delta = (attributes[f"{kind}_{x}"] for x in ("start", "limit", "delta"))
        start, limit = (int(x) if isinstance(x, float) else x for x in (start, limit))
        yield -((start - limit) // (int(delta) or 1))
    elif op.name == "unfold_tensor":
        size = operands[0].sizes[attributes["dimension"]]
        yield (size - attributes["size"]) // attributes["step"] + 1
    elif op.name.startswith("upsample"):
        scales = [value.as_integer_ratio() for name, value in attributes.items() if "scale" in name]
        pairs = zip(operands[0].sizes[2:], scales, strict=False)
        yield from (size * numerator // denominator for size, (numerator, denominator) in pairs)
    elif "kernel_size" in attributes:
        yield from _window_counts(op, operands[0])


def _window_counts(op: OpRecord, x: TensorType) -> Iterator[Extent]:
    def per_axis(*names: str) -> Sequence[int]:
        given = (op.attributes[name] for name in names if name in op.attributes)
        return next(given, [1] * x.rank)

    is_last = op.attributes.get("data_format") == "channels_last"
    for size, taps, stride, dilation, padding in zip(
        x.sizes[1 if is_last else 2 :],
        op.attributes["kernel_size"],
        per_axis("strides", "stride"),
        per_axis("dilation_rate", "dilation"),
        per_axis("padding_before", "padding"),
        strict=False,
    ):
        reach = 2 * padding - (taps - 1) * dilation - 1
        if op.attributes.get("ceil_mode"):
            reach = min(reach + stride - 1, padding - 1)
        yield (size + reach) // stride + 1


def with_size_ops(general: Listing) -> Listing:
    """Each `ScaledSize` becomes a tensor, and the op that had it one that takes a tensor."""
    ops, types = [], dict(general.types)
    for op in general.ops:
        number = next((x for x in op.attributes.values() if isinstance(x, ScaledSize)), None)
        if number is None:
            ops.append(op)
            continue
        name = f"{op.results[0]}.size"
        types[name] = types[(op.operands or op.results)[0]].with_shape()
        attributes = {**vars(number), "dtype": types[name].dtype}
        ops.append(OpRecord("size", (), (name,), attributes, op.source))
        own = {"expand_shape": op.attributes["shape"]} if op.name == "constant" else {}
        ops.append(
            OpRecord(_WITH_TENSOR[op.name], (*op.operands, name), op.results, own, op.source)
        )
    return replace(general, ops=ops, types=types)
