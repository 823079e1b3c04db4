"""Shrinks a failing program while it fails the same way, and writes it out as reproducers."""

from oneflow_iree.checks.reduce.failure import Failure, find_failure
from oneflow_iree.checks.reduce.reducer import Reduced, reduce_program
from oneflow_iree.checks.reduce.reproducers import write_reproducers

__all__ = ["Failure", "Reduced", "find_failure", "reduce_program", "write_reproducers"]
