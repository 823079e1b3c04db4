"""One program, taken through the passes, the lowering and the toolchain."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

import numpy as np

from oneflow_iree.backend.cpu import KERNELS
from oneflow_iree.backend.iree.compilation import source_digest
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.arguments import Signature
from oneflow_iree.compiler.config import Config
from oneflow_iree.compiler.dynamic import SizeRules
from oneflow_iree.compiler.residents import copied_bytes
from oneflow_iree.compiler.state_dict import listed
from oneflow_iree.frontend import Trace
from oneflow_iree.frontend.state.input_mutation import MUTATED
from oneflow_iree.ir import Graph, Region, Role
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.ir.types import Array, TensorType
from oneflow_iree.lowering.module import Guards
from oneflow_iree.runtime.bundle import Binary, Bundle, StoredSpecialization, program_file
from oneflow_iree.runtime.state import State
from oneflow_iree.runtime.weights import shared_weights
from oneflow_iree.support import progress
from oneflow_iree.support.errors import Error
from oneflow_iree.support.memory import forget_mapped_pages, set_aside
from oneflow_iree.support.trees import TENSOR, TreeSpec
from oneflow_iree.transforms import Stage, pipeline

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


class _EntryPoint:
    def __init__(self, region: Region, guards: Guards) -> None:
        self.input_types, self.output_types = region.input_types, region.output_types
        is_dynamic = not all(x.is_static for x in region.input_types)
        self.rules = SizeRules(region.input_types, guards) if is_dynamic else None


class Specialization:
    """A model for one signature, ready to call.

    `trace` has all that is known of its program. The graph there is before any pass, so that other
    weights can go through the passes too, but a bundle has only those of its weights that it needs.
    """

    def __init__(
        self,
        portable: Graph,
        signature: Signature,
        trace: Trace,
        config: Config,
        state: State,
        binary: Binary | None = None,
        read_again: Callable[[], tuple[Graph, Graph]] | None = None,
    ) -> None:
        self.signature = Signature(signature.structure, portable.input_types)
        self.example: Signature | None = None
        """The call that it was traced for."""
        self.config, self.state = config, state
        self.outputs, self.notices = trace.outputs, trace.notices
        with progress.step("Lowering to linalg"):
            tuned = driver.tune(portable, config)
            lowered = driver.lower([tuned], config)
        texts = (portable if read_again else trace.program).text(), tuned.text(), lowered.text()
        self._texts = dict(zip(_STAGES, texts, strict=True))
        digest, toolchain = source_digest(self._texts["linalg"], config.iree), config.toolchain
        if binary is None or not _fits(binary, digest, config):
            module = driver.compile(lowered, config)
            binary = Binary(
                module, config.target, toolchain.version, toolchain.llvm_version, digest
            )
        self.name, self.binary = portable.name, binary
        if read_again:  # Calls need only the copy that is laid out for this processor.
            self._graphs = read_again
            self.trace = replace(trace, program=Graph(trace.program.entries))
        else:
            portable.weights = shared_weights(_used_weights(portable))
            source = Graph(trace.program.entries, shared_weights(_used_weights(trace.program)))
            self._graphs, self.trace = lambda: (portable, source), replace(trace, program=source)
        self.threads = config.threads or (1 if _is_tiny(tuned) else None)
        self.copied_bytes = copied_bytes(tuned, config.connection)
        tuned.weights.clear()  # So that each is freed once it is laid out.
        with progress.step("Loading the module and its weights"):
            # A bundle's model decides which of its specializations to keep loaded.
            threaded, lazily = replace(config, threads=self.threads), read_again is not None
            self.executable = driver.load(
                binary.module, lowered, threaded, lazily=lazily, state=state
            )
        self.entries = {x: _EntryPoint(y, lowered.guards[x]) for x, y in portable.entries.items()}

    @classmethod
    def compile(
        cls, program: Graph, signature: Signature, outputs: TreeSpec, config: Config
    ) -> Specialization:
        trace = Trace(program, outputs, frozenset(program.variables()), {}, False)
        return cls.of_trace(signature, trace, config, State())

    @classmethod
    def of_trace(
        cls,
        signature: Signature,
        trace: Trace,
        config: Config,
        state: State,
        binary: Binary | None = None,
    ) -> Specialization:
        trace.program.check_weights()
        with progress.step("Optimizing"):
            portable = driver.optimize(trace.program, config)
        return cls(portable, signature, trace, config, state, binary)

    @classmethod
    def load(
        cls, bundle: Bundle, index: int, stored: StoredSpecialization, config: Config, state: State
    ) -> Specialization:
        program, source = _stored_graphs(bundle, stored)
        names = program.variables(Role.STATE)
        if new := [name for name in names if name not in state.initial]:
            # Copies, since the bundle's own would change with its file.
            state.declare(dict(zip(new, set_aside([source.weights[x] for x in new]), strict=True)))
            for name in new:
                state.write({name: program.weights[name].copy()})
                forget_mapped_pages()
        trace = Trace(
            source,
            stored.outputs,
            frozenset(stored.names.values()),
            stored.notices,
            has_trainable_weights=False,
            written_inputs=tuple(stored.written_inputs),
            names=stored.names if stored.source else {name: name for name in names},
            frozen=frozenset(stored.frozen),
            bfloat16=frozenset(stored.bfloat16),
        )
        signature, config = Signature(stored.inputs, ()), stored_config(stored, config)

        def read_again() -> tuple[Graph, Graph]:
            return _stored_graphs(bundle, bundle.read_again(index))

        return cls(program, signature, trace, config, state, stored.binary, read_again)

    @property
    def carries_state(self) -> bool:
        """Whether the program keeps state in lists or dicts among its arguments."""
        return any(key.startswith(MUTATED) for key in self.notices)

    @property
    def portable(self) -> Graph:
        """With its weights, which may have to be read from a bundle."""
        return self._graphs()[0]

    @property
    def source(self) -> Graph:
        """Before the passes. A bundle lacks the module's weights that they have folded."""
        return self._graphs()[1]

    def with_weights(self, weights: Mapping[str, Array]) -> Specialization:
        """The passes run again. IREE's compiler does not, unless they now give another program."""
        if frozen := self.trace.frozen & weights.keys():
            raise Error(
                f"the program has read the values of {listed(frozen)} in Python, or through "
                "another tensor, so they are compiled in; compile it again with the new weights"
            )
        for name in self.trace.bfloat16 & weights.keys():
            if weights[name].view(np.uint32).astype(np.uint16).any():
                raise Error(
                    f"'{name}' is bfloat16, which cannot hold its new value; round it first"
                )
        if self.trace.program.variables().keys().isdisjoint(weights):
            return self
        source = self.source
        source = Graph(source.entries, {**source.weights, **weights})
        if missing := source.variables().keys() - source.weights.keys():
            raise Error(
                f"this bundle holds {listed(missing)} only folded into other weights, so it needs "
                "them too; pass the module's whole state_dict"
            )
        trace = replace(self.trace, program=source)
        other = self.of_trace(self.signature, trace, self.config, self.state, self.binary)
        other.example = self.example
        return other

    def stored(self, state: Mapping[str, Array]) -> StoredSpecialization:
        (graph, source), trace = self._graphs(), self.trace
        kept, now = graph.variables(), graph.weights | dict(state)
        first = source.weights | self.state.initial
        # Storing a module's folded weights in both forms would double the file.
        unfolded = (x for x in source.variables() if x in kept or x not in trace.module_weights)
        return StoredSpecialization(
            graph.text(locations=True),
            {name: now[name] for name in kept},
            [str(x) for x in graph.input_types],
            [str(x) for x in graph.output_types],
            self.signature.structure,
            self.outputs,
            self.config.optimize,
            self.binary,
            self.notices,
            _of_tuning(self.config.disable),
            trace.written_inputs,
            source.text(locations=True),
            {name: first[name] for name in unfolded},
            trace.names,
            sorted(trace.frozen),
            sorted(trace.bfloat16),
        )

    def at_entry(self, name: str) -> Specialization:
        """The same module and state, called through another entry point."""
        other, entry = copy.copy(self), self.entries[name]
        other.name, other.signature = name, Signature.positional(entry.input_types)
        other.outputs = flat_outputs(len(entry.output_types))
        return other

    def call(self, arrays: Sequence[Array]) -> list[Array]:
        """The results, and then the new value of each input that the program changes in place."""
        entry = self.entries[self.name]
        output_types: Sequence[TensorType] = entry.output_types
        if entry.rules:
            sizes = entry.rules.sizes_of([TensorType.of(array) for array in arrays])
            output_types = [tensor_type.at(sizes) for tensor_type in output_types]
        results = self.executable.call(self.name, arrays, output_types)
        if watcher := _call_watcher.get():
            watcher(self, arrays)
        return results

    def mlir(self, stage: str) -> str:
        if stage not in _STAGES:
            raise Error(f"there is no stage '{stage}'; choose among {', '.join(_STAGES)}")
        return self._texts[stage]


