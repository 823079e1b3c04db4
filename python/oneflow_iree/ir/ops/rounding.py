"""Rounding to whole numbers."""

from oneflow_iree.ir.spec import Trait, define

define("ceil floor rint round", "x -> y", Trait.ELEMENTWISE)
define("trunc", "in -> out", Trait.ELEMENTWISE)
