"""All use of OneFlow's internals. Importing this package does not import OneFlow."""

from oneflow_iree.capture.eager import EagerProgram
from oneflow_iree.capture.framework import import_oneflow, is_tensor, to_array, to_tensor
from oneflow_iree.capture.own_tensors import check_own_tensors
from oneflow_iree.capture.rehearsal import rehearsed
from oneflow_iree.capture.snapshot import Snapshot
from oneflow_iree.capture.traces import Trace
from oneflow_iree.capture.tracing import trace

__all__ = [
    "EagerProgram",
    "Snapshot",
    "Trace",
    "check_own_tensors",
    "import_oneflow",
    "is_tensor",
    "rehearsed",
    "to_array",
    "to_tensor",
    "trace",
]
