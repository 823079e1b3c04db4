"""Fine-tune a published ResNet-18 on handwritten digits, with a compiled training step.

    python examples/fine_tune.py [--epochs N] [--plot FILE]

It needs flowvision, scikit-learn and matplotlib, and downloads 47 MB of weights from Hugging Face
once. The 1,797 digits come with scikit-learn.
"""

import argparse
import sys
from pathlib import Path

import flowvision
import numpy as np
import oneflow as flow
from huggingface_hub import hf_hub_download
from matplotlib.figure import Figure
from numpy.typing import NDArray
from safetensors.numpy import load_file
from sklearn.datasets import load_digits
from tqdm import tqdm

import oneflow_iree as ofi

WEIGHTS_REPO = "timm/resnet18.a1_in1k"
BATCH, HELD_OUT, CLASSES = 32, 360, 10

Images, Labels = NDArray[np.float32], NDArray[np.int64]


class Training(flow.nn.Graph):
    """An ordinary training graph of OneFlow's."""

    def __init__(self, model: flow.nn.Module, steps: int) -> None:
        super().__init__()
        self.model, self.loss = model, flow.nn.CrossEntropyLoss()
        optimizer = flow.optim.AdamW(model.parameters(), lr=3e-3, weight_decay=0.01)
        decay = flow.optim.lr_scheduler.CosineDecayLR(optimizer, steps)
        self.add_optimizer(optimizer, lr_sch=flow.optim.lr_scheduler.WarmupLR(decay, 0.1, 10))

    def build(self, images: flow.Tensor, labels: flow.Tensor) -> flow.Tensor:
        loss = self.loss(self.model(images), labels)
        loss.backward()
        return loss


def pretrained() -> flow.nn.Module:
    """ImageNet's weights, with a new last layer."""
    model = flowvision.models.resnet18()
    model.load_state_dict(load_file(hf_hub_download(WEIGHTS_REPO, "model.safetensors")))
    model.fc = flow.nn.Linear(model.fc.in_features, CLASSES)
    return model


def digits(rng: np.random.Generator) -> tuple[Images, Labels]:
    """Shuffled, and enlarged from 8 x 8 grey levels to 32 x 32 in colour."""
    data = load_digits()
    order = rng.permutation(len(data.target))
    images = np.kron(data.images[order, np.newaxis] / 8 - 1, np.ones((1, 3, 4, 4)))
    return images.astype(np.float32), data.target[order].astype(np.int64)


def train(
    model: flow.nn.Module, images: Images, labels: Labels, epochs: int, rng: np.random.Generator
) -> list[float]:
    """Gives the loss of each step, and leaves the trained weights in `model`."""
    used = len(labels) // BATCH * BATCH
    batches = np.concatenate([rng.permutation(len(labels))[:used] for _ in range(epochs)])
    batches = batches.reshape(-1, BATCH)

    print("Compiling the training step...", flush=True)
    step = ofi.compile(Training(model.train(), len(batches)), images[:BATCH], labels[:BATCH])

    losses = []
    for batch in (progress := tqdm(batches, unit="step")):
        losses.append(step(images[batch], labels[batch]).item())
        progress.set_postfix_str(f"loss {losses[-1]:.3f}", refresh=False)
    model.load_state_dict(step.state_dict()["model"])
    return losses


def accuracy(model: flow.nn.Module, images: Images, labels: Labels) -> float:
    """In OneFlow eager."""
    with flow.no_grad():
        return float(np.mean(model.eval()(flow.tensor(images)).numpy().argmax(1) == labels))


def plot(losses: list[float], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(losses)
    axes.set(xlabel="step", ylabel="cross-entropy", title="ResNet-18 on handwritten digits")
    figure.savefig(path)


def main() -> int:
    parser = argparse.ArgumentParser(description="Fine-tune ResNet-18 on handwritten digits.")
    parser.add_argument("--epochs", type=int, default=3, help="by default 3")
    parser.add_argument("--plot", type=Path, default=Path("loss.png"), help="by default loss.png")
    arguments = parser.parse_args()
    if arguments.epochs < 1:
        parser.error("--epochs must be at least 1")
    if arguments.plot.suffix not in (".png", ".svg", ".pdf") or not arguments.plot.parent.is_dir():
        parser.error("--plot must name a .png, .svg or .pdf file in a folder that exists")

    flow.manual_seed(0)
    rng = np.random.default_rng(0)
    model, (images, labels) = pretrained(), digits(rng)
    losses = train(model, images[HELD_OUT:], labels[HELD_OUT:], arguments.epochs, rng)
    plot(losses, arguments.plot)
    print(f"The loss went from {losses[0]:.3f} to {losses[-1]:.3f}; see {arguments.plot}.")
    right = accuracy(model, images[:HELD_OUT], labels[:HELD_OUT])
    print(f"Accuracy on {HELD_OUT} digits that it has not seen: {right:.1%}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
