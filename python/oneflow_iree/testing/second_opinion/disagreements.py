"""Tells how the two frameworks disagree on a case, and whose result the case asks of us."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from oneflow_iree.checks.compare import Tolerance, compare
from oneflow_iree.ir.types import Array
from oneflow_iree.testing.cases import Case
from oneflow_iree.testing.inputs import generator_for, with_values
from oneflow_iree.testing.second_opinion.answers import Answer

KINDS = ("values", "dtype", "shape", "count", "OneFlow fails", "PyTorch fails", "expected")
"""With "expected", PyTorch differs from the case's `expected=` where it does not from OneFlow."""
SIDES = ("OneFlow", "PyTorch", "neither")


@dataclass(frozen=True)
class Disagreement:
    kind: str
    follows: str
    detail: str


def disagreements(case: Case, oneflow: Answer, pytorch: Answer) -> list[Disagreement]:
    """At most one of each kind."""
    tolerance = case.tolerance
    between = _differences(pytorch, oneflow, tolerance)
    if case.expected is None:
        return [Disagreement(kind, "OneFlow", detail) for kind, detail in between.items()]
    expected = _expected(case)
    unlike_pytorch = _differences(pytorch, expected, tolerance)
    unlike_oneflow = _differences(expected, oneflow, tolerance)
    found = []
    for kind, detail in between.items():
        if kind not in unlike_pytorch:
            found.append(Disagreement(kind, "PyTorch", detail))
        else:
            is_neither = kind in unlike_oneflow or (pytorch.failure and unlike_oneflow)
            found.append(Disagreement(kind, "neither" if is_neither else "OneFlow", detail))
    if others := [detail for kind, detail in unlike_pytorch.items() if kind not in between]:
        found.append(Disagreement("expected", "neither", others[0]))
    return found


def _expected(case: Case) -> Answer:
    args, _ = with_values((case.inputs, case.kwargs), generator_for(case.name), case.sizes[0])
    with np.errstate(all="ignore"):
        return Answer(case.given_results(args))


def _differences(pytorch: Answer, other: Answer, tolerance: Tolerance) -> dict[str, str]:
    """The first difference of each kind."""
    if pytorch.failure and other.failure:
        return {}
    if pytorch.failure:
        return {"PyTorch fails": pytorch.failure}
    if other.failure:
        return {"OneFlow fails": other.failure}
    if len(pytorch.arrays) != len(other.arrays):
        return {"count": f"PyTorch gives {len(pytorch.arrays)} tensors, not {len(other.arrays)}"}
    found: dict[str, str] = {}
    for index, (actual, wanted) in enumerate(zip(pytorch.arrays, other.arrays, strict=True)):
        subject = f"PyTorch's output {index}"
        if actual.dtype != wanted.dtype:
            found.setdefault("dtype", f"{subject} is {actual.dtype}, not {wanted.dtype}")
        if actual.shape != wanted.shape:
            found.setdefault("shape", f"{subject} has shape {actual.shape}, not {wanted.shape}")
        if actual.shape != wanted.shape and actual.squeeze().shape != wanted.squeeze().shape:
            continue
        if problem := compare(*_alike(actual, wanted), tolerance).problem:
            found.setdefault("values", f"{subject} {problem}")
    return found


def _alike(actual: Array, wanted: Array) -> tuple[Array, Array]:
    """In one dtype and shape, so that a known difference in those hides none in the values."""
    is_coarser = actual.dtype.kind == wanted.dtype.kind == "f" and actual.itemsize < wanted.itemsize
    dtype = actual.dtype if is_coarser else wanted.dtype
    with np.errstate(over="ignore", invalid="ignore"):
        return actual.reshape(wanted.shape).astype(dtype), wanted.astype(dtype)
