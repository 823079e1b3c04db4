# Ops after a transpose, which IREE moves past them. Some releases get that wrong.
# REQUIRES: oneflow
# RUN: %differential %s
from oneflow_iree.testing import case, f32

# All sizes are equal, so that a wrong permutation would still give the right shape.
case("slice/last_axis", lambda x: x.permute(1, 2, 0)[:, :, 1] + 1, f32(4, 4, 4))
case("slice/first_axis", lambda x: x.permute(2, 0, 1)[1] + 1, f32(4, 4, 4))
case("slice/heads", lambda x: x.permute(2, 0, 3, 1, 4)[1] + 1, f32(3, 3, 3, 3, 3))
case("reads_its_indices", lambda x: x.t().tril().t() + 1, f32(5, 5))
