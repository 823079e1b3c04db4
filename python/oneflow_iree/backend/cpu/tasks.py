"""Shares a kernel's tasks among the threads: a large share for each, and then ever smaller ones.

A share is a workgroup. There are under eight for each thread, or IREE would deal eight at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from oneflow_iree.ir.types import FLOAT32, DType
from oneflow_iree.lowering.builder.control_flow import for_
from oneflow_iree.lowering.builder.kernels import (
    Buffer,
    Layout,
    Ties,
    run_kernel_with_results,
    thread_count,
    workgroup_count,
)
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index

_SHARES = (24, 5, 2, 1)
"""Large ones keep a thread on neighbouring tasks. Small ones make up for a thread that was slow,
and let all end together: one that waits over ten microseconds goes to sleep, and wakes late."""

_LEAST_PRODUCTS = 2**18
"""A kernel with fewer is done before a second thread could help."""


class Tasks(Protocol):
    """A microkernel whose work is a row of tasks that take about equally long."""

    def tasks(self, shape: Sequence[Size]) -> Size:
        """How many there are, for the shape of the first result."""

    @property
    def __call__(self) -> Callable[..., None]:
        """`(task, *results, *inputs)` writes the loops of one."""


def run_tasks(
    name: str,
    inputs: Sequence[Tensor],
    shape: Sequence[Size],
    kernel: Tasks,
    products: Size = 0,
    dtype: DType = FLOAT32,
) -> Tensor:
    return run_tasks_with_results(name, inputs, [(shape, dtype)], kernel, products)[0]


def run_tasks_with_results(
    name: str,
    inputs: Sequence[Tensor],
    results: Sequence[Layout],
    kernel: Tasks,
    products: Size = 0,
    overwritten: Ties = (),
) -> list[Tensor]:
    """A thread mostly goes on to the task after the one that it has just done."""
    is_small = isinstance(products, int) and 0 < products < _LEAST_PRODUCTS
    shares = (1,) if is_small or kernel.tasks(results[0][0]) == 1 else _SHARES
    workgroups = thread_count() * len(shares) if len(shares) > 1 else 1
    body = _Workgroup(kernel, shares)
    return run_kernel_with_results(name, inputs, results, workgroups, body, products, overwritten)


@dataclass(frozen=True)
class _Workgroup:
    kernel: Tasks
    shares: tuple[int, ...]

    def __call__(self, workgroup: Scalar, result: Buffer, *others: Buffer) -> None:
        count, threads = self.kernel.tasks(result.shape), workgroup_count() // len(self.shares)

        def first_task(workgroup: Scalar) -> Scalar:
            before = as_index(0)
            for index, share in enumerate(self.shares):
                before += minimum(maximum(workgroup - threads * index, 0), threads) * share
            return before * count // (threads * sum(self.shares))

        with for_(first_task(workgroup), first_task(workgroup + 1)) as task:
            self.kernel(task, result, *others)
