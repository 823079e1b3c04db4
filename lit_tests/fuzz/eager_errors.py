# Findings in which the compiled result is right, and eager's is not.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import case, f32

# Eager gives 1.4e-6.
case("log_softmax/one_class", flow.log_softmax, f32(3, 1), 1, expected=np.zeros((3, 1), np.float32))
