"""Trigonometric functions and their inverses."""

from oneflow_iree.ir.spec import Trait, define

define("sin cos tan asin acos atan", "x -> y", Trait.ELEMENTWISE)
define("atan2", "x y -> z", Trait.ELEMENTWISE)
