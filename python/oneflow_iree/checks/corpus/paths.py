"""The ways to compile a case. Each has a name, which follows the case's in a report."""

from __future__ import annotations

import re
from dataclasses import replace

from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir import Graph
from oneflow_iree.runtime.devices import Device
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import Target, find_target

USERS = ""
UNOPTIMIZED = "unoptimized"
PLAIN = "plain"
"""Named linalg ops, compiled without data tiling at IREE's default level."""
PLAIN_TILED = "plain-tiled"
"""The same with data tiling, at O2."""
INSTRUCTION_SETS = ("x86-64", "x86-64-avx2", "x86-64-avx512", "aarch64", "riscv64")
"""The users' path for another target."""

_SUFFIX = re.compile(
    rf"(.*) \[({'|'.join((UNOPTIMIZED, PLAIN, PLAIN_TILED, *INSTRUCTION_SETS))})\]", re.DOTALL
)
_CONTRACTION = re.compile(r"linalg\.(\w*matmul|matvec|vecmat|\w*conv_\w+) ")


def on_path(name: str, path: str) -> str:
    return f"{name} [{path}]" if path else name


def split_path(name: str) -> tuple[str, str]:
    match = _SUFFIX.fullmatch(name)
    return (match[1], match[2]) if match else (name, USERS)


def config_on(path: str, config: Config) -> Config:
    if path in INSTRUCTION_SETS:
        return replace(config, device=Device(path, target=path))
    optimize = config.optimize and path not in (UNOPTIMIZED, PLAIN)
    return replace(config, optimize=optimize, plain=config.plain or path in (PLAIN, PLAIN_TILED))


def is_run_on(path: str, machine: Target) -> bool:
    """Code for an instruction set that the machine lacks is only compiled."""
    if path not in INSTRUCTION_SETS:
        return True
    target = find_target(path)
    return target.triple == machine.triple and not machine.lacks_for(target)


def paths_of(graph: Graph, config: Config) -> tuple[tuple[str, ...], bool]:
    """The paths that give IREE other linalg than users do, and whether our kernels apply.

    What only our clean-up passes change does not count, since it reaches no other part of IREE.
    """
    plain = config_on(PLAIN_TILED, config)
    try:
        tuned = driver.tune(portable := driver.optimize(graph, config), config)
        cleaned = driver.optimize(graph, plain)
        texts = driver.lower([tuned], config).text(), driver.lower([cleaned], plain).text()
    except Error:
        return (USERS,), False  # The replay reports it.
    others = [PLAIN] * (texts[0] != texts[1]) + [PLAIN_TILED] * bool(_CONTRACTION.search(texts[1]))
    return (USERS, *others), tuned.text() != portable.text()
