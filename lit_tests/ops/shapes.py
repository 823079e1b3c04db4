# REQUIRES: oneflow
# RUN: %differential %s
import oneflow as flow
import oneflow.nn.functional as F

from oneflow_iree.testing import boolean, case, f16, f32, f64, i8, i32, i64, u8


def internal(name):
    def call(*arguments):
        return getattr(flow._C, name)(*arguments)

    return call


case("identity", internal("identity"), f32(2, 3), ops="identity")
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
case("slice/one_step", lambda x: x[::2], f32(2, 1, 3, 4))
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
case(
    "concat/with_empty_vector",
    lambda none, x, y: flow.cat([none, x, none, y]),
    *(f32(0), f32(2, 3), f32(1, 3)),
    slow=True,
)
case("pad", lambda x: F.pad(x, (1, 2, 0, 3), value=1.5), f32(2, 3, 4), ops="pad")
case("pad/negative", lambda x: F.pad(x, (-1, 2, 1, -2)), f32(2, 3, 4))
case("pad/integers", lambda x: F.pad(x, (2, 1), value=-7), i64(2, 3), ops="pad")

case("amp_white_identity", internal("amp_white_identity"), f32(3), ops="amp_white_identity")
case("amp_black_identity", internal("amp_black_identity"), f16(3), ops="amp_black_identity")
case("copy", lambda x: flow._C.copy(x, "cpu", 0, False), i32(2, 3), slow=True)
case("clone", lambda x: x.clone(), f32(2, 3), slow=True)
case("contiguous", lambda x: x.t().contiguous().view(-1), f32(2, 3), slow=True)
case("detach_to_cpu", lambda x: x.detach().cpu() * 2, f32(2, 3), slow=True)

case(
    "reshape_like",
    internal("reshape_like"),
    f32(2, 6),
    f32(3, 4),
    ops="reshape_like",
)
case("reshape_as", lambda x, y: x.reshape_as(y), i8(6), f32(3, 2), slow=True)
case("view_as", lambda x, y: x.view_as(y), f64(1, 1), f32(), slow=True)

case("expand", lambda x: x.expand(2, -1, 4, -1), f32(3, 1, 5), ops="expand")
case("expand/0d", lambda x: x.expand(2, 3), i64(), ops="expand")
case("expand/last_axis", lambda x: x.expand(3, 17), f32(3, 1), slow=True)
case("expand/same_shape", lambda x: x.expand(2, 3), f32(2, 3), slow=True)
case("expand/only_unit_axes", lambda x: x.expand(1, 1, 3), f32(3), slow=True)
case("expand/to_empty", lambda x: x.expand(0, 3), f32(1, 3), slow=True)
case("expand/then_reshape", lambda x: x.expand(2, 3, 4).reshape(6, 4), f32(2, 1, 4), slow=True)
case(
    "expand/class_token",
    lambda t, x: flow.cat([t.expand(2, -1, -1), x], 1),
    f32(1, 1, 8),
    f32(2, 5, 8),
    slow=True,
)
case("expand_as", lambda x, y: x.expand_as(y), f32(3, 1), i32(2, 3, 4), slow=True)
case("broadcast_to", lambda x: flow.broadcast_to(x, (2, 3)), f32(3), slow=True)
case(
    "broadcast_tensors",
    lambda x, y: tuple(flow.broadcast_tensors(x, y)),
    f32(3, 1),
    f32(4),
    slow=True,
)
for name, shape, axes in [
    ("missing_axis", (3, 3), (1,)),
    ("unit_axes", (1, 3, 1), (0, 2)),
    ("missing_axes", (3,), (0, 2)),
    ("inferred_axes", (3, 1), ()),
]:
    case(
        f"broadcast_like/{name}",
        internal("broadcast_like"),
        f32(*shape),
        f32(3, 3, 3),
        axes,
        ops="broadcast_like",
        slow=name != "missing_axis",
    )

case("narrow", lambda x: x.narrow(1, 1, 2), f32(2, 4, 3), ops="narrow")
case("narrow/last_axis", lambda x: x.narrow(-1, 2, 3), f32(2, 5), slow=True)
case("narrow/whole", lambda x: x.narrow(0, 0, 2), f32(2, 5), slow=True)
case("narrow/empty", lambda x: x.narrow(0, 1, 0), f32(2, 5), slow=True)
case("split", lambda x: x.split(2, 1), f32(2, 5), ops="narrow")
case("split/sections", lambda x: x.split([1, 0, 3]), f32(4, 2), slow=True)
case("chunk", lambda x: x.chunk(3, -1), f32(2, 8), slow=True)
case("unbind", lambda x: x.unbind(1), f32(2, 3, 4), slow=True)
case("tensor_split", lambda x: flow.tensor_split(x, 3, 1), f32(2, 7), slow=True)
case("hsplit", lambda x: flow.hsplit(x, 2), f32(2, 6), slow=True)
case("vsplit", lambda x: flow.vsplit(x, (1, 3)), f32(4, 2), slow=True)
case(
    "split_like",
    lambda x, *likes: flow._C.split_like(x, likes, 1),
    f32(2, 6),
    f32(2, 1),
    f32(2, 3),
    f32(2, 2),
    ops="split_like",
)
case(
    "split_like/lower_rank",
    lambda x, *likes: flow._C.split_like(x, likes, 0),
    i64(5, 3),
    i64(2),
    i64(3),
    slow=True,
)

