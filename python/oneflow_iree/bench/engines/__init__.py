"""The engines that `bench` times. The modules beside this one run in an engine's own process."""

from __future__ import annotations

from dataclasses import dataclass

OURS, OURS_IN_FLOAT = "oneflow-iree", "float32"


@dataclass(frozen=True)
class Engine:
    """`load` and `build` name functions of this package that take a `Job`."""

    title: str
    load: str
    build: str | None = None
    """Runs first and in another process, so that its memory is not counted."""
    needs_pytorch: bool = False


ENGINES = {
    OURS: Engine(OURS, "ours.load", "ours.build"),
    "eager": Engine("OneFlow eager", "on_oneflow.eager"),
    "graph": Engine("OneFlow nn.Graph", "on_oneflow.graph"),
    "pytorch": Engine(
        "PyTorch eager", "on_pytorch.eager", "on_pytorch.choose_layout", needs_pytorch=True
    ),
    "torch.compile": Engine("torch.compile", "on_pytorch.compiled", needs_pytorch=True),
    "onnxruntime": Engine("ONNX Runtime", "on_onnx.load", "on_onnx.build", needs_pytorch=True),
    "openvino": Engine("OpenVINO", "on_openvino.load", "on_openvino.build", needs_pytorch=True),
    OURS_IN_FLOAT: Engine(f"{OURS} in float32", "ours.load_float", "ours.build_float"),
}
FLOAT_PEERS = tuple(name for name in ENGINES if name not in (OURS, OURS_IN_FLOAT))
INT8_PEERS = (OURS_IN_FLOAT, "onnxruntime", "openvino")
TRAINING_PEERS = ("eager", "graph", "pytorch", "torch.compile")

# The rates are low, so that all the timed steps work on weights like the first.
OPTIMIZERS = {
    "sgd": ("SGD", {"lr": 1e-4, "momentum": 0.9}),
    "adamw": ("AdamW", {"lr": 1e-5, "weight_decay": 0.01}),
}
