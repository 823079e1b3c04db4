"""Tensor methods that go straight to C++, and so would miss the decomposition of their function."""

from __future__ import annotations

import functools
from typing import Any

from oneflow_iree.frontend.decompositions.registry import decomposes
from oneflow_iree.frontend.framework import import_oneflow


def _as_function(name: str, _: object, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(import_oneflow()._C, name)(*args, **kwargs)


for _name in ("bincount", "unique"):
    decomposes(f"Tensor.{_name}")(functools.partial(_as_function, _name))
