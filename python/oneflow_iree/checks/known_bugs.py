"""Finds which of IREE's known bugs a toolchain has, by running their reproducers."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

import oneflow_iree as ofi
from oneflow_iree.backend.iree.known_bug import KnownBug, Probe
from oneflow_iree.backend.iree.options import Options, target_flags, with_named_cpu
from oneflow_iree.checks.compare import OP_TOLERANCE, compare
from oneflow_iree.checks.reduce.portable import (
    INPUT,
    LinalgCall,
    LinalgCase,
    seen_with,
    write_issue,
    write_portable,
    write_script,
)
from oneflow_iree.compiler import driver, to_program
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend import import_oneflow, to_array, to_tensor
from oneflow_iree.frontend.framework import has_oneflow
from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.lowering import Lowered
from oneflow_iree.runtime.devices import Device
from oneflow_iree.support import progress
from oneflow_iree.support.errors import CompilerError, DeviceError, ExecutionError
from oneflow_iree.support.files import write_bytes
from oneflow_iree.toolchain import Toolchain
from oneflow_iree.toolchain.target import host_target

_NAMED_SIZE = 67
"""More than the largest of IREE's tiles, and a multiple of none."""
_EDGES = (0, -0.0, 1, -2, np.inf, -np.inf, np.nan, 1e9)


@dataclass(frozen=True)
class Finding:
    status: Literal["present", "not seen", "not tried", "UNFIXED"]
    """A bug is unfixed if its reproducer fails even with the workaround."""
    detail: str = ""


def examine(
    bug: KnownBug,
    toolchain: Toolchain,
    device: Device | None = None,
    recorded: Reproducer | None = None,
) -> Finding:
    """By default on the first of the bug's devices that is at hand."""
    with progress.step(f"Trying {bug.name}"), progress.reported_to(nullcontext):
        if isinstance(bug.reproducer, Probe):
            return Finding("present" if bug.reproducer.fails_on(toolchain) else "not seen")
        if not (recorded or has_oneflow()):
            return Finding("not tried", "it needs OneFlow")
        if not (device := device or _device_of(bug, toolchain)):
            return Finding("not tried", f"it needs {' or '.join(bug.devices)}")
        reproducer = recorded or Reproducer.of(bug.reproducer)
        config = Config(toolchain, disable=bug.hidden_by, device=device)
        failure_of = functools.partial(reproducer.failure, runs=not bug.fails_to_compile)
        if not (failure := failure_of(replace(config, disable=[bug.name, *bug.hidden_by]))):
            return Finding("not seen", bug.caveat)
        if remaining := failure_of(config):
            return Finding("UNFIXED", remaining)
        return Finding("present", failure)


def write_report(bug: KnownBug, found: Finding, toolchain: Toolchain, folder: Path) -> None:
    """For a bug that is present: its reproducer without the workaround, and a text to file."""
    remarks = [bug.description, seen_with(toolchain)]
    if isinstance(probe := bug.reproducer, Probe):
        folder.mkdir(parents=True, exist_ok=True)
        write_bytes(folder / INPUT, f"{textwrap.dedent('    ' + probe.module)}\n".encode())
        flags = target_flags(toolchain, with_named_cpu(Options(toolchain, host_target())).target)
        commands = [["iree-compile", INPUT, *flags, *probe.flags]]
        if probe.inputs:
            commands[0].append("-o=module.vmfb")
            commands.append(["iree-run-module", "--module=module.vmfb", *probe.call_flags])
        outcome = f"Without the bug, the output matches this regular expression: {probe.sound}"
        write_script(folder, commands, [*remarks, outcome])
    else:
        device, outcome = _device_of(bug, toolchain), found.detail
        assert device is not None
        config, reproducer = (
            Config(toolchain, True, [bug.name, *bug.hidden_by], device=device),
            Reproducer.of(probe),
        )
        lowered, expected = reproducer.lower(config), reproducer.expected
        graph, given = reproducer.graph, (reproducer.inputs, lowered.state)
        convention = lowered.conventions[graph.name]
        call = LinalgCall.of(graph.name, convention, {}, given, (expected, {}), OP_TOLERANCE)
        case = LinalgCase(lowered.text(), lowered.parameters, [call])
        write_portable(folder, case, config, remarks)
    write_issue(
        folder,
        bug.description.partition(". ")[0].rstrip("."),
        [bug.description, outcome],
        toolchain,
    )


def _device_of(bug: KnownBug, toolchain: Toolchain) -> Device | None:
    if bug.fails_to_compile:
        return _named(bug.devices[0])
    return _device_for(tuple(bug.devices), toolchain)


def _named(kind: str) -> Device:
    return Device(kind, target="" if kind == "cpu" else kind)


@functools.cache
def _device_for(kinds: tuple[str, ...], toolchain: Toolchain) -> Device | None:
    for device in map(_named, kinds):
        try:
            device.connection(toolchain)
        except DeviceError:
            continue
        return device
    return None


@dataclass(frozen=True)
class Reproducer:
    graph: Graph
    inputs: list[Array]
    expected: list[Array]

    @classmethod
    def of(cls, code: str) -> Reproducer:
        """An input is `f32(*sizes)`, `i64(*sizes)` or `edges()`. A size may be a name."""
        flow, random = import_oneflow(), np.random.default_rng(0)

        def maker(draw: Callable[[list[int]], Array]) -> Callable[..., Any]:
            return lambda *sizes: (
                draw([_NAMED_SIZE if isinstance(x, str) else x for x in sizes]),
                {axis: x for axis, x in enumerate(sizes) if isinstance(x, str)},
            )

        names = {
            "flow": flow,
            "ofi": ofi,
            "F": flow.nn.functional,
            "f32": maker(lambda shape: random.standard_normal(shape, np.float32)),
            "i64": maker(lambda shape: random.integers(0, 6, shape)),
            "edges": maker(lambda _: np.array(_EDGES, np.float32)),
        }
        program = eval(code, names)
        inputs, axes = zip(*program.__defaults__, strict=True)
        dynamic = {index: named for index, named in enumerate(axes) if named}
        results = program(*map(to_tensor, inputs))
        expected = map(to_array, results if isinstance(results, tuple) else [results])
        return cls(to_program(program, *inputs, dynamic=dynamic or None), [*inputs], [*expected])

    def lower(self, config: Config) -> Lowered:
        return driver.lower([driver.tune(driver.optimize(self.graph, config), config)], config)

    def failure(self, config: Config, *, runs: bool = True) -> str | None:
        lowered, types = self.lower(config), [*map(TensorType.of, self.expected)]
        try:
            module = driver.compile(lowered, config)
            if not runs:
                return None
            executable = driver.load(module, lowered, config, isolated=True)
            results = executable.call(self.graph.name, self.inputs, types)
        except (CompilerError, ExecutionError) as error:
            return error.diagnostics[0].message.partition("\n")[0]
        pairs = zip(results, self.expected, strict=True)
        problems = (compare(*pair, OP_TOLERANCE).problem for pair in pairs)
        return next((f"a result {problem}" for problem in problems if problem), None)
