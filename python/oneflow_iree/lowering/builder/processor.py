"""The kind of processor that the program being lowered is for. By default it is any CPU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from oneflow_iree.toolchain.target import Target

_target: ContextVar[Target | None] = ContextVar("target", default=None)


@contextmanager
def lowering_for(target: Target | None) -> Iterator[None]:
    token = _target.set(target)
    try:
        yield
    finally:
        _target.reset(token)


def can_run_kernels() -> bool:
    target = _target.get()
    return target is None or target.is_native_cpu


def is_for_gpu() -> bool:
    """Its driver may rearrange float arithmetic, and may work out `fmod` from a quotient."""
    target = _target.get()
    return target is not None and target.is_gpu


def has_fma() -> bool:
    """Elsewhere a fused multiply-add would be a call, and IREE's runtime has none for float64."""
    target = _target.get()
    return target is not None and (target.is_gpu or target.vector_unit is not None)


def has_float64() -> bool:
    target = _target.get()
    return target is None or target.triple not in ("vmvx", "metal")


def may_cut_loops_short() -> bool:
    target = _target.get()
    return target is not None and target.may_cut_loops_short


def is_interpreted() -> bool:
    target = _target.get()
    return target is not None and target.is_interpreted
