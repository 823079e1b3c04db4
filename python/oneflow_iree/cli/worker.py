"""`oneflow-iree worker`: offers one device to a tracker's clients."""

from __future__ import annotations

from argparse import Namespace

from oneflow_iree.cli.reporting import Result, announce
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.runtime.devices.tracker import require_dask
from oneflow_iree.runtime.devices.tracker.addresses import Address
from oneflow_iree.toolchain import find_toolchain


def execute(arguments: Namespace) -> Result:
    require_dask()
    from oneflow_iree.runtime.devices.tracker.servers import serve_device

    address = Address.of(arguments.tracker, arguments.certificates)
    toolchain = find_toolchain(arguments.toolchain)
    serve_device(address, arguments.key, find_device(), toolchain, arguments.time_limit, announce)
    return Result("")
