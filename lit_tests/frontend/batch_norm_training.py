# In training mode, batch norm's running statistics are state.
# REQUIRES: oneflow
# RUN: %differential %s
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import case, f32, f64, seeded


def training(module):
    return seeded(module).train()


def functional(x, mean, variance):
    return F.batch_norm(x, mean, variance, training=True, momentum=0.3)


def add_relu(x, addend, mean, variance, gamma, beta):
    return flow._C.normalization_add_relu(x, addend, mean, variance, gamma, beta, is_training=True)


def on_one_rank(module):
    where = {"placement": flow.placement("cpu", [0]), "sbp": flow.sbp.broadcast}
    module = module.to_global(**where)
    return lambda x: module(x.to_global(**where)).to_local()


X, VECTOR, VARIANCE, THRICE = f32(2, 3, 4, 5), f32(3), f32(3, low=0.5), [{}] * 3
case("module", training(nn.BatchNorm2d(3)), X, sizes=THRICE, ops="update_state")
case("functional", functional, X, VECTOR, VARIANCE, slow=True)
case("narrower_statistics", functional, f64(2, 3, 4), VECTOR, VARIANCE, slow=True)
case("one_sample", functional, f32(1, 3), VECTOR, VARIANCE, slow=True)
case("too_few_statistics", functional, X, f32(1), f32(1), raises="each channel", slow=True)
case("add_relu", add_relu, X, X, VECTOR, VARIANCE, VECTOR, VECTOR, slow=True)
case("global", on_one_rank(training(nn.BatchNorm2d(3))), X, sizes=THRICE, slow=True)
case(
    "dynamic",
    training(nn.BatchNorm1d(3, momentum=0.7, affine=False)),
    f32("n", 3),
    sizes=[{"n": 9}, {"n": 5}],
    slow=True,
)
