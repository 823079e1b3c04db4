"""All use of OneFlow's internals. Importing this package does not import OneFlow."""

from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.framework import import_oneflow, is_tensor, to_array, to_tensor
from oneflow_iree.frontend.own_tensors import check_own_tensors
from oneflow_iree.frontend.rehearsal import rehearsed
from oneflow_iree.frontend.snapshot import Snapshot
from oneflow_iree.frontend.traces import Trace
from oneflow_iree.frontend.tracing import trace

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
