"""The process behind `interpret`. It answers each op with its results, or with why it has none."""

from __future__ import annotations

import os
import pickle
import resource
import sys
from contextlib import suppress

import numpy as np

from oneflow_iree.frontend.kernels import run_kernel
from oneflow_iree.ir.types import Array


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Aborts are expected here.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with suppress(EOFError):
        while True:
            op, operands, seed = pickle.load(sys.stdin.buffer)
            if seed is not None:
                rng = np.random.default_rng(seed)
                operands = [_jittered(operand, rng) for operand in operands]
            answer: list[Array] | str
            try:
                answer = run_kernel(op, operands)
            except Exception as error:
                answer = str(error).strip().partition("\n")[0] or type(error).__name__
            pickle.dump(answer, answers)
            answers.flush()


def _jittered(array: Array, rng: np.random.Generator) -> Array:
    if array.dtype.kind != "f":
        return array
    steps = rng.integers(-1, 2, array.shape).astype(array.dtype)
    return np.asarray(array * (1 + steps * np.finfo(array.dtype).eps), array.dtype)


if __name__ == "__main__":
    main()
