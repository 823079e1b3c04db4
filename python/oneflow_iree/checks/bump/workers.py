"""Tries a model, or a toolchain's Python bindings, in a worker process."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import numpy as np

from oneflow_iree import compiler
from oneflow_iree.bench.module_timer import save_call
from oneflow_iree.checks.bump.results import BINDINGS, Artifacts, CaseResult, evidence_folder
from oneflow_iree.checks.bump.sides import Attempt
from oneflow_iree.checks.verify import verify
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.models.resolve import Model, resolve
from oneflow_iree.support.errors import CompilerError, DeviceError, Error, ExecutionError
from oneflow_iree.support.worker import WorkerDiedError
from oneflow_iree.toolchain import Toolchain

_SECONDS_FOR_BINDINGS = 30 * 60
_LAYER = """
func.func @main(%x: tensor<1x1x2x3xf32>) -> tensor<1x1x1x2xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<[[[[1.0, 2.0], [3.0, -4.0]]]]>
      : tensor<1x1x2x2xf32>} : () -> tensor<1x1x2x2xf32>
  %0 = "oneflow.conv2d"(%x, %w) {filters = 1, kernel_size = [2, 2], padding_before = [0, 0],
      strides = [1, 1], dilation_rate = [1, 1], data_format = "channels_first"}
      : (tensor<1x1x2x3xf32>, tensor<1x1x2x2xf32>) -> tensor<1x1x1x2xf32> loc("conv"("net.py":1:0))
  %1 = "oneflow.relu"(%0) : (tensor<1x1x1x2xf32>) -> tensor<1x1x1x2xf32>
  return %1 : tensor<1x1x1x2xf32>
}
"""


@dataclass(frozen=True)
class ModelChoice:
    """A MODEL, and its `--input`s."""

    model: str
    inputs: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " ".join([self.model, *self.inputs])


DEFAULT_MODELS = tuple(
    ModelChoice(f"flowvision:{name}")
    for name in ("resnet50", "mobilenet_v2", "vit_small_patch16_224")
)


def try_model(attempt: Attempt, choice: ModelChoice) -> CaseResult:
    """Verify a model, and keep the files to time it with. Raises `Error` if it is unusable."""
    folder = evidence_folder(attempt.folder, choice.name)
    try:
        with attempt.worker(attempt.seconds_per_test) as worker:
            result = worker.call(_verify_model, choice, attempt.config, Artifacts(folder))
    except WorkerDiedError as death:
        result = _result_of_death(choice.name, death, "other")
    return replace(result, evidence=folder)


def _verify_model(choice: ModelChoice, config: Config, artifacts: Artifacts) -> CaseResult:
    try:
        model = resolve(choice.model, choice.inputs)
        if not model.runs_eagerly:
            raise Error("it cannot run in eager; name flowvision:NAME or FILE.py:NAME")
        _keep_artifacts(model, config, artifacts)
        report = verify(
            model.program,
            *model.inputs,
            toolchain=config.toolchain,
            device=config.device,
            repeats=1,
        )
    except (CompilerError, ExecutionError) as error:
        return CaseResult(choice.name, error.kind, str(error))
    except DeviceError as error:
        return CaseResult(choice.name, "device", str(error))
    except Error as error:
        raise Error(f"cannot use the model {choice.name}: {error}") from None
    detail = "\n".join(map(str, filter(None, [report.localisation, *report.problems])))
    return CaseResult(choice.name, None if report.ok else "wrong value", detail)


def _keep_artifacts(model: Model, config: Config, artifacts: Artifacts) -> None:
    portable = driver.optimize(compiler.to_program(model.program, *model.inputs), config)
    graph = driver.tune(portable, config)
    lowered = driver.lower([graph], config)
    artifacts.save_ir(graph, lowered)
    module, counts = driver.compile_counting(lowered, config)
    outputs = driver.load(module, lowered, config).call(
        graph.name, model.inputs, graph.output_types
    )
    artifacts.save_run(outputs, counts.get(graph.name))
    save_call(artifacts.call_folder, graph.name, lowered.parameters, model.inputs)


def try_bindings(attempt: Attempt, results: Iterable[CaseResult]) -> list[CaseResult]:
    """Lower the program of each of `results` again, with the toolchain's bindings if it has any.

    The suite always imports the default pin's bindings, so nothing else tests the candidate's.
    """
    if not (roots := _import_roots(attempt.config.toolchain)):
        return []
    kept = {x.name: Artifacts(x.evidence).program for x in results if x.works and x.evidence}
    programs = {name: text for name, text in kept.items() if text}
    path = os.pathsep.join([*map(str, roots), *filter(None, [os.environ.get("PYTHONPATH")])])
    try:
        with attempt.worker(_SECONDS_FOR_BINDINGS, os.environ | {"PYTHONPATH": path}) as worker:
            worker.call(_use_bindings, programs, attempt.config)
    except WorkerDiedError as death:
        return [_result_of_death(BINDINGS, death, "bindings")]
    except Error as error:
        return [CaseResult(BINDINGS, "bindings", str(error))]
    return [CaseResult(BINDINGS)]


def _import_roots(toolchain: Toolchain) -> list[Path]:
    wheels = [toolchain.folder, *toolchain.folder.glob("lib/python*/site-packages")]
    build = [toolchain.folder / part / "bindings" / "python" for part in ("compiler", "runtime")]
    for roots in [*([root] for root in wheels), build]:
        library = roots[0] / "iree" / "compiler" / "_mlir_libs" / "_mlir"
        if any(Path(f"{library}{suffix}").exists() for suffix in EXTENSION_SUFFIXES):
            return roots
    return []


def _use_bindings(programs: Mapping[str, str], config: Config) -> None:
    layer = parse_graph(_LAYER, "layer.mlir")
    model = compiler.compile(layer, toolchain=config.toolchain, device="cpu")
    found = model(np.array([[[[1, 2, 3], [4, 1, 9]]]], np.float32)).ravel().tolist()
    if found != [13, 0]:
        raise Error(f"a convolution and a ReLU give {found}, but should give [13, 0]")
    problems = []
    for name, text in programs.items():
        try:
            driver.lower([parse_graph(text, name)], config)
        except Exception as error:  # Changed bindings can raise anything.
            problems.append(f"{name}: {type(error).__name__}: {error}")
    if problems:
        raise Error(
            f"{len(problems)} of {len(programs)} programs do not lower; the first is {problems[0]}"
        )


def _result_of_death(name: str, death: WorkerDiedError, kind_of_exception: str) -> CaseResult:
    """An exception in Python ends a worker too, and must not count as a crash of the toolchain."""
    is_abnormal = death.is_hang or str(death).startswith("crashed")
    kind = death.kind if is_abnormal else kind_of_exception
    return CaseResult(name, kind, f"the process {death.with_last_words}\n{death.tail}")
