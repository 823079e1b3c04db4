"""What int8 costs a model, layer by layer."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class LayerReport:
    name: str
    is_int8: bool
    reason: str
    """Why it is in float, if it is."""
    error: float | None
    """Of its own result in int8, given exact inputs. None if it was never a candidate."""
    output_error: float | None
    """Of the model with this layer alone in int8. Only an error budget's search measures it."""


@dataclass(frozen=True)
class QuantizationReport:
    """An error is the norm of the difference from float, over the norm of the float values."""

    layers: tuple[LayerReport, ...]
    error: float
    """Of the model's worst output."""
    batches: int
    """How many calibration batches the errors were measured on."""

    @property
    def float_layers(self) -> list[str]:
        return [layer.name for layer in self.layers if not layer.is_int8]

    def __str__(self) -> str:
        width = max(len("layer"), *(len(layer.name) for layer in self.layers))
        was_searched = any(layer.output_error is not None for layer in self.layers)

        def row(name: str, error: str, output_error: str, precision: str) -> str:
            return f"{name:{width}}  {error:>8}  {f'{output_error:>9}  ' * was_searched}{precision}"

        rows = [
            row(
                layer.name,
                _percent(layer.error),
                _percent(layer.output_error),
                "int8" if layer.is_int8 else f"float: {layer.reason}",
            )
            for layer in self.layers
        ]
        in_int8 = len(self.layers) - len(self.float_layers)
        summary = (
            f"{in_int8} of {len(self.layers)} layers are in int8; "
            f"the output's error is {_percent(self.error)} on {self.batches} calibration "
            f"batch{'es' * (self.batches != 1)}"
        )
        return "\n".join([row("layer", "error", "at output", "precision"), *rows, summary])


def _percent(error: float | None) -> str:
    return "-" if error is None else f"{error:.3%}"
