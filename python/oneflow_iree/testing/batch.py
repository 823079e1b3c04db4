"""Runs many cases through one compile, since starting the compiler costs more than a small case."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from oneflow_iree.checks.bump.results import Artifacts, evidence_folder
from oneflow_iree.checks.compare import compare
from oneflow_iree.checks.verify import verify
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.compiler.config import Config
from oneflow_iree.compiler.dynamic import traced
from oneflow_iree.frontend import EagerProgram
from oneflow_iree.ir import Graph
from oneflow_iree.ir.sizes import describe_sizes
from oneflow_iree.ir.types import Array
from oneflow_iree.runtime.executable import Executable
from oneflow_iree.support.errors import CompilerError, DeviceError, Error, ExecutionError
from oneflow_iree.testing.cases import Case
from oneflow_iree.testing.inputs import generator_for, named_axes, with_values
from oneflow_iree.testing.outcomes import Outcome
from oneflow_iree.toolchain import Toolchain


@dataclass
class _Call:
    sizes: Mapping[str, int]
    arrays: list[Array]
    expected: list[Array] = field(default_factory=list)


@dataclass
class _Prepared:
    case: Case
    calls: list[_Call] = field(default_factory=list)
    programs: dict[bool, Graph] = field(default_factory=dict)
    """By whether it is optimised. The plain program is there only if the passes change it."""


class Batch:
    """`announce(name, stage)` comes before each step, so a crash can be put down to its case."""

    def __init__(
        self,
        toolchain: Toolchain,
        announce: Callable[[str | None, str], None],
        report: Callable[[Outcome], None],
        record: Path | None = None,
    ) -> None:
        self._record = record
        self._dispatches: dict[str, int] = {}
        self._toolchain = toolchain
        self._announce = announce
        self._report = report
        self._ended: set[str] = set()

    def run(self, cases: Sequence[Case]) -> None:
        prepared = []
        for case in cases:
            if case.is_model:
                self._verify_model(case)
            elif ready := self._prepare(case):
                prepared.append(ready)
        for optimize in (True, False):
            pending = [x for x in prepared if x.case.name not in self._ended]
            self._compile_and_check([x for x in pending if optimize in x.programs], optimize)

    def _verify_model(self, case: Case) -> None:
        args, kwargs = with_values((case.inputs, case.kwargs), generator_for(case.name))
        with self._stage(case, "capture", limited=False):
            folder = self._toolchain.folder
            report = verify(case.program, *args, kwargs=kwargs, toolchain=folder, repeats=1)
            self._end(case, "compare", "\n".join(report.problems))

    def _prepare(self, case: Case) -> _Prepared | None:
        with self._stage(case, "capture"):
            eager, prepared, rng = (
                EagerProgram.of(case.program),
                _Prepared(case),
                generator_for(case.name),
            )
            given = [with_values((case.inputs, case.kwargs), rng, sizes) for sizes in case.sizes]
            trace = traced(
                eager,
                Arguments.of(*given[0]).signature,
                named_axes(case.inputs, case.kwargs),
                rehearse=False,
            )
            if missing := set(case.ops.split()) - {op.name for op in trace.program.ops()}:
                self._end(case, "capture", f"the program has no '{min(missing)}' op")
                return None
            for sizes, (args, kwargs) in zip(case.sizes, given, strict=True):
                arguments = Arguments.of(args, kwargs)
                prepared.calls.append(call := _Call(sizes, arguments.arrays))
                if case.expected is not None:
                    call.expected = case.given_results(args)
                elif case.raises is None:
                    call.expected, structure = eager.run(arguments.signature.structure, call.arrays)
                    if structure != trace.outputs:
                        self._end(case, "capture", "the results are nested unlike eager's")
                        return None
        if case.name in self._ended:
            return None
        with self._stage(case, "compile"):
            tuned = Config(self._toolchain, optimize=True)
            prepared.programs[True] = driver.tune(driver.optimize(trace.program, tuned), tuned)
            if prepared.programs[True].text() != trace.program.text():
                prepared.programs[False] = trace.program
            for optimize, program in prepared.programs.items():
                if case.raises is None:
                    program.at(case.sizes[0]).verify()
                if specimen := self._specimen(case, optimize):
                    specimen.save_ir(program, driver.lower([program], tuned))
                elif optimize:
                    driver.lower([program], tuned)
            return prepared
        return None

    def _compile_and_check(self, group: Sequence[_Prepared], optimize: bool) -> None:
        if len(group) == 1:
            with self._stage(group[0].case, "compile", optimize, limited=False):
                self._check_all(group, optimize, self._load(group, optimize))
        elif group:
            self._announce(None, "compile")
            try:
                executable = self._load(group, optimize)
            except Error as error:
                # Halve the group until the cases at fault stand alone. After a hang go case by
                # case, since each half that holds it would hang again.
                hangs = isinstance(error, CompilerError) and error.kind == "time-out"
                size = 1 if hangs else (len(group) + 1) // 2
                for start in range(0, len(group), size):
                    self._compile_and_check(group[start : start + size], optimize)
            else:
                self._check_all(group, optimize, executable)

    def _load(self, group: Sequence[_Prepared], optimize: bool) -> Executable:
        programs = [x.programs[optimize].copy(f"case{i}") for i, x in enumerate(group)]
        options = Config(self._toolchain, optimize)
        lowered = driver.lower(programs, options)
        if self._record and optimize:
            module, self._dispatches = driver.compile_counting(lowered, options)
        else:
            module, self._dispatches = driver.compile(lowered, options), {}
        return Executable(options.connection, module, lowered.parameters)

    def _check_all(
        self, group: Sequence[_Prepared], optimize: bool, executable: Executable
    ) -> None:
        for index, prepared in enumerate(group):
            case, program = prepared.case, prepared.programs[optimize]
            with self._stage(case, "run", optimize):
                problems = []
                for call in prepared.calls:
                    types = [tensor_type.at(call.sizes) for tensor_type in program.output_types]
                    actual = executable.call(f"case{index}", call.arrays, types)
                    if call is prepared.calls[0] and (specimen := self._specimen(case, optimize)):
                        specimen.save_run(actual, self._dispatches.get(f"case{index}"))
                    if found := _problem(case, actual, call.expected):
                        problems.append(
                            found + f" at {describe_sizes(call.sizes)}" * bool(call.sizes)
                        )
                problem = "\n".join(problems)
                if problem or not optimize or False not in prepared.programs:
                    self._end(case, "compare", problem and problem + _path_note(optimize))

    @contextmanager
    def _stage(
        self, case: Case, stage: str, optimize: bool = True, limited: bool = True
    ) -> Iterator[None]:
        """End the case on an `Error`. Steps that run the compiler rely on its own time limit."""
        self._announce(case.name, stage if limited else "compile")
        try:
            yield
        except Error as error:
            stages = {CompilerError: "compile", ExecutionError: "run", DeviceError: "device"}
            stage = next((name for kind, name in stages.items() if isinstance(error, kind)), stage)
            is_wanted = (
                stage != "device" and case.raises is not None and re.search(case.raises, str(error))
            )
            kind = error.kind if isinstance(error, CompilerError | ExecutionError) else stage
            self._end(case, stage, "" if is_wanted else f"{error}{_path_note(optimize)}", kind)

    def _specimen(self, case: Case, optimize: bool) -> Artifacts | None:
        return (
            Artifacts(evidence_folder(self._record, case.name), optimize) if self._record else None
        )

    def _end(self, case: Case, stage: str, problem: str, kind: str = "") -> None:
        self._ended.add(case.name)
        kind = kind or ("wrong value" if stage == "compare" else stage)
        failure = Outcome(case.name, "FAIL", stage, problem, kind)
        self._report(failure if problem else Outcome(case.name, "PASS"))


def _problem(case: Case, actual: Sequence[Array], expected: Sequence[Array]) -> str:
    if case.raises is not None:
        return f"raised no error that matches '{case.raises}'"
    if len(actual) != len(expected) or not actual:
        return f"gave {len(actual)} tensors to compare with {len(expected)}"
    tolerance = case.tolerance
    problems = (compare(*pair, tolerance).problem for pair in zip(actual, expected, strict=True))
    return "\n".join(f"output {i} {problem}" for i, problem in enumerate(problems) if problem)


def _path_note(optimize: bool) -> str:
    return "" if optimize else " (with optimize=False)"
