"""One program, taken through the passes, the lowering and the toolchain."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from oneflow_iree.compiler.arguments import Signature
from oneflow_iree.compiler.call_sizes import SizeRules
from oneflow_iree.compiler.config import Config, compile_program
from oneflow_iree.compiler.residents import copied_bytes
from oneflow_iree.frontend import Trace
from oneflow_iree.frontend.carrying import CARRIED
from oneflow_iree.ir import Graph
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.runtime.bundle import Binary, StoredSpecialization
from oneflow_iree.runtime.shared_weights import shared_weights
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.trees import TreeSpec
from oneflow_iree.toolchain.compilation import source_digest

_STAGES = ("oneflow", "optimized", "linalg")

_ELEMENTS_OF_A_THREAD = 2**16
"""A program with no more in all its tensors is done before a pool of threads has woken."""

CallWatcher = Callable[["Specialization", Sequence[Array]], None]

_call_watcher: ContextVar[CallWatcher | None] = ContextVar("call_watcher", default=None)


@contextmanager
def watching_calls(watcher: CallWatcher) -> Iterator[None]:
    """Tell `watcher` of each call that succeeds, with its inputs."""
    token = _call_watcher.set(watcher)
    try:
        yield
    finally:
        _call_watcher.reset(token)


class Specialization:
    """A model for one signature, ready to call."""

    def __init__(
        self,
        portable: Graph,
        signature: Signature,
        outputs: TreeSpec,
        options: Config,
        original_text: str,
        binary: Binary | None = None,
    ) -> None:
        self.notices: Mapping[str, str] = {}
        self.has_trainable_weights = False
        self.signature = Signature(signature.structure, portable.input_types)
        self.options = options
        self.outputs = outputs
        self._output_types = portable.output_types
        with progress.step("Lowering to linalg"):
            program = options.for_target(portable)
            lowered = options.lower([program])
        self._texts = dict(
            zip(_STAGES, (original_text, program.text(), lowered.text()), strict=True)
        )
        digest, toolchain = source_digest(self._texts["linalg"], options.target), options.toolchain
        is_stored = binary is not None
        if binary is None or not _fits(binary, digest, options):
            module = compile_program(program, lowered, options)
            binary = Binary(
                module, options.target, toolchain.version, toolchain.llvm_version, digest
            )
        self.name, self.binary = portable.name, binary
        portable.weights = shared_weights({x: portable.weights[x] for x in portable.variables()})
        self._portable: Callable[[], Graph] = lambda: portable
        self.threads = options.threads or (1 if _is_tiny(program) else None)
        self.copied_bytes = copied_bytes(program, options.connection)
        with progress.step("Loading the module and its weights"):
            # A bundle's model decides which of its variants to keep loaded.
            self.executable = options.connection.load(
                binary.module, lowered.parameters, self.threads, lazily=is_stored
            )
        is_dynamic = not all(tensor_type.is_static for tensor_type in portable.input_types)
        self._rules = SizeRules(portable, lowered.conditions) if is_dynamic else None
        self._static: Specialization | None = None

    @classmethod
    def compile(
        cls, program: Graph, signature: Signature, outputs: TreeSpec, options: Config
    ) -> Specialization:
        program.check_weights()
        with progress.step("Optimizing"):
            portable = options.portable(program)
        return cls(portable, signature, outputs, options, program.text())

    @classmethod
    def of_trace(cls, signature: Signature, trace: Trace, options: Config) -> Specialization:
        variant = cls.compile(trace.program, signature, trace.outputs, options)
        variant.notices, variant.has_trainable_weights = trace.notices, trace.has_trainable_weights
        return variant

    @classmethod
    def load(cls, stored: StoredSpecialization, options: Config) -> Specialization:
        program, options = stored.program, replace(options, optimize=stored.optimize)
        signature = Signature(stored.inputs, program.input_types)
        variant = cls(program, signature, stored.outputs, options, program.text(), stored.binary)
        variant.notices = stored.notices
        return variant

    @property
    def carries_state(self) -> bool:
        """Whether the program keeps state in lists or dicts among its arguments."""
        return any(key.startswith(CARRIED) for key in self.notices)

    @property
    def portable(self) -> Graph:
        """With its weights, which may have to be read from a bundle."""
        return self._portable()

    def drop_stored_weights(self, read_again: Callable[[], Graph]) -> None:
        """Calls need only the copy that is laid out for this processor."""
        self._portable = read_again

    def stored(self) -> StoredSpecialization:
        inputs, optimize = self.signature.structure, self.options.optimize
        return StoredSpecialization(
            self.portable, inputs, self.outputs, optimize, self.binary, self.notices
        )

    def call(self, arrays: Sequence[Array]) -> list[Array]:
        output_types: Sequence[TensorType] = self._output_types
        if self._rules:
            sizes = self._rules.sizes_of([TensorType.of(array) for array in arrays])
            if self._rules.empties_a_tensor(sizes):
                return self._static_variant(sizes).call(arrays)
            output_types = [tensor_type.at(sizes) for tensor_type in output_types]
        results = self.executable.call(self.name, arrays, output_types)
        if watcher := _call_watcher.get():
            watcher(self, arrays)
        return results

    def _static_variant(self, sizes: Mapping[str, int]) -> Specialization:
        """IREE has no tensors without elements. A static program leaves those out."""
        variant, types = self._static, tuple(x.at(sizes) for x in self.signature.types)
        if variant is None or variant.signature.types != types:
            program = self.portable.at(sizes)
            variant = Specialization(program, self.signature, self.outputs, self.options, "")
            self._static = variant
        return variant

    def mlir(self, stage: str) -> str:
        if stage not in _STAGES:
            raise Error(f"there is no stage '{stage}'; choose among {', '.join(_STAGES)}")
        return self._texts[stage]


def _is_tiny(program: Graph) -> bool:
    types = [*program.input_types, *(x.type for op in program.ops() for x in op.results)]
    return all(x.is_static for x in types) and sum(x.size for x in types) <= _ELEMENTS_OF_A_THREAD


def _fits(binary: Binary, linalg_digest: str, options: Config) -> bool:
    """Whether a stored module runs here, and takes its weights laid out as this release does."""
    return (
        binary.linalg_digest == linalg_digest
        and binary.iree_version == options.toolchain.version != "unknown"
        and options.target.runs_code_for(binary.target)
    )
