# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F

from oneflow_iree.testing import boolean, case, f32, i64, seeded

X = f32(3, 4)


def program(statements, *inputs, raises=None, slow=False):
    """Run statements on `y = x * 2`, and return `y` and every tensor that they name."""

    def run(x, *others):
        names = {"y": x * 2}
        exec(
            statements,
            {"x": x, "flow": flow, "F": F, **dict(zip("ijk", others, strict=False))},
            names,
        )
        return names

    case(statements, run, *(inputs or [X]), raises=raises, slow=slow)


# Writes through each kind of view.
program("y += 1; y *= x; y.clamp_(-1, 1)")
program("y[:, :2].clamp_(0, 1)")
program("y[1].mul_(3)")
program("y[::2, 1::2] += 1")
program("y[:, :2] += y[:, 2:]")
program("y[None, ..., 1].add_(5)")
program("y[1, 2] -= 4")
program("y.view(2, 6)[1].fill_(7)")
program("y.reshape(-1)[3:9].relu_()")
program("flow.reshape(y, (4, 3))[0].zero_()")
program("y.flatten().mul_(-1)")
program("y.transpose(0, 1)[1].add_(x[:, 0])")
program("y.T[2:].sub_(1)")
program("y.reshape(3, 2, 2).permute(2, 0, 1)[0, 1:].mul_(0)")
program("y.unsqueeze(1).squeeze()[0].add_(1)")
program("y.narrow(1, 1, 2).add_(1)")
program("flow.select(y, -1, -2).add_(1)")
program("a, b = y.chunk(2, 1); a += b; b *= a")
program("a, b, c = y.unbind(0); b.copy_(a + c)")
program("F.relu(y[1:], inplace=True)")
program("y.detach().add_(1)")
program("y.data += 1")
program("y.contiguous().add_(1)")
program("y.masked_fill_(x > 0, 9)[0].add_(1)")

# Views see later writes to what they were taken from.
program("row = y[0]; y += 1")
program("row = y[0]; column = y[:, 0]; row += 1; before = column * 1; column *= 2")
program("wide = y[0].expand(5, 4); y *= 3")

# Copies see none.
program("z = y.clone(); z += 1")
program("z = y[0].clone(); y += 1")
program("z = x.clone(); z += 1")
program("z = y.t().reshape(-1); z += 1")
program("z = y.t().contiguous(); z += 1")
program("z = x.t().contiguous(); z += 1")
program("z = y[:, :2].reshape(-1); y += 1")
program("z = y[[0, 2]]; z += 1")
program("z = x.repeat(2, 1); z += 1")
program("z = x.repeat(2, 1, 1); z += 1")
program("z = flow.tensor([1.0, 2.0]); z[0] = x.sum()")
program("z = y.to('cpu', copy=True); z += 1")

# Indexed assignment.
ROWS, COLUMNS = np.int64([2, 0]), np.int64([1, 3])
program("y[0] = 5")
program("y[:, 1] = x[:, 0]")
program("y[1:, ::2] = x[0, :2]")
program("y[None, ..., 1] = x[:, 0]")
program("y[0] = y[2]")
program("y.t()[0] = -1")
program("y[i] = 5", X, ROWS)
program("y[i] = x[:2]", X, ROWS)
program("y[:, i] = x[:, :2]", X, COLUMNS)
program("y[i, j] = k", X, ROWS, COLUMNS, f32(2))
program("y[i, 1:3] += 1", X, ROWS)
program("y[[0, 2]] = x[1]")
program("y[1:][i] = 0", X, np.int64([1]))
program("y[i] = x[:, 0].reshape(3, 1)", X, np.int64([1, 1, 0]))
program("y[x > 0] = 0")
program("y[i] = 3", X, boolean(3))
program("y[0] = 7", i64(3, 4))
program("y[i] = 1", X, np.int64([3]), raises="out of (range|bounds)")

# Writes to an input, whose new value is compared too.
program("x += 1")
program("x[0].zero_()")
program("x.view(-1)[0] = 1")
program("x.copy_(y)")

# Refusals.
program("y[1:] += y[:-1]", raises="overlaps")
program("y[1:] = y[:-1]", raises="overlaps")
program("y -= y[0]", raises="overlaps")
program("y[0].expand(2, 4).add_(1)", raises="overlaps")
program("y.diagonal().add_(1)", raises="cannot be followed")
program("z = y.unfold(1, 2, 2); y += 1", raises="cannot be followed")
program("z = y[1:].as_strided((2,), (1,), 0)", raises="as_strided of a view")
program("z = y.narrow(1, -3, 2)", raises="negative start")
program("z = flow.tensor([1.0]); z += x.sum(); z = x * z.item()", raises="changes the tensor")
program("y.data = x", raises=r"assigning to \.data")
program("y.t().contiguous_()", raises="contiguous_")


class WritesWithWeight(flow.nn.Module):
    """Where a tensor requires a gradient, OneFlow computes these writes from a copy."""

    def __init__(self, write):
        super().__init__()
        self.write, self.weight = write, flow.nn.Parameter(flow.ones(4))

    def forward(self, x):
        y = x * self.weight
        self.write(y[1], self.weight)
        return y


class ClampsItsWeight(flow.nn.Linear):
    def forward(self, x):
        with flow.no_grad():
            self.weight.clamp_(-0.1, 0.1)
        return super().forward(x)


for name, write in {
    "mul_": lambda row, w: row.mul_(w),
    "*=": lambda row, w: row.__imul__(w),
    "div_": lambda row, w: row.div_(w),
    "/=": lambda row, w: row.__itruediv__(w),
    "clamp_": lambda row, w: row.clamp_(-0.1, 0.1),
    "clip_": lambda row, w: row.clip_(min=0.1),
    "clamp_min_": lambda row, w: row.clamp_min_(0.1),
}.items():
    sizes = [{"n": 2}, {"n": 5}]
    case(f"with a weight/{name}", seeded(WritesWithWeight(write)), f32("n", 4), sizes=sizes)
case("with a weight/static", seeded(WritesWithWeight(lambda row, w: row.mul_(w))), f32(3, 4))
case("with a weight/clamped", seeded(ClampsItsWeight(4, 3)), f32(2, 4))
