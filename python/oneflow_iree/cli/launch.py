"""The entry points: a command runs under supervision, and in a Python that has what it needs."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import NoReturn

from oneflow_iree.cli import main, translate
from oneflow_iree.cli.reporting import announce, exit_status
from oneflow_iree.cli.step_display import shown_step
from oneflow_iree.cli.streams import prepare_streams
from oneflow_iree.cli.supervision import supervised
from oneflow_iree.support import progress
from oneflow_iree.support.errors import MissingFrameworkError

_SERVERS = ("tracker", "worker")
"""They run no model in their own process, and handle signals themselves."""
_NEEDS_FRAMEWORK = os.EX_TEMPFAIL


def oneflow_iree() -> int:
    prepare_streams()
    arguments = main.parse()
    if arguments.command in _SERVERS:
        return exit_status(lambda: main.run(arguments))
    return _launch(lambda: main.run(arguments), oneflow_iree)


def oneflow_translate() -> int:
    prepare_streams()
    arguments = translate.parse()
    return _launch(lambda: translate.run(arguments), oneflow_translate)


def _launch(command: Callable[[], int], entry_point: Callable[[], int]) -> int:
    status = supervised(lambda: exit_status(lambda: _or_install_framework(command)))
    return exit_status(lambda: _start_over(entry_point)) if status == _NEEDS_FRAMEWORK else status


def _or_install_framework(command: Callable[[], int]) -> int:
    try:
        return command()
    except MissingFrameworkError as error:
        from oneflow_iree.support.environments import capture_environment

        environment = capture_environment()
        if environment is None or environment.is_current:
            raise
        announce(f"note: {error.reason}, so this runs in {environment.folder}")
        if not environment.is_installed:
            announce("note: setting that up downloads about 2 GB, once, and takes 5 GB of disk")
        with progress.reported_to(shown_step):
            environment.install()
        return _NEEDS_FRAMEWORK


def _start_over(entry_point: Callable[[], int]) -> NoReturn:
    from oneflow_iree.support.environments import capture_environment

    environment = capture_environment()
    assert environment is not None
    with progress.reported_to(shown_step):
        variables = environment.variables()
    # `-c` puts the current folder on the path, where a checkout of OneFlow could pass for it.
    name = entry_point.__name__
    code = f"import sys; del sys.path[0]; from {__name__} import {name}; sys.exit({name}())"
    python = str(environment.python)
    os.execve(python, [python, "-c", code, *sys.argv[1:]], variables)