case("stack", lambda x, y: flow.stack([x, y, x], 1), f32(2, 3), f32(2, 3), ops="stack")
case("stack/0d", lambda x, y: flow.stack([x, y]), i64(), i64(), ops="stack")
case("stack/first_axis", lambda x, y: flow.stack([x, y]), f32(2, 3), f32(2, 3), slow=True)
case("stack/last_axis", lambda x, y: flow.stack([x, y], -1), f32(2, 3), f32(2, 3), slow=True)
case("stack/one", lambda x: flow.stack([x], 1), f32(2, 3), slow=True)
case("stack/many", lambda x: flow.stack([x] * 130, 1), f32(2), slow=True)
case("stack/empty", lambda x: flow.stack([x, x]), f32(0, 3), slow=True)
for name in ("hstack", "vstack", "dstack", "column_stack"):
    case(name, lambda x, y, name: getattr(flow, name)([x, y]), f32(3), f32(3), name, slow=True)

case("repeat", lambda x: x.repeat(2, 1, 3), f32(2, 3))
case("repeat/every_axis", lambda x: x.repeat(2, 3), i32(3, 2), slow=True)
case("repeat/0d", lambda x: x.repeat(4), f32(), slow=True)
case("tile", lambda x: x.tile(2), f32(2, 3), slow=True)
case("meshgrid", lambda x, y: tuple(flow.meshgrid(x, y)), f32(2), f32(3))
case(
    "meshgrid/xy",
    lambda *xs: tuple(flow.meshgrid(*xs, indexing="xy")),
    i64(2),
    i64(3),
    i64(4),
    slow=True,
)
case("movedim", lambda x: flow.movedim(x, (0, 1), (2, 0)), f32(2, 3, 4), slow=True)
case("swapaxes", lambda x: flow.swapaxes(x, 0, -1), f32(2, 3, 4), slow=True)
case("atleast_3d", flow.atleast_3d, f32(3), slow=True)
case("slice/new_axis_and_ellipsis", lambda x: x[None, ..., 1::3], f32(2, 3, 8), slow=True)
case("slice/step_past_the_end", lambda x: x[1::10], f32(4, 2), slow=True)
case("slice/negative_step", lambda x: x[::-1], f32(4), raises="Step must be greater than zero")


def updated(x, value, *bounds):
    return flow._C.slice_update(x, value, *bounds, inplace=False)


case("slice_update", updated, f32(4, 5), f32(2, 3), (1, 2), (3, 5), (1, 1), ops="slice_update")
case("slice_update/steps", updated, f32(5, 8), f32(2, 3), (1, 0), (5, 7), (2, 3))
case("slice_update/whole", updated, f32(2, 3), f32(2, 3), (0, 0), (2, 3), (1, 1), slow=True)
case("slice_update/rows", updated, f32(4, 3), f32(2, 3), (1, 0), (3, 3), (1, 1), slow=True)
case("slice_update/one_element", updated, f32(3, 3), f32(1, 1), (1, 2), (2, 3), (1, 1), slow=True)
case("slice_update/empty", updated, f32(3), f32(0), (1,), (1,), (1,), slow=True)
case(
    "slice_update/keeps_its_input",
    lambda x, value: (updated(x, value, (1,), (3,), (1,)), x * 2),
    f32(4),
    f32(2),
)


def moved(x, read, start, stop, step):
    x = x + 1
    return updated(x, read(x), start, stop, step)


# IREE on its own would overwrite the elements that it has yet to read.
for name, read, shape, bounds, slow in [
    ("run", lambda x: x[:-1], (400,), ((1,), (400,), (1,)), False),
    ("scaled_run", lambda x: x[:-1] * 2, (400,), ((1,), (400,), (1,)), False),
    ("columns", lambda x: x[:, :-1], (9, 400), ((0, 1), (9, 400), (1, 1)), False),
    ("spread", lambda x: x[:200], (400,), ((0,), (400,), (2,)), True),
    ("transposed", lambda x: x[1:, 1:].t(), (90, 90), ((1, 1), (90, 90), (1, 1)), True),
]:
    case(
        f"slice_update/from_itself/{name}",
        lambda x, read=read, bounds=bounds: moved(x, read, *bounds),
        f32(*shape),
        slow=slow,
    )


def update_both(x, value):
    value = value + 1
    return updated(x, value, (1,), (401,), (1,)), updated(value, x[:399], (1,), (400,), (1,))


case("slice_update/value_updated_later", update_both, f32(402), f32(400), slow=True)
case(
    "slice_update/large",
    lambda x, value: updated(x * 2, value.relu(), (0, 1), (600, 400), (2, 2)) + 1,
    f32(600, 400),
    f32(300, 200),
    slow=True,
)

for make in (f16, f64, i8, u8, i32, i64, boolean):
    dtype = make.dtype
    case(f"expand/{dtype}", lambda x: x.expand(2, 3, 5), make(3, 1), slow=True)
    case(f"narrow/{dtype}", lambda x: x.narrow(0, 1, 3), make(5, 3), slow=True)
    case(f"stack/{dtype}", lambda x, y: flow.stack([x, y], 1), make(3, 3), make(3, 3), slow=True)
    case(f"slice_update/{dtype}", updated, make(7), make(3), (1,), (7,), (2,), slow=True)
