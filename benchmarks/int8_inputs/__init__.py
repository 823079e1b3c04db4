"""The two published models of `benchmarks/int8.py`, with inputs to calibrate and to evaluate on.

The inputs were fixed before any result was seen, and none is left out. The sentences are
model-written.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oneflow_iree.models.resolve import resolve

Batch = tuple[NDArray[Any], ...]

RESNET, RESNET_WEIGHTS = "flowvision:resnet50", "timm/resnet50.a1_in1k"
SENTIMENT_REPO = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
PHOTOGRAPHS = (
    *("astronaut", "chelsea", "coffee", "rocket", "stereo_motorcycle"),
    *("camera", "coins", "brick", "grass", "gravel"),
)
_SENTENCES_OF_A_BATCH = 8


@dataclass(frozen=True)
class Subject:
    module: Any
    calibration: list[Batch]
    evaluation: list[Batch]
    dynamic: dict[int, dict[int, str]] | None = None
    exclude: tuple[str, ...] = ()
    tuning: list[Batch] | None = None
    """The inputs on which `exclude` was chosen. No reported figure comes from them."""


def resnet50() -> Subject:
    module = resolve(RESNET, weights=RESNET_WEIGHTS).program
    # These hold most of the layers that an error budget's search ranks first, and few weights.
    sensitive = ("conv1", "layer1", "layer2.0")
    calibration, tuning = list(_crops(40, seed=1)), list(_crops(200, seed=2))
    return Subject(module, calibration, list(_crops(500, seed=4)), None, sensitive, tuning)


def distilbert() -> Subject:
    module = resolve(f"hf:{SENTIMENT_REPO}").program
    axes = {0: "batch", 1: "seq"}
    batches = (list(_sentences(part)) for part in ("calibration", "evaluation"))
    return Subject(module, *batches, dynamic={0: axes, 1: axes})


def _crops(count: int, seed: int) -> Iterator[Batch]:
    """Random squares of scikit-image's photographs, of 40% to all of the shorter side."""
    from PIL import Image
    from skimage import data

    rng = np.random.default_rng(seed)
    loaded = [getattr(data, name)() for name in PHOTOGRAPHS]
    photos = [Image.fromarray(x[0] if isinstance(x, tuple) else x).convert("RGB") for x in loaded]
    for index in range(count):
        photo = photos[index % len(photos)]
        side = int(min(photo.size) * rng.uniform(0.4, 1))
        left, top = (int(rng.integers(size - side + 1)) for size in photo.size)
        crop = photo.resize(
            (224, 224), Image.Resampling.BICUBIC, (left, top, left + side, top + side)
        )
        pixels = (np.asarray(crop) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        yield (np.ascontiguousarray(pixels.transpose(2, 0, 1)[np.newaxis], np.float32),)


def _sentences(part: str) -> Iterator[Batch]:
    """Token ids and masks, each batch padded to its longest sentence."""
    from huggingface_hub import hf_hub_download
    from tokenizers import BertWordPieceTokenizer

    tokenizer = BertWordPieceTokenizer(hf_hub_download(SENTIMENT_REPO, "vocab.txt"), lowercase=True)
    tokenizer.enable_padding()
    lines = Path(__file__).with_name(f"{part}_sentences.txt").read_text("utf-8").splitlines()
    for start in range(0, len(lines), _SENTENCES_OF_A_BATCH):
        encoded = tokenizer.encode_batch(lines[start : start + _SENTENCES_OF_A_BATCH])
        rows = ([x.ids for x in encoded], [x.attention_mask for x in encoded])
        yield tuple(np.array(x, np.int64) for x in rows)
