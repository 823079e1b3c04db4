"""When each dispatch of a call ran, by IREE's profiler, and which of the program's ops it computes.

The ops are found by following their locations through IREE.
"""

from __future__ import annotations

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from pathlib import Path

from iree.compiler import ir

from oneflow_iree.backend.cpu import KERNELS
from oneflow_iree.backend.iree.compilation import invoke_compiler
from oneflow_iree.bench.arithmetic import flops_by_source, nested_ops, runs_in_a_call, sums_products
from oneflow_iree.bench.module_timer import PROGRAM, benchmark_flags, save_call
from oneflow_iree.compiler import driver
from oneflow_iree.compiler.config import Config
from oneflow_iree.compiler.dynamic import static_program
from oneflow_iree.compiler.specialization import Specialization
from oneflow_iree.ir import Graph, Op
from oneflow_iree.ir.printer import new_context
from oneflow_iree.ir.types import Array
from oneflow_iree.lowering import Lowered
from oneflow_iree.runtime.plain_calls import passed
from oneflow_iree.support import process
from oneflow_iree.support.errors import Error, ExecutionError, Source
from oneflow_iree.support.files import PathName, scratch_folder
from oneflow_iree.toolchain import Toolchain

_BUNDLE = "call.ireeprof"
WARM_UP_CALLS = 2

_OP_TAG = re.compile(r'"op(\d+)"')
_NEST_TAG = re.compile(r'"nest(\d+)"')
_SUMS_NO_PRODUCTS_OF_OURS = re.compile(
    r"_dispatch_\d|^_encoding|^__builtin|^pad_|^winograd_(?!matmul)"
)
_COMPUTES = re.compile(r"(linalg|math|iree_linalg_ext)\..*|arith\.(?!constant).*")
_DUMPS = ("--compile-to=stream", "--dump-compilation-phases-to=.", "--mlir-print-debuginfo")
# These ops do no work, but their locations end up on the code that IREE makes from them.
_UNTIMED = ("variable", "reshape")


@dataclass(frozen=True)
class Event:
    kernel: str
    start: float
    end: float
    """Seconds after the call's first dispatch began."""


def profiler_of(toolchain: Toolchain) -> Path:
    try:
        return toolchain.program("iree-profile")
    except Error:
        raise Error(
            f"IREE {toolchain.version} has no iree-profile, so it cannot time its dispatches; "
            "profile with the default toolchain"
        ) from None


@contextmanager
def recorder(
    specialization: Specialization, lowered: Lowered, inputs: Sequence[Array]
) -> Iterator[Callable[[int], list[list[Event]]]]:
    """A function that makes some calls, and gives the dispatches of each in the program's order.

    The profiler writes events only from IREE's programs, so the calls run in another process.
    """
    toolchain = specialization.config.toolchain
    export: list[PathName] = [profiler_of(toolchain), "export", "--format=ireeperf-jsonl", _BUNDLE]
    with scratch_folder() as folder:
        given = passed(
            lowered.conventions[specialization.name], inputs, specialization.state.initial
        )
        save_call(folder, specialization.name, lowered.parameters, given)
        flags = benchmark_flags(specialization.binary.module, folder, specialization.threads)
        benchmark = [str(toolchain.program(PROGRAM)), "--device=local-task", *flags]

        def record(calls: int) -> list[list[Event]]:
            total = calls + WARM_UP_CALLS
            repeat = [
                *benchmark,
                f"--benchmark_min_time={total}x",
                "--device_profiling_mode=host-execution,executable-metadata",
                f"--device_profiling_output={_BUNDLE}",
            ]
            for command in (repeat, export):
                if (finished := process.run(command, cwd=folder)).failure:
                    program = Path(command[0]).name
                    raise ExecutionError(f"{program} {finished.failure}: {finished.stderr.strip()}")
            return _calls_in(finished.stdout, total)[WARM_UP_CALLS:]

        yield record


def _calls_in(exported: str, calls: int) -> list[list[Event]]:
    records = [json.loads(line) for line in exported.splitlines()]
    events = [x for x in records if x["record_type"] == "host_execution_event"]
    dispatches = [event for event in events if event["op"] == "dispatch"]
    dispatches.sort(key=lambda event: (event["submission_id"], event["command_index"]))
    size, kernels = len(dispatches) // calls, [event["key"] for event in dispatches]
    if kernels != kernels[:size] * calls:
        raise ExecutionError("IREE's profiler dropped events; ask for fewer repeats")
    split = []
    for call in (dispatches[index * size :][:size] for index in range(calls)):
        origin = min((event["start_host_time_ns"] for event in call), default=0)
        spans = (
            [(x[f"{end}_host_time_ns"] - origin) / 1e9 for end in ("start", "end")] for x in call
        )
        split.append([Event(x["key"], *span) for x, span in zip(call, spans, strict=True)])
    return split


def self_seconds(events: Sequence[Event]) -> list[float]:
    """Dispatches that run at once share that time, so that none of it counts twice."""
    turns: dict[float, set[int]] = defaultdict(set)
    for index, event in enumerate(events):
        turns[event.start] ^= {index}
        turns[event.end] ^= {index}
    seconds = [0.0] * len(events)
    running: set[int] = set()
    for moment, following in pairwise(sorted(turns)):
        running ^= turns[moment]
        for index in running:
            seconds[index] += (following - moment) / len(running)
    return seconds


@dataclass(frozen=True)
class Site:
    """One place in the compiled function that dispatches a kernel."""

    kernel: str
    ops: tuple[str, ...] = ()
    source: Source = field(default_factory=Source)
    flops: float = 0
    bytes: int = 0
    """Of its operands and results, where their sizes are static."""
    runs: int | None = 1
    """In a call. None if data decides."""


