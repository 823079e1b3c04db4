"""One program, taken through the passes, the lowering and the toolchain."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from oneflow_iree.backend.cpu import KERNELS
from oneflow_iree.backend.iree.compilation import source_digest
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.arguments import Signature
from oneflow_iree.compiler.config import Config
from oneflow_iree.compiler.dynamic import SizeRules
from oneflow_iree.compiler.residents import copied_bytes, inputs_only_read
from oneflow_iree.frontend import Trace
from oneflow_iree.frontend.state.input_mutation import MUTATED
from oneflow_iree.ir import Graph, Role
from oneflow_iree.ir.graph import state_of
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.ir.sizes import ShapeGuard
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.runtime.bundle import Binary, Bundle, StoredSpecialization
from oneflow_iree.runtime.weights import shared_weights
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Diagnostic, Error
from oneflow_iree.support.process import renew_in_forks
from oneflow_iree.support.trees import TENSOR, TreeSpec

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


class _State:
    """The current value of each state, which all entry points share. Their calls take turns."""

    def __init__(self, graph: Graph) -> None:
        self.values = {name: graph.weights[name].copy() for name in graph.variables(Role.STATE)}
        self.lock = threading.Lock()
        renew_in_forks(self)

    def renew_after_fork(self) -> None:
        self.lock = threading.Lock()


class _EntryPoint:
    def __init__(self, graph: Graph, name: str, guards: Mapping[ShapeGuard, Diagnostic]) -> None:
        region = graph.entries[name]
        self.name, self.input_types, self.output_types = (
            name,
            region.input_types,
            region.output_types,
        )
        reads, updates = state_of(region)
        self.reads = [op.attributes["op_name"] for op in reads]
        self.updates = {op.attributes["op_name"]: op.operands[0].type for op in updates}
        is_dynamic = not all(x.is_static for x in region.input_types)
        self.rules = SizeRules(region, guards) if is_dynamic else None


class Specialization:
    """A model for one signature, ready to call."""

    def __init__(
        self,
        portable: Graph,
        signature: Signature,
        outputs: TreeSpec,
        config: Config,
        original_text: str,
        binary: Binary | None = None,
    ) -> None:
        self.notices: Mapping[str, str] = {}
        self.has_trainable_weights = False
        self.signature = Signature(signature.structure, portable.input_types)
        self.config = config
        self.outputs = outputs
        with progress.step("Lowering to linalg"):
            tuned = driver.tune(portable, config)
            lowered = driver.lower([tuned], config)
        self._texts = dict(zip(_STAGES, (original_text, tuned.text(), lowered.text()), strict=True))
        digest, toolchain = source_digest(self._texts["linalg"], config.iree), config.toolchain
        is_stored = binary is not None
        if binary is None or not _fits(binary, digest, config):
            module = driver.compile(lowered, config)
            binary = Binary(
                module, config.target, toolchain.version, toolchain.llvm_version, digest
            )
        self.name, self.binary = portable.name, binary
        if not is_stored:
            used = {name: portable.weights[name] for name in portable.variables()}
            portable.weights = shared_weights(used)
        self._portable: Callable[[], Graph] = lambda: portable
        self.threads = config.threads or (1 if _is_tiny(tuned) else None)
        self.copied_bytes = copied_bytes(tuned, config.connection)
        tuned.weights.clear()  # So that each is freed once it is laid out.
        with progress.step("Loading the module and its weights"):
            # A bundle's model decides which of its specializations to keep loaded.
            threaded = replace(config, threads=self.threads)
            self.executable = driver.load(binary.module, lowered, threaded, lazily=is_stored)
        self.entries = {x: _EntryPoint(portable, x, lowered.guards[x]) for x in portable.entries}
        self._only_read = {name: inputs_only_read(x) for name, x in tuned.entries.items()}
        self._state = _State(portable)
        self._static: Specialization | None = None

    @classmethod
    def compile(
        cls, program: Graph, signature: Signature, outputs: TreeSpec, config: Config
    ) -> Specialization:
        program.check_weights()
        with progress.step("Optimizing"):
            portable = driver.optimize(program, config)
        return cls(portable, signature, outputs, config, program.text())

    @classmethod
    def of_trace(cls, signature: Signature, trace: Trace, config: Config) -> Specialization:
        compiled = cls.compile(trace.program, signature, trace.outputs, config)
        compiled.notices, compiled.has_trainable_weights = (
            trace.notices,
            trace.has_trainable_weights,
        )
        return compiled

    @classmethod
    def load(cls, bundle: Bundle, stored: StoredSpecialization, config: Config) -> Specialization:
        program, config = stored_graph(bundle, stored), stored_config(stored, config)
        signature = Signature(stored.inputs, program.input_types)
        compiled = cls(program, signature, stored.outputs, config, program.text(), stored.binary)
        compiled.notices = stored.notices
        return compiled

    @property
    def carries_state(self) -> bool:
        """Whether the program keeps state in lists or dicts among its arguments."""
        return any(key.startswith(MUTATED) for key in self.notices)

    @property
    def portable(self) -> Graph:
        """With its weights, which may have to be read from a bundle."""
        return self._portable()

    def drop_stored_weights(self, read_again: Callable[[], Graph]) -> None:
        """Calls need only the copy that is laid out for this processor."""
        self._portable = read_again

    def stored(self) -> StoredSpecialization:
        """With the state as it is now."""
        graph = self.portable
        values = graph.weights | self._state.values
        return StoredSpecialization(
            graph.text(locations=True),
            {name: values[name] for name in graph.variables()},
            [str(x) for x in graph.input_types],
            [str(x) for x in graph.output_types],
            self.signature.structure,
            self.outputs,
            self.config.optimize,
            self.binary,
            self.notices,
            [name for name in KERNELS if name in self.config.disable],
        )

    def at_entry(self, name: str) -> Specialization:
        """The same module and state, called through another entry point."""
        other, entry = copy.copy(self), self.entries[name]
        other.name, other.signature = name, Signature.positional(entry.input_types)
        other.outputs, other._static = flat_outputs(len(entry.output_types)), None
        return other

    def call(self, arrays: Sequence[Array]) -> list[Array]:
        entry = self.entries[self.name]
        output_types: Sequence[TensorType] = entry.output_types
        if entry.rules:
            sizes = entry.rules.sizes_of([TensorType.of(array) for array in arrays])
            if entry.rules.empties_a_tensor(sizes):
                return self._at_static_sizes(sizes).call(arrays)
            output_types = [tensor_type.at(sizes) for tensor_type in output_types]
        if entry.reads or entry.updates:
            results = self._call_with_state(entry, arrays, output_types)
        else:
            results = self.executable.call(
                self.name, arrays, output_types, self._only_read[self.name]
            )
        if watcher := _call_watcher.get():
            watcher(self, arrays)
        return results

    def _call_with_state(
        self, entry: _EntryPoint, arrays: Sequence[Array], output_types: Sequence[TensorType]
    ) -> list[Array]:
        """A call that fails leaves the state as it was."""
        state, count = self._state, len(output_types)
        with state.lock:
            inputs = [*arrays, *(state.values[name] for name in entry.reads)]
            types = [*output_types, *entry.updates.values()]
            results = self.executable.call(self.name, inputs, types)
            state.values = state.values | dict(zip(entry.updates, results[count:], strict=True))
        return results[:count]

    def _at_static_sizes(self, sizes: Mapping[str, int]) -> Specialization:
        """IREE has no tensors without elements. A static graph leaves those out."""
        static, types = self._static, tuple(x.at(sizes) for x in self.signature.types)
        if static is None or static.signature.types != types:
            whole = self.portable
            graph = Graph({self.name: whole.entries[self.name]}, whole.weights).at(sizes)
            static = Specialization(graph, self.signature, self.outputs, self.config, "")
            static._state, self._static = self._state, static
        return static

    def mlir(self, stage: str) -> str:
        if stage not in _STAGES:
            raise Error(f"there is no stage '{stage}'; choose among {', '.join(_STAGES)}")
        return self._texts[stage]


def stored_config(stored: StoredSpecialization, config: Config) -> Config:
    """With the choices that the bundle was compiled with. A later release may have more kernels."""
    disable = [name for name in KERNELS if name in stored.disabled_kernels]
    return replace(config, optimize=stored.optimize, disable=disable)


def stored_graph(bundle: Bundle, stored: StoredSpecialization) -> Graph:
    """The program of one of the bundle's specializations, with its weights."""
    with bundle.reading():
        graph = parse_graph(stored.program, stored.program_file)
        for name, declared in graph.variables().items():
            graph.weights[name] = stored.weights[name].view(declared.dtype).reshape(declared.shape)
        counts = [len(structure.paths("")) for structure in (stored.inputs, stored.outputs)]
        if counts != [len(graph.inputs), len(graph.outputs)]:
            raise ValueError("its signature does not fit its program")
    return graph


def flat_outputs(count: int) -> TreeSpec:
    """How the results of a function from a file are nested."""
    return TENSOR if count == 1 else TreeSpec("tuple", (TENSOR,) * count)


def _is_tiny(program: Graph) -> bool:
    types = [value.type for value in program.values()]
    return all(x.is_static for x in types) and sum(x.size for x in types) <= _ELEMENTS_OF_A_THREAD


def _fits(binary: Binary, linalg_digest: str, config: Config) -> bool:
    """Whether a stored module runs here, and takes its weights laid out as this release does."""
    return (
        binary.linalg_digest == linalg_digest
        and binary.iree_version == config.toolchain.version != "unknown"
        and config.target.runs_code_for(binary.target)
    )
