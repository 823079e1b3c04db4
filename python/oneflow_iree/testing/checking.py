"""Runs cases compiled and in eager, and compares them. This is the worker's side of `harness`."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from oneflow_iree.checks.batch import FailedModule, Module, build_modules
from oneflow_iree.checks.compare import problem_of
from oneflow_iree.checks.localise import find_culprit
from oneflow_iree.checks.report import Localisation
from oneflow_iree.checks.verify import verify
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.compiler.config import Config
from oneflow_iree.compiler.dynamic import traced
from oneflow_iree.frontend import EagerProgram
from oneflow_iree.frontend.seeding import key_for
from oneflow_iree.frontend.state.tensors import state_restored
from oneflow_iree.ir import Graph
from oneflow_iree.ir.sizes import describe_sizes
from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import CompilerError, DeviceError, Error, ExecutionError
from oneflow_iree.support.worker import announce, send
from oneflow_iree.testing.cases import Case, Outcome, Slow, Truth
from oneflow_iree.testing.gradient_truth import GradientCase, NoGradientError
from oneflow_iree.testing.inputs import generator_for, named_axes, with_values

_OPS_AGREE = Localisation("expectation", "the traced ops give this in eager too")


class BadCaseError(Exception):
    """The case itself is wrong. Unlike an `Error`, this never satisfies its `raises`."""


@dataclass
class _Call:
    sizes: Mapping[str, int]
    arrays: list[Array]
    expected: list[Array] = field(default_factory=list)
    state: dict[str, Array] = field(default_factory=dict)
    """As the call leaves it in eager. Empty if eager does not run."""


@dataclass
class _Prepared:
    case: Case
    captured: Graph = field(init=False)
    calls: list[_Call] = field(default_factory=list)
    programs: dict[bool, Graph] = field(default_factory=dict)
    """Keyed by `optimize`. The unoptimised program is there only if the passes change it."""


def capture(case: Case) -> tuple[Graph, list[_Call]]:
    """Trace the program, and note each call with the results that it should give."""
    if case.gradient:
        return _capture_gradients(case, case.gradient)
    eager, rng = EagerProgram.of(case.program), generator_for(case.name)
    eager.random.first_key = key_for(zlib.crc32(case.name.encode()))
    given = [with_values((case.inputs, case.kwargs), rng, sizes) for sizes in case.sizes]
    axes = named_axes(case.inputs, case.kwargs)
    trace = traced(eager, Arguments.of(*given[0]).signature, axes, rehearse=False)
    if missing := set(case.ops.split()) - {op.name for op in trace.program.ops()}:
        raise BadCaseError(f"the program has no '{min(missing)}' op")
    calls = []
    with state_restored(eager) as read_state:
        for sizes, (args, kwargs) in zip(case.sizes, given, strict=True):
            arguments = Arguments.of(args, kwargs)
            calls.append(call := _Call(sizes, arguments.arrays))
            if case.expected is not None:
                call.expected = case.given_results(args)
            elif case.raises is None:
                call.expected = trace.run_eagerly(eager, arguments.signature.structure, call.arrays)
                now = read_state()
                call.state = {name: now[name] for name in trace.program.state_names}
    return trace.program, calls


def _capture_gradients(case: Case, truth: Truth) -> tuple[Graph, list[_Call]]:
    if truth == "none" and case.raises is None:
        raise NoGradientError
    seeded = GradientCase.of(case)
    calls = [_Call(x.sizes, [*x.arrays, *x.seeds.values()]) for x in seeded.calls]
    if case.raises is None:
        pairs = zip(calls, seeded.gradients(truth), strict=True)
        calls = [replace(call, expected=found) for call, found in pairs if found is not None]
    if not calls:
        raise NoGradientError
    return seeded.graph(), calls


class Batch:
    """Sends an `Outcome` for each case."""

    def __init__(self, config: Config, save: Path | None, slow: Slow) -> None:
        self._config, self._folder, self._slow = config, save, slow
        self._pending: dict[str, _Prepared] = {}

    def run(self, cases: Sequence[Case]) -> None:
        for index, case in enumerate(cases):
            if case.is_model:
                self._verify_model(case)
                continue
            self._pending[case.name] = prepared = _Prepared(case)
            with self._stage(case, "capture"):
                self._capture(prepared)
                with self._stage(case, "compile"):
                    self._optimize(prepared, f"case{index}")
        for optimize in (True, False):
            self._compile_and_check(optimize)

    def _verify_model(self, case: Case) -> None:
        args, kwargs = with_values((case.inputs, case.kwargs), generator_for(case.name))
        toolchain, device = self._config.toolchain, self._config.device
        with self._stage(case, "capture"):
            if self._folder:
                self._capture(_Prepared(case))
            announce("compile", case.name)  # It runs the compiler, so it needs that time limit.
            report = verify(
                case.program, *args, kwargs=kwargs, toolchain=toolchain, device=device, repeats=1
            )
            self._end(case, "compare", "\n".join(report.problems))

    def _capture(self, prepared: _Prepared) -> None:
        prepared.captured, prepared.calls = capture(prepared.case)
        self._save(prepared, prepared.calls[0], {})

    def _save(self, prepared: _Prepared, call: _Call, state: Mapping[str, Array]) -> None:
        """`state` is what the call finds."""
        if folder := self._folder:
            # Sizes that are meant to be refused may give no static program.
            graph = prepared.captured if prepared.case.raises else prepared.captured.at(call.sizes)
            graph = graph.with_state(state)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "program.mlir").write_text(graph.text(locations=True, weights=True), "utf-8")
            np.savez(folder / "inputs.npz", *call.arrays)
            np.savez(folder / "expected.npz", *call.expected, *call.state.values())

    def _culprit(
        self, case: Case, graph: Graph, call: _Call, got: list[Array], optimize: bool
    ) -> str:
        announce("compile", case.name)  # The search needs the compiler's time limit.
        config, tolerance = replace(self._config, optimize=optimize), case.tolerance
        question = (graph.at(call.sizes), call.arrays, got, config)
        return f"\n{find_culprit(*question, if_ops_agree=_OPS_AGREE, tolerance=tolerance)}"

    def _optimize(self, prepared: _Prepared, name: str) -> None:
        case, captured, config = prepared.case, prepared.captured, self._config
        programs = {True: driver.tune(driver.optimize(captured, config), config)}
        is_tried_once = case.slow and self._slow == "optimized"
        if not is_tried_once and programs[True].text() != captured.text():
            programs[False] = captured
        for optimize, program in programs.items():
            if case.raises is None:
                program.at(prepared.calls[0].sizes).verify()
            if optimize:
                driver.lower([program], config)  # Fail here, not in the shared module.
            prepared.programs[optimize] = program.copy(name)

    def _compile_and_check(self, optimize: bool) -> None:
        graphs = {k: x.programs[optimize] for k, x in self._pending.items()}
        for module in build_modules(graphs, replace(self._config, optimize=optimize)):
            if isinstance(module, Module):
                for name in module.graphs:
                    self._check(self._pending[name], module, optimize)
            elif len(module.keys) == 1:
                with self._stage(self._pending[module.keys[0]].case, "compile", optimize):
                    raise module.error
            else:
                send(_joint_failure(module, optimize))

    def _check(self, prepared: _Prepared, module: Module, optimize: bool) -> None:
        case, problems, culprit = prepared.case, list[str](), ""
        with self._stage(case, "run", optimize):
            for call in prepared.calls:
                before = module.state_of(case.name) if self._folder else {}
                if not problems:
                    self._save(prepared, call, before)
                actual = module.call(case.name, call.arrays, call.sizes)
                found = problem_of(actual, call.expected, case.tolerance, case.raises)
                if found := found or module.problem_in_state(case.name, call.state, case.tolerance):
                    if self._folder and not (problems or case.raises):
                        graph = prepared.captured.with_state(before)
                        actual += module.state_of(case.name).values()
                        culprit = self._culprit(case, graph, call, actual, optimize)
                    problems.append(found + f" at {describe_sizes(call.sizes)}" * bool(call.sizes))
            if problems:
                self._end(case, "compare", "\n".join(problems) + _path_note(optimize) + culprit)
            elif not optimize or False not in prepared.programs:
                self._end(case, "compare", "")

    @contextmanager
    def _stage(self, case: Case, stage: str, optimize: bool = True) -> Iterator[None]:
        """An `Error` in the block ends the case: it passes if `raises` matches, or else fails."""
        announce(stage, case.name)
        try:
            yield
        except NoGradientError:
            self._pending.pop(case.name)
            send(Outcome(case.name, "NONE"))
        except BadCaseError as error:
            self._end(case, stage, str(error))
        except Error as error:
            stages = {CompilerError: "compile", ExecutionError: "run", DeviceError: "device"}
            stage = next((name for kind, name in stages.items() if isinstance(error, kind)), stage)
            is_wanted = (
                stage != "device" and case.raises is not None and re.search(case.raises, str(error))
            )
            kind = error.kind if isinstance(error, CompilerError | ExecutionError) else stage
            self._end(case, stage, "" if is_wanted else f"{error}{_path_note(optimize)}", kind)

    def _end(self, case: Case, stage: str, problem: str, kind: str = "") -> None:
        self._pending.pop(case.name, None)
        kind = kind or ("wrong value" if stage == "compare" else stage)
        failure = Outcome(case.name, "FAIL", stage, problem, kind)
        send(failure if problem else Outcome(case.name, "PASS"))


def _joint_failure(module: FailedModule, optimize: bool) -> Outcome:
    error, keys = module.error, module.keys
    if not isinstance(error, Error):
        raise error
    kind = error.kind if isinstance(error, CompilerError | ExecutionError) else "compile"
    detail = f"{error}{_path_note(optimize)}\n{module.joint_note}"
    name = f"{keys[0]} and {len(keys) - 1} more together"
    return Outcome(name, "FAIL", "compile", detail, kind, together=keys)


def _path_note(optimize: bool) -> str:
    return "" if optimize else " (with optimize=False)"
