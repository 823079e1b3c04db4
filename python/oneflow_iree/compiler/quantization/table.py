"""What calibration found, and its file. `docs/int8.md` describes the format."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName, check_version, decode_text, read_bytes, write_bytes
from oneflow_iree.transforms.quantization.layers import Layer
from oneflow_iree.transforms.quantization.plans import Calibration, Channels

_FORMAT_VERSION = 2
_FORMAT_NAME = "oneflow-iree calibration table"
_ARRAYS = ("low", "high", "mean", "deviation", "directions")
_LARGEST = float(np.finfo(np.float32).max)


class _StoredChannels(msgspec.Struct):
    """Each array is little-endian float32."""

    rows: Annotated[int, msgspec.Meta(gt=0)]
    low: bytes
    high: bytes
    mean: bytes
    deviation: bytes
    directions: bytes


class _StoredLayer(msgspec.Struct, omit_defaults=True):
    """Users may edit the ranges, so `checked_range` says what is wrong with one."""

    ranges: tuple[Any, ...]
    extremes: list[Any] = msgspec.field(default_factory=list)
    weight: str = ""
    channels: _StoredChannels | None = None


class _Header(msgspec.Struct):
    format: str
    version: Any


class _StoredTable(_Header):
    layers: dict[str, _StoredLayer]


def checked_range(given: Any) -> tuple[float, float]:
    try:
        low, high = map(float, given)
    except (TypeError, ValueError, OverflowError):
        low, high = np.nan, np.nan
    if not -_LARGEST <= low <= high <= _LARGEST:
        raise ValueError(f"a range is two finite numbers, the lower first, not {given!r}")
    return low, high


class CalibrationTable:
    """The ranges and statistics of each layer's inputs."""

    def __init__(self, entries: Mapping[str, Calibration]) -> None:
        self._entries = dict(entries)

    @property
    def ranges(self) -> dict[str, tuple[tuple[float, float], ...]]:
        """For each layer, the (low, high) of each input that is not a weight."""
        return {name: entry.ranges for name, entry in self._entries.items()}

    def save(self, path: PathName) -> None:
        layers = {name: _to_stored(entry) for name, entry in self._entries.items()}
        version = _FORMAT_VERSION if any(x.extremes for x in self._entries.values()) else 1
        stored = msgspec.to_builtins(_StoredTable(_FORMAT_NAME, version, layers))
        write_bytes(path, json.dumps(stored, indent=1).encode() + b"\n")

    @classmethod
    def load(cls, path: PathName) -> CalibrationTable:
        text = decode_text(read_bytes(path), path)
        try:
            # msgspec's own parser would take the last of two layers with one name.
            content = json.loads(text, object_pairs_hook=_without_repeats)
            header = msgspec.convert(content, _Header)
            if header.format != _FORMAT_NAME:
                raise ValueError(f"its format is {header.format!r}")
            check_version(path, header.version, _FORMAT_VERSION)
            layers = msgspec.convert(content, _StoredTable).layers
            return cls({name: _from_stored(layer) for name, layer in layers.items()})
        except (msgspec.ValidationError, RecursionError, ValueError) as error:
            raise Error(f"{path} is not a calibration table, or is damaged: {error}") from error


def entries_for(
    table: CalibrationTable, layers: Sequence[Layer], excluded: Collection[str]
) -> dict[str, Calibration]:
    """The entry of each layer that may be quantised. A table of another model is refused."""
    entries = table._entries
    wanted = [layer for layer in layers if not layer.obstacle and layer.name not in excluded]
    problems = [f"it lacks the layer '{x.name}'" for x in wanted if x.name not in entries]
    known = {layer.name for layer in layers}
    problems += [f"the model has no layer '{name}'" for name in entries if name not in known]
    problems += [
        f"the layer '{layer.name}' has other weights or inputs"
        for layer in wanted
        if layer.name in entries and not _fits(entries[layer.name], layer)
    ]
    if problems:
        more = f" (and {len(problems) - 1} more)" if problems[1:] else ""
        raise Error(
            f"the calibration table does not fit the model: {problems[0]}{more}; calibrate again"
        )
    return {layer.name: entries[layer.name] for layer in wanted}


def _fits(entry: Calibration, layer: Layer) -> bool:
    channels = layer.weight.channels if layer.weight else 0
    return (
        entry.weight_digest == layer.weight_digest
        and len(entry.ranges) == len(layer.activations)
        and len(entry.extremes) in (0, len(entry.ranges))
        and (len(entry.channels.mean) if entry.channels else 0) == channels
    )


def _to_stored(entry: Calibration) -> _StoredLayer:
    if not entry.channels:
        return _StoredLayer(entry.ranges, list(entry.extremes))
    arrays = (getattr(entry.channels, name).astype("<f4").tobytes() for name in _ARRAYS)
    channels = _StoredChannels(entry.channels.rows, *arrays)
    return _StoredLayer(entry.ranges, weight=entry.weight_digest, channels=channels)


def _from_stored(stored: _StoredLayer) -> Calibration:
    ranges = tuple(map(checked_range, stored.ranges))
    if not stored.channels:
        return Calibration(ranges, "", None, tuple(map(checked_range, stored.extremes)))
    low, high, *rest = (np.frombuffer(getattr(stored.channels, x), "<f4") for x in _ARRAYS)
    arrays = (low, high, *rest[:-1], rest[-1].reshape(len(low), -1))
    if not all(len(x) == len(low) and np.isfinite(x).all() for x in arrays) or (low > high).any():
        raise ValueError("the statistics of a layer's channels are not valid")
    return Calibration(ranges, stored.weight, Channels(stored.channels.rows, *arrays))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"it has {key!r} twice")
        found[key] = value
    return found
