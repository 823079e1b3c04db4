"""Activation functions."""

from oneflow_iree.dialect.attributes import FLOAT
from oneflow_iree.dialect.spec import define

define("relu sigmoid tanh", "x -> y", elementwise=True)
define("gelu silu", "in -> out", elementwise=True)
define("leaky_relu", "x -> y", elementwise=True, alpha=FLOAT)
define("hardtanh", "in -> out", elementwise=True, min_val=FLOAT, max_val=FLOAT)
define("softmax", "in -> out")
define("log_softmax", "in -> prob")
