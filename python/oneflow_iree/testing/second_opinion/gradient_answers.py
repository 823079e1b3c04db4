"""Takes a case's gradients in PyTorch. This is the worker's side, in PyTorch's environment."""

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
from oneflow_iree.testing.cases import Case
from oneflow_iree.testing.inputs import generator_for, with_values
from oneflow_iree.testing.second_opinion.answers import Answer, declared_in, failed


@dataclass(frozen=True)
class Gradients(Answer):
    """Those of all calls, one after another, and what PyTorch needs to take the same."""

    weights: Sequence[str] = ()
    seeds: Sequence[Mapping[int, Array]] = ()
    """For each call, by position among the float tensors that it returns."""
    is_joined: bool = False


def in_pytorch(file: Path, name: str, like: Gradients) -> Answer:
    """In float64, as the listed truths are, unless the program holds float32 of its own."""
    if "torch" not in sys.modules:
        alias_oneflow_to_torch()
    case = declared_in(file)[name]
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

    rng, found = generator_for(case.name), list[Array]()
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
        found += [np.concatenate(gradients, axis=None)] if like.is_joined else gradients
    return found
