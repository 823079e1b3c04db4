"""Takes a gradient case's gradients in one framework. This is the worker's side."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oneflow_iree.ir.types import Array
from oneflow_iree.models.torch_alias import MissingApiError, alias_oneflow_to_torch
from oneflow_iree.support.trees import flatten
from oneflow_iree.support.worker import announce
from oneflow_iree.testing.cases import Case, Truth
from oneflow_iree.testing.gradients import SUFFIX, cases_of
from oneflow_iree.testing.inputs import generator_for, with_values
from oneflow_iree.testing.second_opinion.answers import Answer, failed


@dataclass(frozen=True)
class Gradients(Answer):
    """Those of all calls, one after another, and what PyTorch needs to take the same."""

    weights: Sequence[str] = ()
    seeds: Sequence[Mapping[int, Array]] = ()
    """For each call, by position among the float tensors that it returns."""


def in_oneflow(file: Path, name: str, truth: Truth) -> Answer:
    # PyTorch's environment cannot import the compiler.
    from oneflow_iree.testing.gradient_truth import GradientCase

    case = cases_of(file)[name]
    announce("run", name)
    try:
        traced = GradientCase.of(case)
        found = traced.gradients(truth)
    except Exception as error:
        return failed(error)
    if None in found:
        return Answer(failure="no result requires a gradient")
    outputs = traced.backward.outputs
    seeds = [{outputs.index(i): x for i, x in call.seeds.items()} for call in traced.calls]
    arrays = [x for of_call in found for x in of_call or ()]
    return Gradients(arrays, weights=traced.backward.weights, seeds=seeds)


def in_pytorch(file: Path, name: str, like: Gradients) -> Answer:
    """In float64, as the listed truths are, unless the program holds float32 of its own."""
    if "torch" not in sys.modules:
        alias_oneflow_to_torch()
    case = cases_of(file)[name]
    announce("run", name)
    try:
        try:
            found = _by_pytorch(case, like, is_widened=True)
        except RuntimeError:
            found = _by_pytorch(case, like, is_widened=False)
    except Exception as error:
        return failed(error)
    with np.errstate(over="ignore"):
        return Answer([x.astype(y.dtype) for x, y in zip(found, like.arrays, strict=True)])


def _by_pytorch(case: Case, like: Gradients, is_widened: bool) -> list[Array]:
    torch, program, weights = sys.modules["torch"], case.program, {}
    if isinstance(program, torch.nn.Module):
        program = copy.deepcopy(program).double() if is_widened else program
        weights = dict(program.named_parameters())
    if missing := set(like.weights) - weights.keys():
        raise MissingApiError(f"PyTorch's program has no parameter named {min(missing)}")

    def to_tensor(array: Array) -> Any:
        tensor = torch.tensor(array.copy())
        return tensor.double() if is_widened and tensor.is_floating_point() else tensor

    rng, found = generator_for(case.name.removesuffix(SUFFIX)), list[Array]()
    for sizes, seeds in zip(case.sizes, like.seeds, strict=True):
        args, kwargs = with_values((case.inputs, case.kwargs or {}), rng, sizes)
        given = (args, dict(sorted(kwargs.items())))
        arrays, structure = flatten(given, lambda x: isinstance(x, np.ndarray | np.generic))
        tensors = list(map(to_tensor, arrays))
        leaves = [x.requires_grad_() for x in tensors if x.is_floating_point()]
        leaves += (weights[name] for name in like.weights)
        args, kwargs = structure.fill([x.clone() for x in tensors])
        results, _ = flatten(program(*args, **kwargs), lambda x: isinstance(x, torch.Tensor))
        loss = sum(
            (y * (to_tensor(seeds[index]) if index in seeds else y.detach())).sum()
            for index, y in enumerate(x for x in results if x.is_floating_point())
        )
        gradients = [x.numpy() for x in torch.autograd.grad(loss, leaves, materialize_grads=True)]
        found += [np.concatenate(gradients, axis=None)] if case.joins_gradients else gradients
    return found
