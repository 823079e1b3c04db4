# Findings in which the compiled result is right, and eager's is not.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import case, f32, f64

# Eager gives 1.4e-6.
case("log_softmax/one_class", flow.log_softmax, f32(3, 1), 1, expected=np.zeros((3, 1), np.float32))


def kl_div(x, target):
    return flow.nn.KLDivLoss(reduction="none")(x, target)


def with_rounded_logarithm(x, target):
    return target * (np.float32(np.log(np.float64(np.float32(target)))) - x)


# Eager's float32 logarithm is one unit off for about 1% of these, which float64's tolerance shows.
case(
    "kl_div/float64", kl_div, f64(999), f64(999, low=0.05, high=1), expected=with_rounded_logarithm
)
