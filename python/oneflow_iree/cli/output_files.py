"""Checks the files that a command is to write, before the long steps. It imports nothing slow."""

from __future__ import annotations

import os
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from oneflow_iree.models.names import BUNDLE_SUFFIX, array_file, has_suffix, trimmed
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import PathName

_STDOUT_NAMES = ("-", "/dev/stdout", "/dev/fd/1")


def output_file(text: str) -> Path:
    """The type of an option that names a file to write."""
    text = trimmed(text)
    path = Path(text)
    if text in _STDOUT_NAMES:
        raise ArgumentTypeError("standard output is for the result; name a file")
    try:
        if path.is_dir():
            raise ArgumentTypeError(f"'{text}' is a folder")
        if not path.parent.is_dir():
            raise ArgumentTypeError(f"there is no folder '{path.parent}'")
    except OSError as error:
        raise ArgumentTypeError(error.strerror) from error
    return path


def file_or_stdout(text: str) -> Path | None:
    return None if trimmed(text) in _STDOUT_NAMES else output_file(text)


def refuse_to_replace(output: PathName | None, inputs: Iterable[PathName | None]) -> None:
    for given in filter(None, inputs):
        with suppress(OSError):
            if output and os.path.isfile(output) and os.path.samefile(output, given):
                raise Error(f"cannot write '{output}': it would replace the input '{given}'")


def spare_inputs(arguments: Namespace) -> None:
    """Refuse an output that is a file of the model or its data."""
    options = vars(arguments)
    if not isinstance(model := options.get("model"), str):
        return
    arrays = [*options.get("inputs", ()), *(options.get("calibration") or ())]
    data = [options.get("weights"), *((array_file(x) or [x])[0] for x in arrays)]
    sources = [model.rpartition(":")[0], Path(model, "model.mlir"), *data]
    # A bundle or a table that is saved again loses nothing.
    is_resaved = has_suffix(model, BUNDLE_SUFFIX) and not options.get("emit")
    table = options.get("table")
    refuse_to_replace(options.get("output"), [*sources, table, None if is_resaved else model])
    for name in ("trace", "save_table"):
        refuse_to_replace(options.get(name), [*sources, model])
