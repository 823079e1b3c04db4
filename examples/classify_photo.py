"""Classify a photograph with ResNet-50, compiled and in OneFlow eager, and compare the two.

    python examples/classify_photo.py [PHOTO]

It needs flowvision and scikit-image, and downloads 100 MB of weights from Hugging Face once.
"""

import argparse
import json
import sys
from pathlib import Path

import flowvision
import numpy as np
import oneflow as flow
import skimage.data
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import oneflow_iree as ofi

CAT_PHOTO = Path(skimage.data.__file__).with_name("chelsea.png")
WEIGHTS_REPO = "timm/resnet50.a1_in1k"
NAMES_REPO = "microsoft/resnet-50"  # The weights' own repo does not list ImageNet's classes.


def trained_resnet50() -> flow.nn.Module:
    module = flowvision.models.resnet50()
    weights = load_file(hf_hub_download(WEIGHTS_REPO, "model.safetensors"))
    module.load_state_dict({key: flow.tensor(value) for key, value in weights.items()})
    return module.eval()


def class_names() -> dict[str, str]:
    try:
        config = Path(hf_hub_download(NAMES_REPO, "config.json"))
    except OSError:
        return {}
    return dict(json.loads(config.read_text())["id2label"])


def as_batch(photo: Image.Image) -> NDArray[np.float32]:
    """Crop and normalise a photograph as the weights expect."""
    square = ImageOps.fit(photo.convert("RGB"), (224, 224), Image.Resampling.BICUBIC, bleed=0.025)
    pixels = (np.asarray(square) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[np.newaxis], np.float32)


def print_top_five(title: str, logits: NDArray[np.float32], names: dict[str, str]) -> list[int]:
    odds = np.exp(logits - logits.max())
    top_five = [int(index) for index in np.argsort(-logits)[:5]]
    print(title)
    for index in top_five:
        print(f"  {odds[index] / odds.sum():6.1%}  {index:3}  {names.get(str(index), '')}")
    return top_five


def main() -> int:
    parser = argparse.ArgumentParser(description="Classify a photograph with ResNet-50.")
    parser.add_argument("photo", nargs="?", default=CAT_PHOTO, help="by default, one of a cat")
    path = parser.parse_args().photo
    try:
        batch = as_batch(ImageOps.exif_transpose(Image.open(path)))
    except OSError as error:
        parser.error(str(error))

    module = trained_resnet50()
    compiled = ofi.compile(module, batch)

    names = class_names()
    from_compiled = print_top_five("Compiled:", compiled(batch)[0], names)
    with flow.no_grad():
        from_eager = print_top_five("Eager:", module(flow.tensor(batch)).numpy()[0], names)
    agree = from_compiled == from_eager
    print("The top five agree." if agree else "The top five differ.")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
