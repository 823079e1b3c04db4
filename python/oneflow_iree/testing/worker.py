"""The process that runs cases. It tells the supervisor of each step, as a line of JSON."""

from __future__ import annotations

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from oneflow_iree.testing.batch import Batch
from oneflow_iree.testing.cases import load_cases
from oneflow_iree.toolchain import find_toolchain


def main() -> None:
    request = json.load(sys.stdin)
    channel = os.fdopen(request["channel"], "w", buffering=1)

    def send(event: str, **fields: Any) -> None:
        channel.write(json.dumps({"event": event, **fields}) + "\n")

    cases = load_cases(Path(request["file"]))
    declared = [case.name for case in cases]
    if request["names"] is not None:
        cases = [case for case in cases if case.name in request["names"]]
    elif not request["slow"]:
        cases = [case for case in cases if not case.slow]
    send(
        "cases",
        declared=declared,
        xfails={case.name: case.xfail and asdict(case.xfail) for case in cases},
    )
    batch = Batch(
        find_toolchain(),
        announce=lambda name, stage: send("step", name=name, stage=stage),
        report=lambda outcome: send("outcome", **asdict(outcome)),
        record=request["record"] and Path(request["record"]),
    )
    size = request["batch_size"]
    for start in range(0, len(cases), size):
        batch.run(cases[start : start + size])


if __name__ == "__main__":
    main()
