"""Exponentials, logarithms and hyperbolic functions."""

from oneflow_iree.ir.spec import Trait, define

define("exp expm1 log log2 log10 log1p", "x -> y", Trait.ELEMENTWISE)
define("sinh cosh asinh acosh atanh", "x -> y", Trait.ELEMENTWISE)
