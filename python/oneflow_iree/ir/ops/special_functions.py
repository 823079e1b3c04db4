"""The error function, its relatives, and the logarithm of the gamma function."""

from oneflow_iree.ir.spec import define

define("erf erfc erfinv lgamma", "x -> y", elementwise=True)
