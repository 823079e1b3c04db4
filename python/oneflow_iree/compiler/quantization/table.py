"""What calibration found, and its file. `docs/int8.md` describes the format."""

from __future__ import annotations

import base64
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oneflow_iree.compiler.quantization.channels import Channels
from oneflow_iree.compiler.quantization.layers import Layer
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName, check_version, decode_text, read_bytes, write_bytes

_FORMAT_VERSION = 2
_FORMAT_NAME = "oneflow-iree calibration table"
_ARRAYS = ("low", "high", "mean", "deviation", "directions")
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Entry:
    ranges: tuple[tuple[float, float], ...]
    """One for each of the layer's activations."""
    weight_digest: str
    channels: Channels | None
    extremes: tuple[tuple[float, float], ...] = ()
    """What calibration saw, if that passes `ranges` and there are no `channels` to tell."""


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

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self._entries = dict(entries)

    @property
    def ranges(self) -> dict[str, tuple[tuple[float, float], ...]]:
        """For each layer, the (low, high) of each input that is not a weight."""
        return {name: entry.ranges for name, entry in self._entries.items()}

    def save(self, path: PathName) -> None:
        layers = {name: _to_json(entry) for name, entry in self._entries.items()}
        version = _FORMAT_VERSION if any(x.extremes for x in self._entries.values()) else 1
        stored = {"format": _FORMAT_NAME, "version": version, "layers": layers}
        write_bytes(path, json.dumps(stored, indent=1).encode() + b"\n")

    @classmethod
    def load(cls, path: PathName) -> CalibrationTable:
        text = decode_text(read_bytes(path), path)
        try:
            stored = json.loads(text, object_pairs_hook=_without_repeats)
            if stored["format"] != _FORMAT_NAME:
                raise ValueError(f"its format is {stored['format']!r}")
            check_version(path, stored["version"], _FORMAT_VERSION)
            return cls({name: _from_json(entry) for name, entry in stored["layers"].items()})
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise Error(f"{path} is not a calibration table, or is damaged: {cause}") from error


def entries_for(
    table: CalibrationTable, layers: Sequence[Layer], excluded: Collection[str]
) -> dict[str, Entry]:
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


def _fits(entry: Entry, layer: Layer) -> bool:
    channels = layer.weight.channels if layer.weight else 0
    return (
        entry.weight_digest == layer.weight_digest
        and len(entry.ranges) == len(layer.activations)
        and len(entry.extremes) in (0, len(entry.ranges))
        and (len(entry.channels.mean) if entry.channels else 0) == channels
    )


def _to_json(entry: Entry) -> dict[str, Any]:
    stored: dict[str, Any] = {"ranges": entry.ranges}
    if entry.extremes:
        stored["extremes"] = entry.extremes
    if entry.channels:
        arrays = {name: getattr(entry.channels, name).astype("<f4").tobytes() for name in _ARRAYS}
        texts = {name: base64.b64encode(content).decode() for name, content in arrays.items()}
        stored |= {
            "weight": entry.weight_digest,
            "channels": {"rows": entry.channels.rows, **texts},
        }
    return stored


def _from_json(stored: dict[str, Any]) -> Entry:
    ranges = tuple(map(checked_range, stored["ranges"]))
    if "channels" not in stored:
        return Entry(ranges, "", None, tuple(map(checked_range, stored.get("extremes", ()))))
    rows = stored["channels"]["rows"]
    contents = (base64.b64decode(stored["channels"][name], validate=True) for name in _ARRAYS)
    low, high, mean, deviation, directions = (np.frombuffer(x, "<f4") for x in contents)
    arrays = (low, high, mean, deviation, directions.reshape(len(low), -1))
    is_whole = all(len(x) == len(low) and np.isfinite(x).all() for x in arrays)
    if not (is_whole and isinstance(rows, int) and rows > 0 and (low <= high).all()):
        raise ValueError("the statistics of a layer's channels are not valid")
    return Entry(ranges, stored["weight"], Channels(rows, *arrays))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"it has {key!r} twice")
        found[key] = value
    return found
