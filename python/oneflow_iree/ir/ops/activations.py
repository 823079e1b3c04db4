"""Activation functions."""

from oneflow_iree.ir.attributes import FLOAT
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import type_rule, unchanged

define("relu sigmoid log_sigmoid tanh quick_gelu", "x -> y", elementwise=True)
define(
    "gelu fast_gelu silu mish selu softsign hardsigmoid hardswish", "in -> out", elementwise=True
)
define("leaky_relu", "x -> y", elementwise=True, alpha=FLOAT)
define("hardtanh", "in -> out", elementwise=True, min_val=FLOAT, max_val=FLOAT)
define("elu celu softshrink", "in -> out", elementwise=True, alpha=FLOAT)
define("hardshrink", "in -> out", elementwise=True, lambd=FLOAT)
define("threshold", "in -> out", elementwise=True, threshold_val=FLOAT, value=FLOAT)
define("softplus", "in -> out", elementwise=True, beta=1.0, threshold=20.0)
define("prelu", "x alpha -> y")
define("softmax", "in -> out")
define("log_softmax", "in -> prob")


type_rule("prelu softmax log_softmax")(unchanged)
