# OneFlow's own flow.select asks for strides, which a traced tensor lacks.
# REQUIRES: oneflow
# RUN: %differential %s
import functools

import oneflow as flow
from oneflow import select

from oneflow_iree.testing import case, f32

case("as_the_program", flow.select, f32(2, 3, 4), 1, -1)
case("partial", functools.partial(flow.select, dim=-1, index=2), f32(2, 3, 4), slow=True)
case("to_a_scalar", lambda x: flow.select(input=x, dim=0, index=1), f32(3), slow=True)
case("dynamic", flow.select, f32("n", 3), 0, -2, sizes=[{"n": 4}, {"n": 2}, {"n": 7}], slow=True)
case("out_of_range", flow.select, f32(2, 3), 1, 3, raises="(?i)index", slow=True)
case("imported", lambda x: select(x, 0, 1), f32(2, 3), raises="call it as flow.select", slow=True)
