# constraints.txt pins every package that pyproject.toml asks for, and all that those need.
# REQUIRES: oneflow, flowvision
# RUN: %pytest %s

from importlib.metadata import requires
from pathlib import Path

import tomli
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def test_every_needed_package_has_a_pin_that_fits():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]
    pending = list(project["dependencies"])
    for extra in project["optional-dependencies"].values():
        pending += extra
    seen = set()
    while pending:
        requirement = Requirement(pending.pop())
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        name = canonicalize_name(requirement.name)
        assert name in pins, f"add {name} to constraints.txt"
        assert pins[name] in requirement.specifier, f"{name}=={pins[name]} against {requirement}"
        if name not in seen:
            seen.add(name)
            pending += requires(name) or []
