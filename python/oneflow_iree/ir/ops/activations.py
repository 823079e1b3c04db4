"""Activation functions."""

from oneflow_iree.ir.attributes import FLOAT
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import type_rule, unchanged

define("relu sigmoid log_sigmoid tanh quick_gelu", "x -> y", Trait.ELEMENTWISE)
define(
    "gelu fast_gelu silu mish selu softsign hardsigmoid hardswish", "in -> out", Trait.ELEMENTWISE
)
define("leaky_relu", "x -> y", Trait.ELEMENTWISE, alpha=FLOAT)
define("hardtanh", "in -> out", Trait.ELEMENTWISE, min_val=FLOAT, max_val=FLOAT)
define("elu celu softshrink", "in -> out", Trait.ELEMENTWISE, alpha=FLOAT)
define("hardshrink", "in -> out", Trait.ELEMENTWISE, lambd=FLOAT)
define("threshold", "in -> out", Trait.ELEMENTWISE, threshold_val=FLOAT, value=FLOAT)
define("softplus", "in -> out", Trait.ELEMENTWISE, beta=1.0, threshold=20.0)
define("prelu", "x alpha -> y")
define("softmax", "in -> out")
define("log_softmax", "in -> prob")


type_rule("prelu softmax log_softmax")(unchanged)