def stored_config(stored: StoredSpecialization, config: Config) -> Config:
    """With the choices that the bundle was compiled with. A later release may have more kernels."""
    return replace(config, optimize=stored.optimize, disable=_of_tuning(stored.disabled_kernels))


def _of_tuning(disabled: Collection[str]) -> list[str]:
    """The kernels and passes among them that run again when a bundle is loaded."""
    return [name for name in dict.fromkeys((*KERNELS, *pipeline(Stage.CPU))) if name in disabled]


def stored_graph(bundle: Bundle, stored: StoredSpecialization) -> Graph:
    """The program of one of the bundle's specializations, with its weights."""
    with bundle.reading():
        graph = _parsed(stored.program, stored.weights)
        if missing := graph.variables().keys() - graph.weights.keys():
            raise ValueError(f"it lacks the weight {listed(missing)}")
        counts = [len(structure.paths("")) for structure in (stored.inputs, stored.outputs)]
        counts[1] += len(stored.written_inputs)
        is_input = range(counts[0]).__contains__
        if counts != [len(graph.inputs), len(graph.outputs)] or not all(
            map(is_input, stored.written_inputs)
        ):
            raise ValueError("its signature does not fit its program")
    return graph


def _stored_graphs(bundle: Bundle, stored: StoredSpecialization) -> tuple[Graph, Graph]:
    """After the passes, and before them if the bundle's format has that."""
    graph = stored_graph(bundle, stored)
    if not stored.source:
        return graph, graph
    with bundle.reading():
        source = _parsed(stored.source, stored.source_weights)
        if missing := graph.variables(Role.STATE).keys() - source.weights.keys():
            raise ValueError(f"it lacks the first value of {listed(missing)}")
    return graph, source


def _parsed(text: str, weights: Mapping[str, Array]) -> Graph:
    graph = parse_graph(text, program_file(text))
    for name, declared in graph.variables().items():
        if name in weights:
            graph.weights[name] = weights[name].view(declared.dtype).reshape(declared.shape)
    return graph


def _used_weights(graph: Graph) -> dict[str, Array]:
    return {name: graph.weights[name] for name in graph.variables()}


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
