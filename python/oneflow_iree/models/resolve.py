"""Turns a MODEL and its options into a program and the inputs to give it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from oneflow_iree.compiler import load, to_program
from oneflow_iree.frontend.framework import import_oneflow, require_oneflow
from oneflow_iree.ir.types import FLOAT32, Array, TensorType
from oneflow_iree.models import flowvision_models
from oneflow_iree.models.conditioning import conditioned
from oneflow_iree.models.decoders import config as decoder_config
from oneflow_iree.models.decoders.building import with_checkpoint as decoder_with
from oneflow_iree.models.decoders.inputs import sample_inputs as decoder_inputs
from oneflow_iree.models.inputs import input_array, one_for_each_array, random_array
from oneflow_iree.models.python_files import parameter_names, program_in_file
from oneflow_iree.models.repositories import CONFIG_FILE, HUB_PREFIX, Repository
from oneflow_iree.models.transformers.building import with_checkpoint
from oneflow_iree.models.transformers.config import parse_config
from oneflow_iree.models.transformers.inputs import dynamic_axes, sample_inputs
from oneflow_iree.models.weight_files import read_repository, read_weights
from oneflow_iree.models.weights import Weights, fitted, load_weights
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import BUNDLE_SUFFIX, has_suffix

Arrays = tuple[Array, ...]

_RANDOM_WEIGHTS = "random"


@dataclass(frozen=True)
class Model:
    """An eager program, a `Graph` of the dialect or a `CompiledModel`, and inputs that fit it."""

    program: Any
    inputs: Arrays
    runs_eagerly: bool
    notes: tuple[str, ...] = ()
    axes: dict[int, dict[int, str]] | None = None
    """The `dynamic=` that frees its batch and sequence axes, where those are known."""

    @property
    def usual_axes(self) -> dict[int, dict[int, str]]:
        return self.axes or {i: {0: "batch"} for i, array in enumerate(self.inputs) if array.ndim}


def resolve(
    name: str,
    input_specs: Sequence[str] = (),
    *,
    weights: str | None = None,
    seed: int = 0,
    toolchain: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    time_major: bool = False,
) -> Model:
    """Open the MODEL `name`. Only a bundle uses `toolchain`, `device` and `threads`, to load."""
    # Separate streams, so that the choice of inputs does not change the weights.
    input_rng, weight_rng = map(np.random.default_rng, np.random.SeedSequence(seed).spawn(2))
    file, _, attribute = name.rpartition(":")
    is_random = weights == _RANDOM_WEIGHTS and not os.path.exists(weights)
    if is_random and file != "flowvision" and not has_suffix(file, ".py"):
        raise Error(f"--weights {weights} is for FILE.py:NAME and flowvision:NAME, not '{name}'")
    weights = None if is_random else weights
    if is_transformer(name):
        return _transformer(name, input_specs, weights, input_rng, time_major)
    if time_major:
        raise Error(f"--time-major is for hf: models, and '{name}' is not one")
    if file == "flowvision" or has_suffix(file, ".py"):
        import_oneflow().manual_seed(seed % 2**63)  # For new layers, and for random ops.
    if has_suffix(file, ".py"):
        model = _users_program(Path(file), attribute, input_specs, weights, input_rng)
        if is_random:
            return replace(model, program=conditioned(model.program, *model.inputs, seed=seed))
        return model
    inputs = tuple(input_array(spec, input_rng) for spec in one_for_each_array(input_specs))
    values = None if weights is None else read_weights(weights)
    if file == "flowvision":
        module = _flowvision_module(attribute, values, weight_rng)
        shape = flowvision_models.input_shape(attribute)
        inputs = inputs or (random_array(shape, FLOAT32, input_rng),)
        note = (
            f"{name} has random weights (seed {seed}), conditioned so that its output depends "
            "on its input; --weights loads trained ones"
        )
        notes = (note,) if values is None else ()
        return Model(module, inputs, runs_eagerly=True, notes=notes, axes={0: {0: "batch"}})
    program = _stored_program(name, values, toolchain, device, threads)
    return Model(
        program, _inputs_of_types(program.input_types, inputs, input_rng), runs_eagerly=False
    )


def require_frameworks(name: str) -> None:
    """Refuse a MODEL that this Python could not open, without opening it."""
    file = name.rpartition(":")[0]
    if file == "flowvision" or has_suffix(file, ".py") or is_transformer(name):
        require_oneflow()
    if file == "flowvision":
        flowvision_models.require_flowvision()


def is_transformer(name: str) -> bool:
    """A saved graph stays one, even if its owner keeps a config.json beside it."""
    has_config, has_graph = (os.path.isfile(Path(name, x)) for x in (CONFIG_FILE, "model.mlir"))
    return name.startswith(HUB_PREFIX) or (bool(name) and has_config and not has_graph)


def _transformer(
    name: str, specs: Sequence[str], weights: str | None, rng: np.random.Generator, time_major: bool
) -> Model:
    repository = Repository.named(name)
    if decoder_config.is_decoder(repository.config):
        if time_major:
            raise Error(f"--time-major is for encoders, and '{name}' is a decoder")
        return _decoder(repository, specs, weights, rng)
    config = parse_config(repository.config)
    inputs = sample_inputs(config, specs, rng, time_major=time_major)
    checkpoint = read_repository(repository) if weights is None else read_weights(weights)
    module = with_checkpoint(config, checkpoint, time_major=time_major)
    note = f"{config.architecture}'s head is left out, so the output is the last hidden state"
    notes = (note,) if config.head == "none" and not config.architecture.endswith("Model") else ()
    axes = dynamic_axes(config, len(inputs), time_major=time_major)
    return Model(module, inputs, runs_eagerly=True, notes=notes, axes=axes)


def _decoder(
    repository: Repository, specs: Sequence[str], weights: str | None, rng: np.random.Generator
) -> Model:
    """One pass, which gives the logits."""
    config = decoder_config.parse_config(repository.config)
    inputs = decoder_inputs(config, specs, rng)
    checkpoint = read_repository(repository) if weights is None else read_weights(weights)
    axes = {0: {0: "batch", 1: "seq"}} | ({1: {0: "batch"}} if config.encoder else {})
    return Model(decoder_with(config, checkpoint), inputs, runs_eagerly=True, axes=axes)


def _flowvision_module(name: str, weights: Weights | None, rng: np.random.Generator) -> Any:
    with progress.step(f"Building {name}"):
        if weights is None:
            return flowvision_models.build_conditioned(name, rng)
        module = flowvision_models.build(name)
        load_weights(module, weights)
        return module


def _users_program(
    path: Path, name: str, specs: Sequence[str], weights: str | None, rng: np.random.Generator
) -> Model:
    values = None if weights is None else read_weights(weights)
    with progress.step(f"Loading {path.name}"):
        program = program_in_file(path, name)
        if values is not None:
            load_weights(program, values)
    if not specs:
        raise Error(f"'{name}' needs one --input for each argument, such as --input 1x3x224x224")
    specs = one_for_each_array(specs, parameter_names(program))
    return Model(program, tuple(input_array(spec, rng) for spec in specs), runs_eagerly=True)


def _stored_program(
    name: str,
    weights: Weights | None,
    toolchain: str | None,
    device: str | None,
    threads: int | None,
) -> Any:
    path = Path(name)
    if has_suffix(path, ".py"):
        raise Error(f"name what to use from '{name}', as in {name}:NAME")
    if not name or not (path.is_dir() or has_suffix(path, ".mlir", BUNDLE_SUFFIX)):
        raise Error(
            f"'{name}' is not a model: give flowvision:NAME, hf:REPO, FILE.py:NAME, a folder "
            f"written by flow.save(graph), a .mlir file or a {BUNDLE_SUFFIX} bundle"
        )
    if not path.exists():
        raise Error(f"'{name}' does not exist")
    if has_suffix(path, BUNDLE_SUFFIX):
        if weights is not None:
            raise Error("a bundle's weights are fixed: give --weights when you compile it")
        return load(path, toolchain=toolchain, device=device, threads=threads)
    program = to_program(path)
    if weights is not None:
        program.weights = fitted(weights, program.variables())
    return program


def _inputs_of_types(
    types: Sequence[TensorType], given: Arrays, rng: np.random.Generator
) -> Arrays:
    """The inputs of a program whose signature is fixed: those given, or else random ones."""
    if not all(each.is_static for each in types):
        if len(given) != len(types):
            raise Error(
                f"the model takes ({', '.join(map(str, types))}), whose sizes are dynamic: "
                "give one --input for each, with the sizes to use"
            )
        return given  # The model checks them, against its constraints too.
    if not given:
        return tuple(random_array(each.shape, each.dtype, rng) for each in types)
    given_types = [TensorType.of(array) for array in given]
    if given_types != list(types):
        raise Error(
            f"the model takes ({', '.join(map(str, types))}), "
            f"but --input gives ({', '.join(map(str, given_types))})"
        )
    return given
