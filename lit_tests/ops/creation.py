# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import boolean, case, f16, f32, f64, i8, i32, i64, u8


def dtype_named(name):
    return getattr(flow, name)


case("zeros", lambda: flow.zeros(2, 3), ops="constant")
case("ones", lambda: flow.ones(5, dtype=flow.int32), slow=True)
case("full", lambda: flow.full((2, 3), -2.5), ops="constant")
case("full/large_integer", lambda: flow.full((2,), 2**53 + 1, dtype=flow.int64))
case("full/infinity", lambda: flow.full((2,), -np.inf), slow=True)
case("full/nan", lambda: flow.full((2,), np.nan), slow=True)
case("full/empty", lambda x: (flow.full((0, 2), 1.0), x), f32(2), slow=True)
case(
    "full/tensor",
    lambda x: flow._C.tensor_constant((2, 3), x, dtype=x.dtype),
    f32(),
    ops="tensor_constant",
)
case(
    "full/tensor_of_one_element",
    lambda x: flow._C.tensor_constant((4,), x, dtype=x.dtype),
    i64(1),
    slow=True,
)
case("full_like", lambda x: flow.full_like(x, 3), i32(2, 3), slow=True)
case("new_ones", lambda x: x.new_ones((3, 2)), f64(2), slow=True)
case("new_zeros", lambda x: x.new_zeros((3, 2)), i8(2), slow=True)
case("new_full", lambda x: x.new_full((3, 2), 1.5), f16(2), slow=True)
case("ones_like", flow.ones_like, f32(2, 3), slow=True)
case("zeros_like/nan", flow.zeros_like, np.float32([np.nan, np.inf]), slow=True)

case("empty", lambda: flow.empty(2, 3), ops="empty", expected=np.zeros((2, 3), np.float32))
case("new_empty", lambda x: x.new_empty((3,)), i64(2), expected=np.zeros(3, np.int64), slow=True)
case("empty/filled", lambda: flow.empty(2, 3).fill_(4), slow=True)

case("fill", lambda x: x.clone().fill_(-1.5), f32(2, 3), ops="fill_")
case("fill/integer", lambda x: x.clone().fill_(-7), i64(3), ops="fill_")
case("fill/0d", lambda x: x.clone().fill_(2), f32(), slow=True)
case("fill/truncates", lambda x: x.clone().fill_(-2.7), i32(3), slow=True)
case("fill_tensor", lambda x, v: x.clone().fill_(v), f32(2, 3), f32(), ops="fill_tensor_")
case("fill_tensor/converts", lambda x, v: x.clone().fill_(v), f32(3), i64(), slow=True)
case("fill_tensor/computed", lambda x: x.clone().fill_(x.sum()), f32(5), slow=True)

case("eye", lambda: flow.eye(3), ops="eye")
case("eye/wide", lambda: flow.eye(2, 5, dtype=flow.int64), ops="eye")
case("eye/tall", lambda: flow.eye(37, 19), slow=True)
case("eye/one", lambda: flow.eye(1), slow=True)

case("arange", lambda: flow.arange(5), ops="arange")
case("arange/step", lambda: flow.arange(-3, 9, 5), ops="arange")
case("arange/down", lambda: flow.arange(10, -3, -4))
case("arange/floats", lambda: flow.arange(0.5, 2.0, 0.4), ops="arange")
case("arange/floats_down", lambda: flow.arange(1.0, -1.0, -0.3), slow=True)
case("arange/rounded_count", lambda: flow.arange(1.0, 1.3, 0.1), slow=True)
case("arange/one_element", lambda: flow.arange(4, 5), slow=True)
case("arange/long", lambda: flow.arange(100_003), slow=True)
case("arange/beyond_32_bits", lambda: flow.arange(2**40, 2**40 + 2**35, 2**33), slow=True)
case("arange/empty", lambda x: (flow.arange(3, 3), x), f32(2), slow=True)
case("arange/positions", lambda x: x + flow.arange(x.shape[1]).float(), f32(2, 33), slow=True)
case("arange/zero_step", lambda: flow.arange(0, 3, 0), raises="step must be nonzero", slow=True)
case("linspace", lambda: flow.linspace(-1, 2, 7))
case("linspace/down", lambda: flow.linspace(3.0, 0.5, 11), slow=True)
case("linspace/one_step", lambda: flow.linspace(3.0, 5.0, 1), slow=True)

for make in (f16, f64, i8, u8, i32, i64, boolean):
    dtype = make.dtype
    case(f"full/{dtype}", lambda d: flow.full((5,), 3, dtype=dtype_named(d)), dtype, slow=True)
    case(f"ones_like/{dtype}", flow.ones_like, make(3), slow=True)
for make in (f16, f64, i8, u8, i32):
    case(f"fill/{make.dtype}", lambda x: x.clone().fill_(100), make(5), slow=True)
for make in (f16, f64, i8, i64):
    case(f"fill_tensor/{make.dtype}", lambda x, v: x.clone().fill_(v), make(5), make(), slow=True)
for dtype in ("float64", "int8", "uint8", "int32", "bool"):
    case(f"eye/{dtype}", lambda d: flow.eye(3, 4, dtype=dtype_named(d)), dtype, slow=True)
for dtype in ("float32", "float64", "int8", "uint8", "int32"):
    case(
        f"arange/{dtype}", lambda d: flow.arange(3, 120, 7, dtype=dtype_named(d)), dtype, slow=True
    )
