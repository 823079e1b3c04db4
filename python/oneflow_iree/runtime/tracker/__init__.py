"""Devices that many clients share, through a Dask scheduler. Only this package imports Dask."""

from __future__ import annotations

from importlib.util import find_spec

from oneflow_iree.support.errors import DeviceError


def require_dask() -> None:
    if not (find_spec("distributed") and find_spec("cryptography")):
        raise DeviceError("the tracker needs Dask: install oneflow-iree with its extra [tracker]")
