"""ONNX Runtime's top answers in int8. `int8.py` runs this file in the reference environment."""

import pickle
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from oneflow_iree.bench.engines import on_onnx, on_pytorch

if __name__ == "__main__":
    job, calibration, evaluation = pickle.loads(Path(sys.argv[1]).read_bytes())
    on_pytorch.export(job)
    on_onnx.quantize(job, calibration)
    session = on_onnx.session_of(replace(job, int8=True))
    names = [each.name for each in session.get_inputs()]
    outputs = (session.run(None, dict(zip(names, x, strict=True)))[0] for x in evaluation)
    job.save_arrays("answers", [np.concatenate([x.argmax(-1) for x in outputs])])
