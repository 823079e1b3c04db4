"""Prints, as JSON, a digest of what each differential case would give IREE.

    python digests.py FILE [CASE...]

It neither compiles nor runs eager. A mutant meets only the cases whose digest it changes.
"""

from __future__ import annotations

import json
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import probes

from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir import Graph
from oneflow_iree.support.files import digest
from oneflow_iree.testing.cases import Case
from oneflow_iree.testing.checking import capture
from oneflow_iree.testing.gradients import cases_of
from oneflow_iree.toolchain import find_toolchain


def digest_of_module(graph: Graph, config: Config) -> str:
    lowered = driver.lower([graph], config)
    weights = [zlib.crc32(x.tobytes()) for x in lowered.parameters.values()]
    return digest(lowered.text(), weights, repr(lowered.conventions))


def digest_of(case: Case, config: Config) -> str:
    try:
        # A case that should be refused is not run in eager.
        graph, calls = capture(replace(case, expected=None, raises=""))
        tuned = driver.tune(driver.optimize(graph, config), config)
        digests = [digest_of_module(tuned, config)]
        if case.raises is None:
            tuned.at(calls[0].sizes).verify()
        if not case.slow and tuned.text() != graph.text():
            digests.append(digest_of_module(graph, replace(config, optimize=False)))
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return digest(*digests)


def main(file: str, *names: str) -> None:
    cases, config, digests = cases_of(Path(file)), Config(find_toolchain(None)), {}
    for name in names or (name for name, case in cases.items() if case.is_run("optimized")):
        probes.begin(name)
        digests[name] = digest_of(cases[name], config)
    print(json.dumps(digests))


if __name__ == "__main__":
    main(*sys.argv[1:])
