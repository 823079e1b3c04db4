# REQUIRES: oneflow
# RUN: %differential %s
import oneflow as flow

from oneflow_iree.testing import case, f32, f64, i32

case("sum/all", flow.sum, f32(3, 4, 5), ops="reduce_sum")
case("sum/axes", lambda x: x.sum([0, 2]), f32(3, 4, 5), ops="reduce_sum")
case("sum/keepdim", lambda x: x.sum(-2, keepdim=True), f32(3, 4, 5), ops="reduce_sum")
case("sum/float64", lambda x: x.sum(1), f64(3, 40))
case("sum/integers", lambda x: x.sum(0), i32(30, 4))
case("sum/of_nothing", lambda x: x.sum(1), f32(3, 0))
case("mean", lambda x: x.mean([2, 3]), f32(2, 3, 7, 7), ops="reduce_sum scalar_mul")
