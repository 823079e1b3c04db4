"""int8 against float32 for ResNet-50 and DistilBERT: agreement, bundle size and speed.

    .venv/bin/python benchmarks/int8.py [resnet50] [distilbert] [--plain] [--check] [--rounds N]

`--check` is for the test suite: it takes a model's exclusions and the inputs that they were chosen
on, and exits with 1 if int8 gives float's top answer on under 97% of those.
"""

from __future__ import annotations

import argparse
import pickle
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from int8_inputs import RESNET, RESNET_WEIGHTS, Subject, distilbert, resnet50

import oneflow_iree as ofi
from oneflow_iree.bench.engines.on_oneflow import describe
from oneflow_iree.bench.engines.worker import Job
from oneflow_iree.bench.measuring import usual_threads
from oneflow_iree.bench.timing import Ratio, alternate, seconds_of
from oneflow_iree.support.environments import REFERENCE

SUBJECTS = {"resnet50": resnet50, "distilbert": distilbert}
LEAST_AGREEMENT = 0.97


def top_answers(model: ofi.CompiledModel, subject: Subject) -> np.ndarray:
    return np.concatenate([model.call_flat(batch)[0].argmax(-1) for batch in subject.evaluation])


def bundle_bytes(model: ofi.CompiledModel) -> int:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.ofi"))
        return path.stat().st_size


def answers_of_onnxruntime(subject: Subject) -> np.ndarray:
    """For ResNet-50, with the same weights and calibration data."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"toolchain": None, "device": "cpu", "optimize": True, "disable": ()}
        job = Job(
            RESNET,
            (),
            RESNET_WEIGHTS,
            0,
            usual_threads(),
            None,
            **options,
            dynamic=False,
            folder=folder,
        )
        describe(job)
        job.file("task").write_bytes(pickle.dumps((job, subject.calibration, subject.evaluation)))
        command = [
            REFERENCE.python,
            Path(__file__).with_name("int8_inputs") / "peer.py",
            job.file("task"),
        ]
        subprocess.run(command, env=REFERENCE.variables(), check=True, capture_output=True)
        return job.arrays("answers")[0]


def measure(name: str, with_plain: bool, rounds: int, is_check: bool) -> bool:
    subject = SUBJECTS[name]()
    if is_check:
        subject = replace(subject, evaluation=subject.tuning or subject.evaluation)
    example = subject.calibration[0]
    exact = ofi.compile(subject.module, *example, dynamic=subject.dynamic)
    expected, float_bytes = top_answers(exact, subject), bundle_bytes(exact)

    def compare(label: str, model: ofi.CompiledModel) -> float:
        agree = top_answers(model, subject) == expected
        size = bundle_bytes(model)
        print(f"{name}, {label}: agrees on {agree.sum()} of {agree.size} ({agree.mean():.1%})")
        print(f"  bundle: {size / 1e6:.1f} MB, {size / float_bytes:.3f} of float32's", flush=True)
        return float(agree.mean())

    quantize = partial(ofi.quantize, subject.module, subject.calibration, dynamic=subject.dynamic)
    model = quantize(exclude=subject.exclude if is_check else ())
    agreement = compare("int8", model)
    if name == "resnet50" and not is_check:
        agree = answers_of_onnxruntime(subject) == expected
        print(f"  ONNX Runtime's int8 agrees on {agree.sum()} of {agree.size} ({agree.mean():.1%})")
    if rounds:
        timers = [partial(seconds_of, partial(x, *example)) for x in (exact, model)]
        ratio = Ratio.of(*alternate(timers, rounds))
        times = f"{ratio.second_seconds * 1e3:.0f} ms against {ratio.first_seconds * 1e3:.0f} ms"
        print(f"  time for {'x'.join(map(str, example[0].shape))}: {ratio} of float32's, {times}")
    if with_plain:
        if subject.exclude:
            compare("with exclusions", quantize(table=model.table, exclude=subject.exclude))
        compare("plain min-max", quantize(table=model.table, refine=False))
    return not is_check or agreement >= LEAST_AGREEMENT


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", help=" or ".join(SUBJECTS))
    parser.add_argument("--plain", action="store_true", help="also with other options")
    parser.add_argument("--check", action="store_true", help="fail under 97%% agreement")
    parser.add_argument("--rounds", type=int, default=21, help="of timing; 0 for none")
    arguments = parser.parse_args()
    if not set(arguments.models) <= set(SUBJECTS):
        parser.error(f"choose among {', '.join(SUBJECTS)}")
    options = arguments.plain, arguments.rounds, arguments.check
    passed = [measure(x, *options) for x in arguments.models or SUBJECTS]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
