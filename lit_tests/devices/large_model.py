# REQUIRES: slow, sshd, dask, host-cpu
# RUN: %pytest %s
"""Over 500 MB of weights go through a tracker to a worker, and on by SSH to its device."""

import numpy as np
import safetensors.numpy

SIZE = 11_200
MATRIX, ROW = f"tensor<{SIZE}x{SIZE}xf32>", f"tensor<1x{SIZE}xf32>"
PROGRAM = f"""
func.func @main(%x: {ROW}) -> {ROW} {{
  %w = "oneflow.variable"() {{op_name = "w"}} : () -> {MATRIX}
  %y = "oneflow.matmul"(%x, %w) : ({ROW}, {MATRIX}) -> {ROW}
  return %y : {ROW}
}}
"""


def test_it_arrives_whole_and_once(lab):
    rng = np.random.default_rng(0)
    # Whole numbers, so that each sum is exact and one wrong weight would show.
    weight, x = (rng.integers(1, 9, (n, SIZE), np.int8).astype(np.float32) for n in (SIZE, 1))
    weight[0, 0] = 2049  # No narrower type holds it, so all are sent as float32.
    assert weight.nbytes > 500e6
    model, weights, row = (lab.folder / name for name in ("m.mlir", "w.safetensors", "x.npy"))
    model.write_text(PROGRAM)
    safetensors.numpy.save_file({"w": weight}, weights)
    np.save(row, x)
    lab.define("board", **lab.sshd())
    lab.tracker()
    lab.workers(("k", "board"))
    command = ["oneflow-iree", "run", model, "--weights", weights, "--input", row]
    for sendings in (1, 0):
        log = lab.run(*command, "--device=tracker:k", "--save-outputs", lab.folder / f"{sendings}")
        assert log.count("Sending weights.irpa (50") == sendings
        np.testing.assert_array_equal(np.load(lab.folder / f"{sendings}/output0.npy"), x @ weight)
    for path in [x for x in lab.folder.rglob("*") if x.is_file() and x.stat().st_size > 500e6]:
        path.unlink()
