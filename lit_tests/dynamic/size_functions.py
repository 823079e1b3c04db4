# The module computes each function in a formula as Python does, at sizes too large to allocate.
# RUN: %pytest %s
import math
import random

import numpy as np
import pytest

import oneflow_iree as ofi
from oneflow_iree.ir.sizes import parse_extent

FACTORS = (0.7, 1.1, 1.7, 0.29, 1 / 3, 4.35, 1e-3, 1e-30, math.pi, 1000.1)
FORMULAS = [
    *(f"{name}(n*{factor!r})" for name in ("floor", "ceil") for factor in FACTORS),
    *("isqrt(n)", "bit_length(n)", "pow(2,n-n//62*62)", "pow(10,n-n//19*19)"),
]
PYTHON = {**vars(math), "pow": pow, "bit_length": int.bit_length}


def test_against_python(tmp_path):
    results, types = (
        ", ".join(form.format(index) for index in range(len(FORMULAS)))
        for form in ("%y{}", "tensor<i64>")
    )
    lines = [
        f'func.func @main(%x: tensor<?x?xi8, ["n", "m"]>) -> ({types}) {{',
        *(
            f'%y{index} = "oneflow.size"() {{of = "{formula}", dtype = i64}} : () -> tensor<i64>'
            for index, formula in enumerate(FORMULAS)
        ),
        f"return {results} : {types} }}",
    ]
    (tmp_path / "sizes.mlir").write_text("\n".join(lines))
    model, rng = ofi.compile(tmp_path / "sizes.mlir"), random.Random(0)
    counts = [*range(200), *(2**bits + step for bits in range(8, 40) for step in (-1, 0, 1))]
    counts += [300 * rng.getrandbits(rng.randint(1, 31)) for _ in range(300)]
    for n in counts:
        found = [int(y) for y in model(np.empty((n, 0), np.int8))]
        assert found == [eval(formula, PYTHON, {"n": n}) for formula in FORMULAS], n


@pytest.mark.parametrize(
    "text", ["pow(1,n)", "pow(n,2)", "floor(n*-0.5)", "ceil(n*1e30)", "floor(n)", "exit(n)"]
)
def test_no_other_call_is_a_size(text):
    with pytest.raises(ofi.Error, match="is not a size"):
        parse_extent(text)