@dataclass(frozen=True)
class _Body:
    """The positions in the program of a dispatch's ops, and of those whose products it sums."""

    ops: frozenset[int]
    products: frozenset[int] = frozenset()
    bytes: int = 0


def sites_of(program: Graph, inputs: Sequence[Array], config: Config, *, fused: bool) -> list[Site]:
    """In the order of the compiled function. Locations do not change what IREE generates."""
    program.require_one_function("the profiler")
    ops = (tagged := program.copy()).ops()
    sources = [op.source for op in ops]
    for index, op in enumerate(ops):
        op.source = Source(module_path=f"op{index}")
    flops = flops_by_source(fixed := static_program(tagged, inputs))
    # The ops that are missing are on the other side of a branch on sizes.
    runs = {op.source: count for op, count in runs_in_a_call(fixed.body)}
    found = _bodies_in_order(*_phases(tagged, config, fused))
    # IREE sees no product in a kernel of our own. The op's other dispatches pad or widen its input.
    contractions = {op for x in KERNELS.values() if x.is_contraction for op in (x.op, *x.variants)}
    own = {i for i, op in enumerate(ops) if op.name in contractions}
    found = [
        (name, x if _SUMS_NO_PRODUCTS_OF_OURS.search(name) else replace(x, products=x.ops & own))
        for name, x in found
    ]
    shares = Counter(index for _, body in found for index in body.products)
    sites = []
    for kernel, body in found:
        timed = [i for i in sorted(body.ops) if ops[i].name not in _UNTIMED] or sorted(body.ops)
        leaders = sorted(body.products) or timed
        count = runs.get(ops[leaders[0]].source, 0) if leaders else 1
        sites.append(
            Site(
                kernel,
                tuple(name for i in timed for name in _names(ops[i], i in body.products & own)),
                sources[leaders[0]] if leaders else Source(),
                sum((flops.get(ops[i].source) or 0) / shares[i] for i in body.products),
                body.bytes,
                count,
            )
        )
    return sites


def _names(op: Op, is_kernel: bool) -> tuple[str, ...]:
    """A kernel's post-ops, or attention's softmax steps, stand for the ops it took in."""
    fused = (name for key in ("post_ops", "steps") for name in op.attributes.get(key, ()))
    return (op.name, *fused) if is_kernel else (op.name,)


def _phases(tagged: Graph, config: Config, fused: bool) -> tuple[str, str]:
    """IREE's IR at two phases: dispatches just formed, and then deduplicated and scheduled."""
    lowered = driver.lower([tagged], config, fused=fused)
    with lowered.module.context:
        # One op may become several dispatches, which their leading nests then tell apart.
        for index, op in enumerate(nested_ops(lowered.module.operation)):
            op.location = ir.Location.name(f"nest{index}", op.location)
    linalg = lowered.text(locations=True)
    with invoke_compiler(linalg, config.iree, *_DUMPS) as run:
        formed: Path | None = run.output and next(run.output.parent.glob("*.dispatch-c*"), None)
        if not (run.output and formed):
            raise Error(f"cannot follow the ops through IREE: {run.failure}\n{run.finished.stderr}")
        return formed.read_text(encoding="utf-8"), run.output.read_text(encoding="utf-8")


def _bodies_in_order(formed_text: str, ordered_text: str) -> list[tuple[str, _Body]]:
    with new_context():
        try:
            formed, ordered = map(ir.Module.parse, (formed_text, ordered_text))
        except ir.MLIRError as error:
            raise Error(f"the installed bindings cannot read this IREE's IR: {error}") from None
        formed_ops = (_ops_of_call(formed, f"flow.dispatch{kind}") for kind in ("", ".workgroups"))
        bodies = {_nests(op): _body_of(op) for op in chain(*formed_ops)}
        return [_dispatched(op, bodies) for op in _ops_of_call(ordered, "stream.cmd.dispatch")]


def _ops_of_call(module: ir.Module, name: str) -> list[ir.Operation]:
    """The ops called `name`, except those of the initialisers, which pack weights at load."""
    functions = (x.operation for x in module.body.operations if x.operation.name == "util.func")
    return [op for function in functions for op in nested_ops(function) if op.name == name]


def _body_of(dispatch: ir.Operation) -> _Body:
    inner = nested_ops(dispatch)
    computing = (op for op in inner if _COMPUTES.fullmatch(op.name))
    products = frozenset().union(*map(_positions, filter(sums_products, inner)))
    types = (x.type for x in (*dispatch.operands, *dispatch.results))
    tensors = (x for x in types if isinstance(x, ir.RankedTensorType) and x.has_static_shape)
    size = sum(math.prod(x.shape) * x.element_type.width // 8 for x in tensors)
    return _Body(_positions(dispatch).union(*map(_positions, computing)), products, size)


def _dispatched(op: ir.Operation, bodies: Mapping[frozenset[str], _Body]) -> tuple[str, _Body]:
    kernel = str(op.attributes["entry_points"][0]).rpartition("@")[2]
    # IREE makes dispatches that only pack an operand later on, with the location of their product.
    body = None if kernel.startswith("_encoding") else bodies.get(_nests(op))
    return kernel, body or _Body(_positions(op))


def _positions(op: ir.Operation) -> frozenset[int]:
    return frozenset(map(int, _OP_TAG.findall(str(op.location))))


def _nests(op: ir.Operation) -> frozenset[str]:
    return frozenset(_NEST_TAG.findall(str(op.location)))
