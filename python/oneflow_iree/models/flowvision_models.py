"""`flowvision:NAME`: the models of flowvision 0.2.1, and the image size that each is made for."""

from __future__ import annotations

import difflib
import warnings
from fnmatch import fnmatchcase
from importlib import metadata
from typing import Any

import numpy as np

from oneflow_iree.frontend import import_oneflow
from oneflow_iree.models.conditioning import condition
from oneflow_iree.support.errors import Error, MissingFrameworkError

_VERSION = "0.2.1"
# The first pattern that matches gives the size.
_IMAGE_SIZES = {
    "efficientnet_b1": 240,
    "efficientnet_b2": 288,
    "efficientnet_b3": 300,
    "efficientnet_b4": 380,
    "efficientnet_b5": 456,
    "efficientnet_b6": 528,
    "efficientnet_b7": 600,
    "fast_neural_style": 256,
    "genet_large": 256,
    "genet_*": 192,
    "inception_v3": 299,
    "iresnet*": 112,
    "levit_*": 224,  # Its number is a width, not an image size.
    "resnest101": 256,
    "resnest200": 320,
    "resnest269": 416,
    "ssd300_*": 300,
    "*320_*": 320,
    "*_384*": 384,
    "*_448": 448,
    "*": 224,
}
# Unless told not to, these download a backbone even when they are not pretrained themselves.
_PACKAGES_WITH_BACKBONES = ("flowvision.models.detection", "flowvision.models.segmentation")


def input_shape(name: str) -> tuple[int, ...]:
    """The shape of one image for the model `name`."""
    size = next(size for pattern, size in _IMAGE_SIZES.items() if fnmatchcase(name, pattern))
    return (1, 3, size, size)


def build(name: str) -> Any:
    """Build the model `name` in eval mode, with flowvision's initial weights and no download."""
    available = factories()
    if name not in available:
        close = difflib.get_close_matches(name.lower(), available, n=5)
        advice = (
            f"did you mean {', '.join(close)}?"
            if close
            else "flowvision.models.ModelCreator.model_list() gives the names"
        )
        raise Error(f"flowvision has no model '{name}': {advice}")
    # Many models ask for an in-place ReLU6 or Hardswish, which OneFlow harmlessly ignores.
    warnings.filterwarnings("ignore", r"\w+ module do not support inplace now")
    factory = available[name]
    has_backbone = factory.__module__.startswith(_PACKAGES_WITH_BACKBONES)
    options = {"pretrained_backbone": False} if has_backbone else {}
    try:
        module = factory(pretrained=False, **options)
        module.eval()
    except Exception as error:
        raise Error(f"flowvision cannot build '{name}': {_summary(error)}") from error
    return module


def build_conditioned(name: str, rng: np.random.Generator) -> Any:
    """Build the model `name` in eval mode, with random weights that make it a real test."""
    module = build(name)
    try:
        condition(module, input_shape(name), rng)
    except Exception as error:
        raise Error(
            f"flowvision's '{name}' does not run in OneFlow eager: {_summary(error)}"
        ) from error
    return module


def factories() -> dict[str, Any]:
    """Each function that builds a flowvision model, by name."""
    import_oneflow()
    require_flowvision()
    try:
        from flowvision.models import ModelCreator
    except ImportError as error:
        raise _missing(str(error)) from error
    return dict(ModelCreator._model_entrypoints)


def require_flowvision() -> None:
    """It imports nothing."""
    try:
        version = metadata.version("flowvision")
    except metadata.PackageNotFoundError:
        raise _missing("it is not installed") from None
    if version != _VERSION:
        raise _missing(f"version {version} does not work with OneFlow 0.9.0")


def _missing(cause: str) -> MissingFrameworkError:
    return MissingFrameworkError(
        f"flowvision cannot be imported ({cause}); install flowvision=={_VERSION}"
    )


def _summary(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
