"""Time and error of BERT-base and ViT-small, with all the attention fusions and with none.

    .venv/bin/python benchmarks/fusion.py

The weights are random, so nothing is downloaded. An error is the largest difference from eager
over the largest output; the exit status is 1 if any is over the tolerance for a model.
"""

from __future__ import annotations

import argparse
import functools
import sys
from typing import Any

import numpy as np
import oneflow as flow

import oneflow_iree as ofi
from oneflow_iree.bench.timing import Ratio, alternate, seconds_of
from oneflow_iree.models import transformers
from oneflow_iree.support.trees import flatten
from oneflow_iree.testing import seeded
from oneflow_iree.transforms import Stage, optional_passes, pipeline

FUSIONS = [
    name
    for name in pipeline(Stage.FUSION)
    if name in optional_passes() and name != "fuse-gather-scatter"
]

TOLERANCE = 1e-4


def bert_base() -> tuple[Any, ...]:
    ids = np.random.default_rng(0).integers(1000, 20_000, (1, 128))
    mask = (np.arange(128) < 100).astype(np.int64)[np.newaxis]
    return transformers.from_config({"model_type": "bert"}), ids, mask


def vit_small() -> tuple[Any, ...]:
    from flowvision.models.vision_transformer import vit_small_patch16_224

    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    return seeded(vit_small_patch16_224()), image


def error_of(outputs: Any, eager: Any) -> float:
    found, wanted = (flatten(x, lambda leaf: hasattr(leaf, "shape"))[0] for x in (outputs, eager))
    pairs = zip(found, (tensor.numpy() for tensor in wanted), strict=True)
    return float(np.max([abs(x - y).max() / abs(y).max() for x, y in pairs]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--without", choices=FUSIONS, help="compare with only this one off")
    options = parser.parse_args()
    disabled = [options.without] if options.without else list(FUSIONS)
    print("| Model | Unfused, ms | Fused, ms | Fused / unfused | Error, unfused | Error, fused |")
    print("|---|---|---|---|---|---|")
    errors: list[float] = []
    for name, build in {"BERT-base, 1 x 128": bert_base, "ViT-small, 1 image": vit_small}.items():
        module, *inputs = build()
        with flow.no_grad():
            eager = module(*map(flow.tensor, inputs))
        models = [ofi.compile(module, *inputs, disable=names) for names in (disabled, [])]
        errors += [error_of(model(*inputs), eager) for model in models]
        timers = [functools.partial(seconds_of, functools.partial(x, *inputs)) for x in models]
        ratio = Ratio.of(*alternate(timers, max(options.rounds, 2)))
        times = f"{ratio.first_seconds * 1e3:.0f} | {ratio.second_seconds * 1e3:.0f} | {ratio}"
        print(f"| {name} | {times} | {errors[-2]:.1e} | {errors[-1]:.1e} |", flush=True)
    return 0 if all(error <= TOLERANCE for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main())
