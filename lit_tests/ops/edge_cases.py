# REQUIRES: oneflow
# RUN: %differential %s
"""Small programs restated from public bug reports against compilers like this one."""

import json
from pathlib import Path

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F

from oneflow_iree.testing import case


def array(described):
    return np.array(described["values"], described["dtype"]).reshape(described["shape"])


def program(text, names):
    *statements, result = text.split("; ")

    def run(*inputs):
        variables = {"flow": flow, "F": F, **dict(zip(names, inputs, strict=True))}
        exec("\n".join(statements), variables)
        return eval(result, variables)

    return run


for line in (Path(__file__).parent / "Inputs" / "edge_cases.jsonl").read_text().splitlines():
    edge = json.loads(line)
    inputs, expected = map(array, edge["inputs"].values()), list(map(array, edge["expected"]))
    case(edge["name"], program(edge["program"], list(edge["inputs"])), *inputs, expected=expected)
