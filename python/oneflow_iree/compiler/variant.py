"""One program, taken through the passes, the lowering and the toolchain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from oneflow_iree import progress
from oneflow_iree.compiler.arguments import Signature
from oneflow_iree.dialect import Program
from oneflow_iree.errors import Error
from oneflow_iree.lowering import Lowered, lower
from oneflow_iree.nesting import Structure
from oneflow_iree.passes import CPU_PIPELINE, PORTABLE_PIPELINE, run_passes
from oneflow_iree.runtime import load_executable
from oneflow_iree.runtime.bundle import Binary, StoredVariant
from oneflow_iree.target import host_target
from oneflow_iree.tensor_types import Array
from oneflow_iree.toolchain import Toolchain, cache, compile_module

STAGES = ("oneflow", "optimized", "linalg")


@dataclass(frozen=True)
class Options:
    toolchain: Toolchain
    optimize: bool

    def portable(self, program: Program) -> Program:
        return run_passes(program, PORTABLE_PIPELINE) if self.optimize else program

    def for_target(self, portable: Program) -> Program:
        return run_passes(portable, CPU_PIPELINE) if self.optimize else portable

    def compile(self, lowered: Lowered) -> bytes:
        linalg = lowered.text(locations=True)
        return compile_module(linalg, self.toolchain, host_target(), optimize=self.optimize)


class Variant:
    """A model for one signature, ready to call."""

    def __init__(
        self,
        portable: Program,
        signature: Signature,
        outputs: Structure,
        options: Options,
        original_text: str,
        binary: Binary | None = None,
    ) -> None:
        self.signature = signature
        self.outputs = outputs
        self._output_types = portable.output_types
        with progress.step("Lowering to linalg"):
            program = options.for_target(portable)
            lowered = lower([program], options.toolchain.capabilities)
        self._texts = dict(
            zip(STAGES, (original_text, program.text(), lowered.text()), strict=True)
        )
        digest, toolchain = cache.digest(self._texts["linalg"]), options.toolchain
        if binary is None or not _fits(binary, digest, toolchain):
            module = options.compile(lowered)
            binary = Binary(
                module, host_target(), toolchain.version, toolchain.llvm_version, digest
            )
        self.stored = StoredVariant(
            portable, signature.structure, outputs, options.optimize, binary
        )
        self._executable = load_executable(binary.module, lowered.parameters, toolchain)

    @classmethod
    def compile(
        cls, program: Program, signature: Signature, outputs: Structure, options: Options
    ) -> Variant:
        program.check_weights()
        with progress.step("Optimizing"):
            portable = options.portable(program)
        return cls(portable, signature, outputs, options, program.text())

    @classmethod
    def load(cls, stored: StoredVariant, toolchain: Toolchain) -> Variant:
        program, options = stored.program, Options(toolchain, stored.optimize)
        signature = Signature(stored.inputs, program.input_types)
        return cls(program, signature, stored.outputs, options, program.text(), stored.binary)

    def call(self, arrays: Sequence[Array]) -> list[Array]:
        return self._executable.call(self.stored.program.name, arrays, self._output_types)

    def mlir(self, stage: str) -> str:
        if stage not in STAGES:
            raise Error(f"there is no stage '{stage}'; choose among {', '.join(STAGES)}")
        return self._texts[stage]


def _fits(binary: Binary, linalg_digest: str, toolchain: Toolchain) -> bool:
    """Whether a stored module runs here, and takes its weights laid out as this release does."""
    return (
        binary.linalg_digest == linalg_digest
        and binary.iree_version == toolchain.version != "unknown"
        and host_target().runs_code_for(binary.target)
    )
