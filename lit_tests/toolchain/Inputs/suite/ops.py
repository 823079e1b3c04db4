# Each case has a linalg op of its own, for a fault to strike at.
# RUN: %differential %s
import oneflow as flow

from oneflow_iree.testing import case, f32

case("abs", flow.abs, f32(8))
case("floor", flow.floor, f32(8))
case("<b>|ceil", flow.ceil, f32(8))
case("sqrt", flow.sqrt, f32(8, low=1, high=2))
case("scale", lambda x: x * 1.25, f32(8))
