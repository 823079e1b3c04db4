"""What `bump` and `bisect` make of `--suite` and `--time-limit`."""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import Path

from oneflow_iree.checks.bump.applying import CHECKOUT
from oneflow_iree.support import process

_SUITE = "lit_tests"
_SECONDS = "120"


def chosen_suite(arguments: Namespace) -> Path:
    nearby = Path(_SUITE) if Path(_SUITE).is_dir() else CHECKOUT / _SUITE
    return Path(arguments.suite or nearby).absolute()


def set_time_limit(arguments: Namespace) -> None:
    """A variable, since every process below this one must keep to it."""
    chosen = arguments.time_limit or os.environ.get("ONEFLOW_IREE_TIME_LIMIT") or _SECONDS
    os.environ["ONEFLOW_IREE_TIME_LIMIT"] = str(chosen)
    process.time_limit()
