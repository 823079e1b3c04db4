"""Runs a case eagerly in one framework. This is the worker's side, in either environment."""

from __future__ import annotations

import functools
import importlib
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oneflow_iree.ir.types import Array
from oneflow_iree.models.torch_alias import MissingApiError, alias_oneflow_to_torch, is_missing_api
from oneflow_iree.support.trees import flatten
from oneflow_iree.support.worker import announce
from oneflow_iree.testing.cases import Case, load_cases
from oneflow_iree.testing.inputs import generator_for, with_values

_TAKES_GRADIENTS = re.compile("requires?[ _]grad")


@dataclass(frozen=True)
class Answer:
    arrays: Sequence[Array] = ()
    failure: str = ""
    """Why there are no arrays."""
    lacks_api: bool = False


@functools.lru_cache(maxsize=1)
def declared_in(file: Path) -> dict[str, Case]:
    return {case.name: case for case in load_cases(file)}


def answer(file: Path, name: str, framework: str) -> Answer:
    if framework == "PyTorch" and "torch" not in sys.modules:
        alias_oneflow_to_torch()
    try:
        flow, case = importlib.import_module("oneflow"), declared_in(file)[name]
    except MissingApiError as error:  # The whole file needs it.
        return failed(error)
    announce("run", name)
    given = with_values((case.inputs, case.kwargs or {}), generator_for(case.name), case.sizes[0])
    arrays, structure = flatten(given, lambda x: isinstance(x, np.ndarray))

    def run(keeps_gradients: bool) -> Answer:
        try:
            tensors = [flow.tensor(x.copy(), dtype=getattr(flow, x.dtype.name)) for x in arrays]
            if keeps_gradients:
                tensors = [x.requires_grad_(x.is_floating_point()).clone() for x in tensors]
            args, kwargs = structure.fill(tensors)
            with flow.set_grad_enabled(keeps_gradients):
                returned = case.program(*args, **kwargs)
            results, _ = flatten(returned, lambda x: isinstance(x, flow.Tensor))
            widened = (x.float() if x.dtype == flow.bfloat16 else x for x in results)
            return Answer([result.detach().numpy().copy() for result in widened])
        except Exception as error:
            return failed(error)

    found = run(keeps_gradients=False)
    return run(keeps_gradients=True) if _TAKES_GRADIENTS.search(found.failure) else found


def failed(error: Exception) -> Answer:
    message = " ".join(str(error).split())
    return Answer((), f"{type(error).__name__}: {message}", is_missing_api(error))
