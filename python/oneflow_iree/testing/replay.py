"""`python -m oneflow_iree.testing.replay FILE` runs a test that `reduce` wrote, without OneFlow."""

from __future__ import annotations

import argparse
import math
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from oneflow_iree.checks.compare import MODEL_TOLERANCE, Tolerance
from oneflow_iree.checks.reduce.failure import Failure, attempt, check_valid, wrong_value
from oneflow_iree.checks.reduce.reproducers import data_of_test
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir import Value
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.support.errors import Error
from oneflow_iree.support.files import decode_text, read_bytes
from oneflow_iree.toolchain import find_toolchain

TIME_LIMIT_VARIABLE = "ONEFLOW_IREE_TIME_LIMIT"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m oneflow_iree.testing.replay")
    parser.add_argument("file", type=Path)
    parser.add_argument("--toolchain", help="the IREE to test")
    parser.add_argument("--no-optimize", dest="optimize", action="store_false")
    parser.add_argument("--plain", action="store_true", help="lower to named linalg ops")
    parser.add_argument("--disable", action="append", default=[], metavar="NAME")
    parser.add_argument("--tolerance", nargs=2, type=float, metavar=("OF_ELEMENT", "OF_LARGEST"))
    parser.add_argument(
        "--time-limit", type=float, metavar="SECONDS", help=f"${TIME_LIMIT_VARIABLE} overrides it"
    )
    arguments = parser.parse_args()
    tolerance = Tolerance(*arguments.tolerance) if arguments.tolerance else MODEL_TOLERANCE
    try:
        toolchain = find_toolchain(arguments.toolchain)
        if arguments.time_limit is not None and not os.environ.get(TIME_LIMIT_VARIABLE):
            if not 0 < arguments.time_limit < math.inf:
                raise Error("--time-limit must be a positive number of seconds")
            toolchain = replace(toolchain, time_limit=arguments.time_limit)
        config = Config(toolchain, arguments.optimize, arguments.disable, plain=arguments.plain)
        failure = _replay(arguments.file, config, tolerance)
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"FAIL: {failure}" if failure else "PASS")
    return 1 if failure else 0


def _replay(file: Path, config: Config, tolerance: Tolerance) -> Failure | None:
    text = decode_text(read_bytes(file), file)
    program = parse_graph(text, str(file))
    check_valid(program)
    inputs, expected = data_of_test(text)
    if inputs is None or tuple(map(TensorType.of, inputs)) != program.input_types:
        raise Error(f"{file} needs 'test.inputs', with a value for each input of its function")
    if expected is not None and not _fit(expected, program.results):
        raise Error(f"the 'test.expected' of {file} do not fit the results of its function")
    outcome = attempt(program, inputs, config)
    if isinstance(outcome, Failure):
        return outcome
    return wrong_value(program, outcome, expected, tolerance)


def _fit(arrays: Sequence[Array], values: Sequence[Value]) -> bool:
    pairs = zip(values, map(TensorType.of, arrays), strict=False)
    return len(arrays) == len(values) and all(x.type.admits(found) for x, found in pairs)


if __name__ == "__main__":
    sys.exit(main())
