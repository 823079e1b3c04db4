"""The `oneflow` dialect: the table of its ops, and reading, editing and printing programs."""

from oneflow_iree.dialect.graph import Op, Value
from oneflow_iree.dialect.ops import OPS
from oneflow_iree.dialect.program import Program
from oneflow_iree.dialect.reader import read_programs

__all__ = ["OPS", "Op", "Program", "Value", "read_programs"]
