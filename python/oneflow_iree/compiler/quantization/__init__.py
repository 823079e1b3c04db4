"""Post-training quantisation to int8."""

from oneflow_iree.compiler.quantization.entry import QuantizedModel, quantize
from oneflow_iree.compiler.quantization.table import CalibrationTable

__all__ = ["CalibrationTable", "QuantizedModel", "quantize"]
