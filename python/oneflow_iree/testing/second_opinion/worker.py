"""The process that runs cases eagerly in one framework. It leaves a file for each answer."""

from __future__ import annotations

import functools
import importlib
import json
import os
import platform
import signal
import sys
from pathlib import Path
from typing import Any

import numpy as np

from oneflow_iree.models.torch_alias import alias_oneflow_to_torch, is_missing_api
from oneflow_iree.support.trees import flatten
from oneflow_iree.testing.cases import Case, load_cases
from oneflow_iree.testing.inputs import generator_for, with_values
from oneflow_iree.testing.second_opinion.answers import Answer


def main() -> None:
    request = json.load(sys.stdin)
    # Vector kernels differ in overflow and in the order of ties, so every x86 CPU uses the same.
    if platform.machine() == "x86_64":
        os.environ.update(ATEN_CPU_CAPABILITY="avx2", ONEDNN_MAX_CPU_ISA="AVX2")
    if request["framework"] == "PyTorch":
        alias_oneflow_to_torch()
    flow = importlib.import_module("oneflow")
    for file, name, destination in request["cases"]:
        case = _cases_of(file)[name]
        Path(destination).with_suffix(".started").touch()
        # With no handler, the alarm ends the process even in the middle of a kernel.
        signal.alarm(request["seconds"])
        _answer(flow, case).save(Path(destination))
        signal.alarm(0)


@functools.lru_cache(maxsize=1)
def _cases_of(file: str) -> dict[str, Case]:
    return {case.name: case for case in load_cases(Path(file))}


def _answer(flow: Any, case: Case) -> Answer:
    given = with_values((case.inputs, case.kwargs or {}), generator_for(case.name), case.sizes[0])
    arrays, structure = flatten(given, lambda x: isinstance(x, np.ndarray))
    try:
        tensors = [flow.tensor(x.copy(), dtype=getattr(flow, x.dtype.name)) for x in arrays]
        args, kwargs = structure.fill(tensors)
        with flow.no_grad():
            returned = case.program(*args, **kwargs)
        results, _ = flatten(returned, lambda x: isinstance(x, flow.Tensor))
        return Answer([result.detach().numpy().copy() for result in results])
    except Exception as error:
        message = " ".join(str(error).split())
        return Answer((), f"{type(error).__name__}: {message}", is_missing_api(error))


if __name__ == "__main__":
    main()
