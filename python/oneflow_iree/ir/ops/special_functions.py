"""The error function, its relatives, and the logarithm of the gamma function."""

from oneflow_iree.ir.spec import Trait, define

define("erf erfc erfinv lgamma", "x -> y", Trait.ELEMENTWISE)
