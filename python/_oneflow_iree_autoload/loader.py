"""Runs OneFlow's `__init__` with its libraries loaded and its noise filtered."""

from __future__ import annotations

import functools
import os
import signal
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from _oneflow_iree_autoload.cuda_libraries import cuda_libraries_loaded
from _oneflow_iree_autoload.noise import noise_filtered


def find_oneflow(path: Sequence[str] | None) -> ModuleSpec | None:
    """Find OneFlow and load nothing yet: the caller may only be asking whether it is there."""
    spec = PathFinder.find_spec("oneflow", path)
    if spec is None or not isinstance(spec.loader, SourceFileLoader):
        return None
    spec.loader = _OneFlowLoader(spec.loader.name, spec.loader.path)
    return spec


class _OneFlowLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with noise_filtered(), cuda_libraries_loaded():
            super().exec_module(module)
        _filter_session_start()
        _take_back_ctrl_c()
        _let_forks_exit(module)


def _take_back_ctrl_c() -> None:
    """OneFlow's handler calls exit(-1), which would leave compilers running and files half made.

    Python still believes that its own handler is in place, so setting it again is enough.
    """
    handler = signal.getsignal(signal.SIGINT)
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handler)


def _let_forks_exit(oneflow: ModuleType) -> None:
    """At a normal exit OneFlow waits for its threads, which a forked child does not have."""
    environment = vars(oneflow).get("__oneflow_global_unique_env")
    if environment is None:
        return
    shut_down, owner = type(environment).switch_to_shutting_down, os.getpid()

    def shut_down_here(self: Any, is_normal_exit: bool = True) -> None:
        shut_down(self, is_normal_exit and os.getpid() == owner)

    type(environment).switch_to_shutting_down = shut_down_here


def _filter_session_start() -> None:
    """The first nn.Graph starts OneFlow's session, which looks for a CUDA driver once more."""
    sessions = sys.modules.get("oneflow.framework.multi_client_session")
    if sessions is None:
        return
    start = sessions.MultiClientSession.TryInit

    @functools.wraps(start)
    def start_quietly(session: Any) -> None:
        if session.is_running:
            return
        with noise_filtered():
            start(session)

    sessions.MultiClientSession.TryInit = start_quietly
