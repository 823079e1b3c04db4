# A trace answers questions about strides as eager does, or refuses.
# REQUIRES: oneflow
# RUN: %pytest %s
import random

import numpy as np
import oneflow as flow
import pytest

from oneflow_iree import Error
from oneflow_iree.compiler import to_program
from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.compiler.dynamic import traced
from oneflow_iree.frontend import EagerProgram

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
STEPS = [
    *(lambda y: y.transpose(0, -1), lambda y: y[..., 1:], lambda y: y[::2], lambda y: y[:1]),
    *(lambda y: y[..., :1], lambda y: y.unsqueeze(1), lambda y: y[..., None], lambda y: y[None]),
    *(lambda y: y.expand(2, *y.shape), lambda y: y.reshape(len(y), -1), lambda y: y.flatten()),
    *(
        lambda y: y.contiguous(),
        lambda y: y.clone(),
        lambda y: y + 1,
        lambda y: y.squeeze() if y.numel() > 1 else y,
    ),
    *(lambda y: y[-1] if y.ndim > 1 else y, lambda y: y.chunk(2, -1)[-1]),
]


@pytest.mark.parametrize("seed", range(12))
def test_random_views(seed):
    def answers(x):
        rng, found = random.Random(seed), []
        for _ in range(8):
            y = x * 2
            for step in rng.choices(STEPS, k=4):
                y = step(y) if y.shape[-1] > 1 else y
                found.append((y.is_contiguous(), tuple(y.stride()), y.storage_offset()))
            found.append(y.contiguous() is y)
        return found

    trace = traced(EagerProgram.of(answers), Arguments.of((X,), {}).signature, None, rehearse=False)
    assert trace.outputs.fill([]) == answers(flow.tensor(X))


def made_contiguous(x):
    y = x.softmax(0)
    if not x.is_contiguous():
        raise ValueError
    return (y if y.is_contiguous() else y.contiguous()).view(-1) * x.contiguous().stride(1)


@pytest.mark.parametrize("dynamic", [None, {0: {0: "n"}}])
def test_a_question_whose_answer_changes_nothing(dynamic):
    assert to_program(made_contiguous, X, dynamic=dynamic).output_types[0].rank == 1


def caught(x):
    try:
        return x * x.stride(0)
    except Exception:
        return x


@pytest.mark.parametrize(
    "program",
    [
        lambda x: x if x.is_contiguous() else -x,
        lambda x: x if x.softmax(0).is_contiguous() else -x,
        lambda x: x * x[0].stride(0),
        lambda x: x * x[1].storage_offset(),
        lambda x: x * (x + 1)[1].detach().storage_offset(),
        lambda x: x if x.contiguous() is x else -x,
        caught,
    ],
)
def test_strides_that_the_caller_or_oneflow_chooses_are_refused(program):
    with pytest.raises(Error, match=r"strides.py:\d+: .*clone\(\) it first"):
        to_program(program, X)
