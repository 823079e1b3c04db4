"""All use of OneFlow's internals. Importing this package does not import OneFlow.

`tracing` turns one path through an `eager` program into a graph, with the help of `capture` and
`state`, and `dynamic` does so with symbolic sizes. `paths` joins them all. `interpreter` goes the
other way, and runs a graph in eager.
"""

from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.framework import import_oneflow, is_tensor, to_array, to_tensor
from oneflow_iree.frontend.paths import trace
from oneflow_iree.frontend.snapshot import Snapshot, check_own_tensors
from oneflow_iree.frontend.state.rehearsal import rehearsed
from oneflow_iree.frontend.tracing import Trace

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
