"""Runs the float model, compiled so that it returns each layer's inputs, over the batches."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np

from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.compiler.quantization.channels import ChannelObserver
from oneflow_iree.compiler.quantization.collectors import Collector, MinMax
from oneflow_iree.compiler.quantization.editing import Editor
from oneflow_iree.compiler.quantization.layers import Layer, summed_axis
from oneflow_iree.compiler.quantization.sources import Source, Sources
from oneflow_iree.compiler.quantization.table import CalibrationTable, Entry, checked_range
from oneflow_iree.compiler.specialization import Specialization
from oneflow_iree.ir.types import Array
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.transforms.rewrite import permuted


def calibrate(
    sources: Sources,
    batches: Iterable[Arguments],
    new_collector: Callable[[], Collector],
    excluded: Collection[str],
) -> CalibrationTable:
    """Excluded layers are calibrated too where they can be, so that the table suits any choice."""
    layers = [layer for layer in sources.first.layers if not layer.obstacle]
    watchers = {layer.name: _Watcher(layer, new_collector) for layer in layers}
    probes = {sources.first: _Probe.of(sources, sources.first)}
    with progress.step("Calibrating"):
        for number, batch in enumerate(batches):
            source = sources.admitting(batch.signature)
            probe = probes[source] = probes.get(source) or _Probe.of(sources, source)
            results = probe.variant.call(batch.arrays)
            for name, activation, position in probe.taps:
                if name not in watchers or watchers[name].observe(activation, results[position]):
                    continue
                if name not in excluded:
                    raise Error(
                        f"calibration batch {number} gives the layer '{name}' a NaN or an "
                        "infinity; leave that batch out, or exclude the layer"
                    )
                del watchers[name]
        if unseen := [name for name, x in watchers.items() if not (x.is_used or name in excluded)]:
            raise Error(f"the calibration data is empty for the layer '{unseen[0]}'")
        return CalibrationTable({name: x.entry() for name, x in watchers.items() if x.is_used})


@dataclass(frozen=True)
class _Probe:
    variant: Specialization
    taps: list[tuple[str, int, int]]
    """A layer, which of its activations, and which output holds it with its channels last."""

    @classmethod
    def of(cls, sources: Sources, source: Source) -> _Probe:
        editor = Editor(source.listing)
        for op in source.listing.ops:
            editor.keep(op)
        positions: dict[tuple[str, int], int] = {}
        taps = []
        for layer in (layer for layer in source.layers if not layer.obstacle):
            for activation, operand in enumerate(layer.activations):
                for op in layer.ops:
                    key = (op.operands[operand], summed_axis(op, operand) if layer.weight else -1)
                    taps.append((layer.name, activation, positions.setdefault(key, len(positions))))
        editor.outputs = [_with_axis_last(editor, *key) for key in positions]
        return cls(sources.compile_flat(editor.program()), taps)


def _with_axis_last(editor: Editor, x: str, axis: int) -> str:
    order = list(range(editor.types[x].rank))
    order.append(order.pop(axis))
    return editor.add("transpose", [x], permuted(editor.types[x], order), perm=tuple(order))


class _Watcher:
    def __init__(self, layer: Layer, new_collector: Callable[[], Collector]) -> None:
        self.is_used = False
        self._layer = layer
        self._collectors = [new_collector() for _ in layer.activations]
        self._extremes = [MinMax() for _ in layer.activations]
        self._channels = ChannelObserver(layer.weight.channels) if layer.weight else None
        if not all(hasattr(self._collectors[0], name) for name in ("observe", "range")):
            kind = type(self._collectors[0]).__name__
            raise Error(
                f"a collector needs the methods observe(values) and range(); {kind} lacks one"
            )

    def observe(self, activation: int, values: Array) -> bool:
        """False if the values are not finite."""
        if not np.isfinite(values).all():
            return False
        if values.size:
            self.is_used = True
            values.flags.writeable = False  # Other layers see them too.
            self._collectors[activation].observe(values)
            if self._channels:
                self._channels.observe(values.reshape(-1, values.shape[-1]))
            else:
                self._extremes[activation].observe(values)
        return True

    def entry(self) -> Entry:
        given = [collector.range() for collector in self._collectors]
        try:
            ranges = tuple(map(checked_range, given))
        except ValueError as error:
            raise Error(
                f"the collector of the layer '{self._layer.name}' is wrong: {error}"
            ) from None
        channels = self._channels.result() if self._channels else None
        seen = ranges if channels else tuple(x.range() for x in self._extremes)
        return Entry(ranges, self._layer.weight_digest, channels, () if seen == ranges else seen)
