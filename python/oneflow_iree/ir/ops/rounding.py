"""Rounding to whole numbers."""

from oneflow_iree.ir.spec import define

define("ceil floor rint round", "x -> y", elementwise=True)
define("trunc", "in -> out", elementwise=True)
