"""Shares a kernel's tasks among workgroups, in a way that suits IREE's threads.

If there are eight workgroups for each thread, a thread takes eight neighbours at a time. So 24
equal ones would give one of two threads twice the other's work.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from oneflow_iree.ir.types import FLOAT32, DType
from oneflow_iree.lowering.builder.control_flow import for_
from oneflow_iree.lowering.builder.kernels import Buffer, Layout, Ties, run_kernel_with_results
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index

_SHARES: tuple[int, ...] = (3, 2, 1)
"""Of the workgroups in each run. The work divides evenly among 2, 3 or 4 threads, and the small
shares that come last make up for a thread that was slow."""
_RUN = 16
_TAKEN_SINGLY = 15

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
    count, shares = kernel.tasks(results[0][0]), _SHARES
    workgroups = _RUN * len(shares)
    if isinstance(products, int) and 0 < products < _LEAST_PRODUCTS:
        workgroups, shares = 1, (1,)
    elif isinstance(count, int) and count <= _TAKEN_SINGLY:
        workgroups, shares = count, (1,)
    body = _Workgroup(kernel, shares, workgroups // len(shares))
    return run_kernel_with_results(name, inputs, results, workgroups, body, products, overwritten)


@dataclass(frozen=True)
class _Workgroup:
    kernel: Tasks
    shares: tuple[int, ...]
    run: int

    def __call__(self, workgroup: Scalar, result: Buffer, *others: Buffer) -> None:
        count = as_index(self.kernel.tasks(result.shape))
        whole = self.run * sum(self.shares)
        first, last = (self._shares_before(workgroup + i) * count // whole for i in (0, 1))
        with for_(first, last) as task:
            self.kernel(task, result, *others)

    def _shares_before(self, workgroup: Scalar) -> Scalar:
        total = as_index(0)
        for index, share in enumerate(self.shares):
            total += minimum(maximum(workgroup - index * self.run, 0), self.run) * share
        return total
