"""Compares our eager results with those of transformers, which runs in its own environment."""

import json
import subprocess
from pathlib import Path

import numpy as np
import oneflow as flow

from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
from oneflow_iree.support.environments import REFERENCE


def add_job(folder, inputs, **job):
    folder.mkdir()
    (folder / "job.json").write_text(json.dumps(job))
    np.savez(folder / "inputs.npz", **inputs)


def run_jobs(root):
    script = Path(__file__).with_name("run_reference.py")
    subprocess.run([REFERENCE.python, script, root], env=REFERENCE.variables(), check=True)


def check(module, folder):
    inputs = np.load(folder / "inputs.npz")
    with flow.no_grad():
        outputs = module(**{name: flow.tensor(array) for name, array in inputs.items()})
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    for actual, expected in zip(outputs, np.load(folder / "outputs.npz").values(), strict=True):
        assert np.isfinite(expected).all()
        comparison = compare(actual.numpy(), expected, MODEL_TOLERANCE)
        print(f"{folder.name}: {comparison.severity:.3f} of the tolerance")
        assert comparison.ok, comparison.problem
