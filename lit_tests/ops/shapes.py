# REQUIRES: oneflow
# RUN: %differential %s
import oneflow as flow
import oneflow.nn.functional as F

from oneflow_iree.testing import boolean, case, f32, i64, u8

case("identity", flow._C.identity, f32(2, 3), ops="identity")
case("input_returned_twice", lambda x: (x, x), f32(2, 3))
for before, after in [
    ((2, 3, 4), (6, 4)),
    ((6, 4), (2, 3, 2, 2)),
    ((2, 3, 4), (4, 6)),
    ((2, 3, 4, 5), (3, 2, 20)),
    ((1, 6, 1, 1), (6,)),
    ((2, 1, 3), (2, 3, 1)),
    ((1, 1), ()),
    ((), (1, 1)),
    ((4, 6), (-1, 3)),
    ((0, 4), (4, 0)),
]:
    case(f"reshape/{before}->{after}", lambda x, s: flow.reshape(x, s) * 2, f32(*before), after)
case("flatten", lambda x: x.flatten(1), f32(2, 3, 4), ops="reshape")
case("expand_dims", lambda x: (x.unsqueeze(0), x.unsqueeze(-1)), f32(2, 3), ops="expand_dims")
case("squeeze", lambda x: (x.squeeze(), x.squeeze(2)), f32(1, 3, 1), ops="squeeze")
case("transpose", lambda x: x.permute(2, 0, 1), f32(2, 3, 4), ops="transpose")
case("transpose/chain", lambda x: x.permute(2, 0, 1).transpose(0, 1), f32(3, 3, 3))
case("transpose/unit_axes", lambda x: x.permute(0, 2, 3, 1), f32(2, 3, 1, 1))
case("transpose/bool", lambda x: x.t(), boolean(3, 5))
case("slice", lambda x: x[1:, :-1, ::2], f32(3, 4, 5), ops="slice")
case("slice/index", lambda x: x[-1, :, 2], i64(3, 4, 5), ops="slice")
case("slice/out_of_range", lambda x: x[-10:10], f32(3))
case("slice/empty", lambda x: x[2:1], f32(3, 2))
for dim in (0, 1, -1):
    case(
        f"concat/{dim}",
        lambda *xs, d=dim: flow.cat(xs, d),
        f32(2, 2, 2),
        f32(2, 2, 2),
        f32(2, 2, 2),
        ops="concat",
    )
case("concat/uneven", lambda x, y: flow.cat([x, y, x], 1), u8(2, 1), u8(2, 5), ops="concat")
case("concat/with_empty", lambda x, y: flow.cat([x, y]), f32(0, 2), f32(1, 2))
case("pad", lambda x: F.pad(x, (1, 2, 0, 3), value=1.5), f32(2, 3, 4), ops="pad")
case("pad/negative", lambda x: F.pad(x, (-1, 2, 1, -2)), f32(2, 3, 4))
case("pad/integers", lambda x: F.pad(x, (2, 1), value=-7), i64(2, 3), ops="pad")
