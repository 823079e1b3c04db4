"""Imports OneFlow for a command."""

from __future__ import annotations

import signal
import sys
import threading
from typing import Any

from oneflow_iree import capture, progress


def import_oneflow() -> Any:
    """Import OneFlow as a step of its own, and take Ctrl-C back from it."""
    if "oneflow" in sys.modules:
        return capture.import_oneflow()
    with progress.step("Importing OneFlow"):
        flow = capture.import_oneflow()
        # Its library installs a handler that calls exit(-1), which would leave the compiler running
        # and partial files behind. Python still believes that its own handler is in place.
        handler = signal.getsignal(signal.SIGINT)
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)
    return flow
