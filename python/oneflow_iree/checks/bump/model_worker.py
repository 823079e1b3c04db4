"""The process that tries one model. Its arguments are RECORD MODEL INPUT..."""

from __future__ import annotations

import sys
from pathlib import Path

from oneflow_iree.bench.module_timer import save_call
from oneflow_iree.checks.bump.models import BAD_MODEL, ModelChoice, call_folder
from oneflow_iree.checks.bump.results import Artifacts, CaseResult, append_result, evidence_folder
from oneflow_iree.checks.verify import verify
from oneflow_iree.compiler import driver, to_program
from oneflow_iree.compiler.config import Config
from oneflow_iree.models.resolve import Model, resolve
from oneflow_iree.runtime.executable import Executable
from oneflow_iree.support.errors import CompilerError, DeviceError, Error, ExecutionError
from oneflow_iree.toolchain import find_toolchain


def main(record: Path, choice: ModelChoice) -> int:
    try:
        model = resolve(choice.model, choice.inputs)
        if not model.runs_eagerly:
            raise Error("it cannot run in eager; name flowvision:NAME or FILE.py:NAME")
        _keep_specimen(model, evidence_folder(record, choice.name))
        report = verify(model.program, *model.inputs, repeats=1)
        detail = "\n".join(map(str, filter(None, [report.localisation, *report.problems])))
        result = CaseResult(choice.name, None if report.ok else "wrong value", detail)
    except (CompilerError, ExecutionError) as error:
        result = CaseResult(choice.name, error.kind, str(error))
    except DeviceError as error:
        result = CaseResult(choice.name, "device", str(error))
    except Error as error:
        print(error, file=sys.stderr)
        return BAD_MODEL
    append_result(record, result)
    return 0


def _keep_specimen(model: Model, folder: Path) -> None:
    toolchain = find_toolchain()
    options, specimen = Config(toolchain, optimize=True), Artifacts(folder)
    program = driver.tune(
        driver.optimize(to_program(model.program, *model.inputs), options), options
    )
    lowered = driver.lower([program], options)
    specimen.save_ir(program, lowered)
    module, counts = driver.compile_counting(lowered, options)
    executable = Executable(options.connection, module, lowered.parameters)
    outputs = executable.call(program.name, model.inputs, program.output_types)
    specimen.save_run(outputs, counts.get(program.name))
    save_call(call_folder(folder), program.name, lowered.parameters, model.inputs)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), ModelChoice(sys.argv[2], tuple(sys.argv[3:]))))
