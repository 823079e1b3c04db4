"""How far eager's float32 gradients and ours are from eager's in float64, on six models.

Usage: gradient_errors.py [--seeds S,S] [MODEL...]
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from graph_networks import WIDTHS, gcn, power_law_graph

import oneflow_iree as ofi
from oneflow_iree.checks.compare import compare_across_kinks, norm
from oneflow_iree.checks.gradients.check import as_in_training
from oneflow_iree.checks.gradients.truth import Truth
from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.compiler.dynamic import traced
from oneflow_iree.frontend import EagerProgram
from oneflow_iree.frontend.eager_gradients import Backward
from oneflow_iree.frontend.framework import import_oneflow, replaced
from oneflow_iree.frontend.state.tensors import state_restored
from oneflow_iree.ir.types import FLOAT64, Array
from oneflow_iree.models.resolve import resolve
from oneflow_iree.transforms.differentiate import backward_graph

MODELS = {
    "resnet50": ("flowvision:resnet50", "4x3x64x64"),
    "mobilenet_v2": ("flowvision:mobilenet_v2", "4x3x64x64"),
    "vit_small": ("flowvision:vit_small_patch16_224", "1x3x224x224"),
    "bert_base": ("hf:google-bert/bert-base-cased", "2x16"),
    "gpt2": ("hf:openai-community/gpt2", "1x16"),
}
NAMES = (*MODELS, "gcn")
_NODES, _EDGES = 2000, 14_000
_ZERO = 1e-3
"""A gradient is 0 if in float64 it is this much smaller than eager's error in float32."""


def model_named(name: str, seed: int) -> tuple[Any, Sequence[Array]]:
    """A module in training mode, and its inputs."""
    if name == "gcn":
        features = np.random.default_rng(seed).standard_normal((_NODES, WIDTHS[0]), np.float32)
        return gcn().train(), (features, power_law_graph(_NODES, _EDGES)[1])
    model = resolve(MODELS[name][0], MODELS[name][1:], seed=seed)
    return model.program.train(), model.inputs


def measure(name: str, seed: int) -> str:
    module, inputs = model_named(name, seed)
    eager = replace(EagerProgram.of(module), keeps_gradients=True)
    signature = Arguments.of(inputs).signature
    backward = Backward(eager, signature.structure, traced(eager, signature, None))
    wanted = backward.outputs, backward.inputs, backward.weights
    truth = Truth.of_program(backward, inputs, {})
    compiled = ofi.compile(backward_graph(as_in_training(backward), *wanted))
    ours, theirs = compiled.call_flat([*inputs, *truth.seeds.values()]), truth.gradients
    found = [
        x if x.ok else compare_across_kinks(ours[i], theirs[i], truth.movement[i])
        for i, x in enumerate(truth.compare(ours))
    ]
    tensor = import_oneflow().Tensor  # A decoder calls float() on its weights.
    with state_restored(eager), replaced(tensor, "float", tensor.double):
        exact = backward.by_autograd(inputs, truth.seeds, FLOAT64)
    assert exact
    kept = [i for i, x in enumerate(exact) if norm(x) > _ZERO * norm(theirs[i] - x)]
    cells = [name, str(seed), str(len(exact)), str(len(exact) - len(kept))]
    for side in (theirs, ours):
        errors = [norm(side[i] - exact[i]) / norm(exact[i]) for i in kept]
        cells.append(f"{np.median(errors):.1e}, {max(errors):.1e}")
    return " | ".join([*cells, "yes" if all(x.ok for x in found) else "NO"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=NAMES)
    parser.add_argument("--seeds", default="11,12")
    arguments = parser.parse_args()
    print("model | seed | gradients | zero | eager's error | our error | within the bound")
    for name in arguments.models:
        for seed in arguments.seeds.split(","):
            print(measure(name, int(seed)), flush=True)


if __name__ == "__main__":
    main()
