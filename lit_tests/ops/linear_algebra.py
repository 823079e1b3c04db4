# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import case, f32, f64

case("cross", flow.linalg.cross, f32(5, 3), f32(5, 3), ops="linalg_cross")
case("cross/middle_axis", lambda a, b: flow.cross(a, b, dim=1), f32(3, 3, 4), f32(3, 3, 4))
case("cross/vectors", flow.linalg.cross, f32(3), f32(3), slow=True)
case("cross/broadcast", flow.linalg.cross, f32(4, 5, 3), f32(1, 5, 3), slow=True)
case("cross/float64", flow.linalg.cross, f64(5, 3), f64(5, 3), slow=True)


def well_conditioned(*shape, dtype=np.float32):
    """Each has one large element a row, away from the diagonal, so that rows must be swapped."""
    rng, n = np.random.default_rng(0), shape[-1]
    return (rng.standard_normal(shape) - n * rng.permutation(np.eye(n))).astype(dtype)


inv = flow.linalg.inv
case("inv/batch", inv, well_conditioned(2, 3, 5, 5), ops="inv")
case("inv/zero_diagonal", inv, np.float32([[0, -2, 0], [1e-20, 0, 3], [-4, 1, 0]]))
case("inv/one_element", inv, np.float32([[4]]), slow=True)
case("inv/large", inv, well_conditioned(100, 100), slow=True)
case("inv/float64", inv, well_conditioned(6, 6, dtype=np.float64), slow=True)
case("inv/singular", inv, np.float32([[[1, 0], [0, 1]], [[3, 7], [3, 7]]]), raises="is singular")
case("inv/zeros", inv, np.zeros((3, 3), np.float32), raises="is singular", slow=True)

for order in (2, 1, 0, 3, -1.5, np.inf, -np.inf):
    case(
        f"vector_norm/{order}",
        lambda x, order=order: flow.linalg.vector_norm(x, order, dim=1),
        f32(3, 9),
        slow=order != 2,
    )
for order in ("fro", 1, -1, np.inf):
    case(
        f"matrix_norm/{order}",
        lambda x, order=order: flow.linalg.matrix_norm(x, order, keepdim=True),
        f32(2, 4, 5),
        slow=True,
    )
case("norm/all", flow.norm, f32(3, 4, 5))
case("norm/keepdim", lambda x: x.norm(dim=-1, keepdim=True), f32(3, 4, 5), slow=True)
case("norm/float64", lambda x: flow.linalg.norm(x, dim=0), f64(7, 3), slow=True)
