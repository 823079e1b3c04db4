"""Exponentials, logarithms and hyperbolic functions."""

from oneflow_iree.ir.spec import define

define("exp expm1 log log2 log10 log1p", "x -> y", elementwise=True)
define("sinh cosh asinh acosh atanh", "x -> y", elementwise=True)
