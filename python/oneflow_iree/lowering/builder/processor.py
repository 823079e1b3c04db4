"""What the program is being lowered for: the kind of processor, and the workarounds for IREE."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from oneflow_iree.toolchain.target import Target

_target: ContextVar[Target | None] = ContextVar("target", default=None)
_works_around: ContextVar[Callable[[str], bool]] = ContextVar("hook", default=lambda _: False)
_named_ops: ContextVar[bool] = ContextVar("named_ops", default=False)


@contextmanager
def lowering_for(
    target: Target | None, works_around: Callable[[str], bool], named_ops: bool = False
) -> Iterator[None]:
    tokens = _target.set(target), _works_around.set(works_around), _named_ops.set(named_ops)
    try:
        yield
    finally:
        _target.reset(tokens[0])
        _works_around.reset(tokens[1])
        _named_ops.reset(tokens[2])


def works_around(bug: str) -> bool:
    """Whether to avoid the bug of this name. Its record in `backend/iree` says what goes wrong."""
    return _works_around.get()(bug)


def uses_named_ops() -> bool:
    return _named_ops.get()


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


def rounds_float16_in_software() -> bool:
    """A CPU that has our vectors also has an instruction for it."""
    target = _target.get()
    return target is not None and target.is_native_cpu and target.vector_unit is None


def has_float64() -> bool:
    target = _target.get()
    return target is None or target.triple not in ("vmvx", "metal")


def may_cut_loops_short() -> bool:
    target = _target.get()
    return target is not None and target.may_cut_loops_short
