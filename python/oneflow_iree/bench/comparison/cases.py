"""Turns models, batches and sequence lengths into the inputs of each case."""

from __future__ import annotations

import re
from collections.abc import Sequence

from oneflow_iree.models import flowvision_models
from oneflow_iree.models.input_specs import parse_shape
from oneflow_iree.models.names import array_file
from oneflow_iree.models.resolve import is_transformer
from oneflow_iree.support.errors import Error

_USUAL_SEQUENCE = 128


def inputs_at_sizes(
    model: str, specs: Sequence[str], batches: Sequence[int], sequences: Sequence[int]
) -> list[tuple[str, ...]]:
    """For each size, the model's `--input`s. A batch replaces the first size of every one."""
    if is_transformer(model):
        if not specs:
            lengths = sequences or [_USUAL_SEQUENCE]
            return [(f"{batch}x{length}",) for batch in batches or [1] for length in lengths]
        if sequences:
            raise Error("--input already gives the sequence length; leave out it or --sequence")
    source, _, name = model.rpartition(":")
    if source == "flowvision" and not specs:
        specs = ["x".join(map(str, flowvision_models.input_shape(name)))]
    if batches and not specs:
        raise Error(f"--batch needs the inputs of '{model}', such as --input 1x3x224x224")
    return [tuple(_with_batch(spec, batch) for spec in specs) for batch in batches] or [
        tuple(specs)
    ]


def _with_batch(spec: str, batch: int) -> str:
    if array_file(spec):
        raise Error(f"--batch cannot change the array in '{spec}'; give a shape in its place")
    shape, _ = parse_shape(spec)
    return re.sub("[0-9]+", str(batch), spec, count=1) if shape else spec
