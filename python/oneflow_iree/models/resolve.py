"""Turns a MODEL and its options into a program and the inputs to give it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oneflow_iree import progress
from oneflow_iree.compiler import load, to_program
from oneflow_iree.errors import Error
from oneflow_iree.models import flowvision_models
from oneflow_iree.models.input_specs import input_array
from oneflow_iree.models.inputs import random_array
from oneflow_iree.models.python_files import program_in_file
from oneflow_iree.models.weight_files import read_weights
from oneflow_iree.models.weights import Weights, fitted, load_weights
from oneflow_iree.tensor_types import FLOAT32, Array, TensorType

Arrays = tuple[Array, ...]

BUNDLE_SUFFIX = ".ofi"


@dataclass(frozen=True)
class Model:
    """An eager program, a `Program` of the dialect or a `CompiledModel`, and inputs that fit it."""

    program: Any
    inputs: Arrays
    runs_eagerly: bool
    notes: tuple[str, ...] = ()


def resolve(
    name: str,
    input_specs: Sequence[str] = (),
    *,
    weights: str | None = None,
    seed: int = 0,
    toolchain: str | None = None,
) -> Model:
    """Open the MODEL `name`. Only a bundle uses `toolchain`, to load."""
    # Separate streams, so that the choice of inputs does not change the weights.
    input_rng, weight_rng = map(np.random.default_rng, np.random.SeedSequence(seed).spawn(2))
    inputs = tuple(input_array(spec, input_rng) for spec in input_specs)
    values = None if weights is None else read_weights(weights)
    file, _, attribute = name.rpartition(":")
    if file == "flowvision":
        module = _flowvision_module(attribute, values, weight_rng)
        shape = flowvision_models.input_shape(attribute)
        inputs = inputs or (random_array(shape, FLOAT32, input_rng),)
        note = (
            f"{name} has random weights (seed {seed}), conditioned so that its output depends "
            "on its input; --weights loads trained ones"
        )
        return Model(module, inputs, runs_eagerly=True, notes=(note,) if values is None else ())
    if file.endswith(".py"):
        return Model(
            _users_program(Path(file), attribute, inputs, values), inputs, runs_eagerly=True
        )
    program = _stored_program(name, values, toolchain)
    return Model(
        program, _inputs_of_types(program.input_types, inputs, input_rng), runs_eagerly=False
    )


def _flowvision_module(name: str, weights: Weights | None, rng: np.random.Generator) -> Any:
    with progress.step(f"Building {name}"):
        if weights is None:
            return flowvision_models.build_conditioned(name, rng)
        module = flowvision_models.build(name)
        load_weights(module, weights)
        return module


def _users_program(path: Path, name: str, inputs: Arrays, weights: Weights | None) -> Any:
    with progress.step(f"Loading {path.name}"):
        program = program_in_file(path, name)
        if weights is not None:
            load_weights(program, weights)
    if not inputs:
        raise Error(f"'{name}' needs one --input for each argument, such as --input 1x3x224x224")
    return program


def _stored_program(name: str, weights: Weights | None, toolchain: str | None) -> Any:
    path = Path(name)
    if path.suffix == ".py":
        raise Error(f"name what to use from '{name}', as in {name}:NAME")
    if not name or not (path.is_dir() or path.suffix in (".mlir", BUNDLE_SUFFIX)):
        raise Error(
            f"'{name}' is not a model: give flowvision:NAME, FILE.py:NAME, a folder written by "
            f"flow.save(graph), a .mlir file or a {BUNDLE_SUFFIX} bundle"
        )
    if not path.exists():
        raise Error(f"'{name}' does not exist")
    if path.suffix == BUNDLE_SUFFIX:
        if weights is not None:
            raise Error("a bundle's weights are fixed: give --weights when you compile it")
        return load(path, toolchain=toolchain)
    program = to_program(path)
    if weights is not None:
        program.weights = fitted(weights, program.variables())
    return program


def _inputs_of_types(
    types: Sequence[TensorType], given: Arrays, rng: np.random.Generator
) -> Arrays:
    """The inputs of a program whose signature is fixed: those given, or else random ones."""
    if not given:
        return tuple(random_array(each.shape, each.dtype, rng) for each in types)
    given_types = [TensorType.of(array) for array in given]
    if given_types != list(types):
        raise Error(
            f"the model takes ({', '.join(map(str, types))}), "
            f"but --input gives ({', '.join(map(str, given_types))})"
        )
    return given
