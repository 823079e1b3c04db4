"""Puts questions to a framework in a process of its own, so that a crash costs only one."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Callable, Sequence
from typing import Any

from oneflow_iree.support.environments import REFERENCE
from oneflow_iree.support.errors import Error
from oneflow_iree.support.worker import START, Worker, WorkerDiedError
from oneflow_iree.testing.second_opinion.answers import Answer

_SECONDS_PER_CASE, _SECONDS_TO_LOAD = 120, 900
# Vector kernels differ in overflow and in the order of ties, so every x86 CPU uses the same.
_SAME_KERNELS = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}


def ask(
    framework: str, answer: Callable[..., Answer], questions: Sequence[tuple[Any, ...]]
) -> list[Answer]:
    """Each question is a file, the name of one of its cases, and whatever else `answer` takes."""
    is_pytorch = framework == "PyTorch"
    variables = REFERENCE.variables() if is_pytorch else dict(os.environ)
    answers: list[Answer] = []
    with Worker(
        lambda step: _SECONDS_TO_LOAD if step.stage == START else _SECONDS_PER_CASE,
        python=REFERENCE.python if is_pytorch else sys.executable,
        environment=variables | (_SAME_KERNELS if platform.machine() == "x86_64" else {}),
    ) as worker:
        is_fresh = True
        while len(answers) < len(questions):
            file, *others = questions[len(answers)]
            try:
                answers.append(worker.call(answer, file, *others))
                is_fresh = False
            except WorkerDiedError as death:
                # An earlier case may have damaged the process, so only a fresh one's crash counts.
                if is_fresh and death.step.stage == START:
                    raise Error(f"loading {file} in {framework} {death}\n{death.tail}") from None
                if is_fresh:
                    answers.append(Answer(failure=f"the process {death}"))
                is_fresh = True
    return answers
