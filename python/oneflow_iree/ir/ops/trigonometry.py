"""Trigonometric functions and their inverses."""

from oneflow_iree.ir.spec import define

define("sin cos tan asin acos atan", "x -> y", elementwise=True)
define("atan2", "x y -> z", elementwise=True)
