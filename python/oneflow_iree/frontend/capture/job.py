"""Records OneFlow's lazy ops as a job, without the cost and the aborts of compiling it.

Hooks leave *marks* in the job: identity ops, in order with the program's own. A mark records the
Python stack and the value that a tensor holds. Its kind travels in that stack.
"""

from __future__ import annotations

import enum
import importlib
import itertools
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from oneflow_iree.frontend.framework import import_oneflow
from oneflow_iree.frontend.sources import Frame, here
from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.types import INT64, TensorType
from oneflow_iree.support.errors import Error, Source

_STACK_DEPTH = 32
_job_numbers = itertools.count()

_MARK_FRAME_FILE = "<oneflow-iree mark>"


@dataclass
class Recording:
    job: Any = None
    """OneFlow's Job message: the ops in the order they ran, and the type of every result."""

    overwritten: dict[str, str] = field(default_factory=dict)
    """For each op that works in place, the name of the value that it overwrites."""

    variables: dict[str, Any] = field(default_factory=dict)
    """The eager tensor behind each variable op."""


def _internal(name: str) -> Any:
    import_oneflow()
    return importlib.import_module(f"oneflow.{name}")


def input_name(index: int) -> str:
    return f"input{index}"


def lazy_input(index: int, example: Any) -> Any:
    if example.numel() == 0:
        # OneFlow aborts on an input without elements. Such an input is as good as a constant.
        return import_oneflow().zeros(example.shape, dtype=example.dtype)
    return _internal("framework.graph_build_util").build_graph_input_arg(input_name(index), example)


@contextmanager
def record() -> Iterator[Recording]:
    """Make OneFlow's ops lazy. The recording is complete after the `with` block."""
    internals, recording = import_oneflow()._oneflow_internal, Recording()
    # That scope makes OneFlow store a deep Python stack with each op.
    stacks = _internal("framework.graph_build_util").DebugScopeContext(0, 0, False, _STACK_DEPTH)
    opened = None
    try:
        with stacks, _open_job() as opened:
            yield recording
            recording.overwritten = _overwritten_values(_current_job())
            internals.CurJobBuildAndInferCtx_Complete()
            recording.job = _current_job()
    finally:
        if opened:
            recording.variables = _release(*opened)


@contextmanager
def _open_job() -> Iterator[tuple[str, int, int]]:
    configuration = _internal("core.job.job_conf_pb2").JobConfigProto()
    configuration.job_name = f"oneflow_iree_{next(_job_numbers)}"
    configuration.predict_conf.SetInParent()
    # Completing the job then only infers types: none of OneFlow's own passes rewrites it.
    configuration.flag_name2flag_value["__is_user_function__"].at_bool = False
    with _internal("framework.graph_build_util").graph_build_context(configuration, _session()):
        internals = import_oneflow()._oneflow_internal
        job_id = internals.JobBuildAndInferCtx_GetCurrentJobId()
        yield configuration.job_name, job_id, internals.GetCurrentScope().symbol_id


def start_session() -> None:
    """It starts threads, which a forked child could not hand back."""
    _session()


def _session() -> Any:
    session = _internal("framework.session_context").GetDefaultSession()
    session.TryInit()
    return session


def _current_job() -> Any:
    return _internal("framework.c_api_util").GetCurrentJob()


def _overwritten_values(job: Any) -> dict[str, str]:
    # Before completion, a job's only SBP constraints are those that pin an overwritten operand.
    constraints = job.job_parallel_view_conf.op_name2nd_sbp_signature_conf
    overwritten = {}
    for op in job.net.op:
        if op.name in constraints:
            port, _, index = min(constraints[op.name].bn_in_op2nd_sbp).rpartition("_")
            overwritten[op.name] = op.user_conf.input[port].s[int(index)]
    return overwritten


def _release(name: str, job_id: int, scope_id: int) -> dict[str, Any]:
    """Start compiling a job under a recorded job's name, and return that job's eager tensors.

    Only compiling hands those over. It also makes OneFlow forget the names that it gave to tensors,
    without which the next trace that met one of them would abort the process. Both come first, and
    the job is one that the next step rejects: each finished compile uses up some of a process's
    4,096 streams for good.
    """
    job = _internal("core.job.job_pb2").Job()
    job.job_conf.job_name = name
    job.job_conf.predict_conf.SetInParent()
    tick = job.net.op.add(name="tick", device_tag="cpu", scope_symbol_id=scope_id)
    tick.sink_tick_conf.out = "out"
    placement = job.placement.placement_group.add()
    placement.op_set.op_name.append("tick")
    placement.parallel_conf.device_tag = "cpu"
    placement.parallel_conf.device_name.append("0:0")
    graph = import_oneflow()._oneflow_internal.nn.graph.CNNGraph(
        name, job.SerializeToString(), job_id, _session()._session_ctx
    )
    try:
        graph.complie_and_init_runtime()  # sic
    except Exception as error:
        if "has_sink_tick_conf" not in str(error):
            raise
    return dict(zip(graph.additional_var_names, graph.additional_var_tensors, strict=True))


class JobReader:
    """Gives the ops that the open job has gained. To parse it all each time is quadratic."""

    def __init__(self) -> None:
        self._bytes_read = 0

    def read(self) -> tuple[Any, dict[str, str]]:
        """Also gives `Recording.overwritten` for them."""
        fields = dict(_fields(import_oneflow()._oneflow_internal.GetSerializedCurrentJob()))
        job = _internal("core.job.job_pb2").Job()
        ops = fields[job.NET_FIELD_NUMBER]
        job.net.MergeFromString(ops[self._bytes_read :])
        self._bytes_read = len(ops)
        constraints = fields.get(job.JOB_PARALLEL_VIEW_CONF_FIELD_NUMBER, b"")
        job.job_parallel_view_conf.MergeFromString(constraints)
        return job.net.op, _overwritten_values(job)


def _fields(message: bytes) -> Iterator[tuple[int, memoryview]]:
    """Of a message whose fields are messages: a tag, a length in groups of 7 bits, the content."""
    rest = memoryview(message)
    while rest:
        start = next(index for index in range(1, len(rest)) if rest[index] < 128) + 1
        end = start + sum((byte & 127) << 7 * index for index, byte in enumerate(rest[1:start]))
        yield rest[0] >> 3, rest[start:end]
        rest = rest[end:]


class Mark(enum.Enum):
    LOCATION = "the source of the ops before it that have none"
    OUTPUT = "a result of the program"
    OPERAND = "tells which value a tensor holds"
    CALL = "the ops that follow come from one call of OneFlow's C++"
    RETURN = "the end of that call"
    VIEWS_BEGIN = "the ops that follow give views in eager, where their strides allow it"
    VIEWS_END = "the end of those ops"
    ALIAS = "its result shares the operand's memory"
    DETACH = "its result shares the operand's memory, and passes it no gradient"
    COPY = "its result has memory of its own"
    CONTIGUOUS = "its result is a copy, unless the operand is contiguous"
    TARGET = "the tensor that the next op writes to"
    WRITTEN = "that tensor again, after the op"
    ARGUMENT = "an operand of the next op of our own, or of the next mark of SHARING"
    OWN_OP = "an op that OneFlow lacks"
    RESULT = "its result is the next one of that op"


SHARING = (Mark.ALIAS, Mark.DETACH, Mark.COPY, Mark.CONTIGUOUS)
"""The marks whose results the program goes on with."""


def mark(kind: Mark, tensor: Any) -> Any:
    return _MARKERS[kind](import_oneflow()._C.identity, tensor)


def passed_on(kind: Mark, tensor: Any, dtype: Any, **where: Any) -> Any:
    """A mark of `SHARING` whose result has this dtype, and this placement and sbp or none."""
    functions = import_oneflow()._oneflow_internal._C
    create = functions.global_constant if where else functions.constant
    stand_in = create(tensor.shape, 0, dtype=dtype, **where)
    mark(Mark.ARGUMENT, tensor)
    return mark(kind, flagged(stand_in) if tensor.requires_grad else stand_in)


def derived_from(tensor: Any, *sources: Any) -> Any:
    """For a result of `add_op`. As in eager, it requires a gradient if a source does."""
    is_needed = import_oneflow().is_grad_enabled() and any(x.requires_grad for x in sources)
    return with_history(tensor) if is_needed else tensor


def with_history(tensor: Any) -> Any:
    """It requires a gradient, if it is a float. It is no leaf, to which a write is refused."""
    return mark(Mark.ALIAS, flagged(tensor)) if tensor.is_floating_point() else tensor


def flagged(tensor: Any) -> Any:
    with import_oneflow()._oneflow_internal.lazy_mode.guard(False):  # No hook sees it.
        return tensor.requires_grad_(tensor.is_floating_point())


def add_op(
    name: str,
    operands: Sequence[Any],
    types: Sequence[TensorType],
    source: Source | None = None,
    /,
    **attributes: Any,
) -> list[Any]:
    """Record any op of the dialect, and give its results. `types` are at this trace's sizes."""
    flow = import_oneflow()
    if name in ("leave_region", "close_regions") and any(x.is_global for x in operands):
        raise Error(
            "ofi.cond, ofi.while_loop and ofi.scan take and give local tensors; "
            "use to_local() before, and to_global() after"
        )
    anchor, *stand_ins = (
        flow._C.constant(x.shape, 0, dtype=getattr(flow, x.dtype.name))
        for x in (TensorType((1,), INT64), *types)
    )
    for operand in operands:
        mark(Mark.ARGUMENT, operand)
    described = pickle.dumps((name, len(types), attributes, source or here())).hex()
    _frame_named(f"{Mark.OWN_OP.name} {described}")(flow._C.identity, anchor)
    return [mark(Mark.RESULT, x) for x in stand_ins]


def own_op(frames: Sequence[Frame]) -> tuple[str, int, Attributes, Source]:
    """The name, the number of results, the attributes and the source that `add_op` was given."""
    found: tuple[str, int, Attributes, Source] = pickle.loads(
        bytes.fromhex(frames[-1][0].split()[1])
    )
    return found


def kind_of_mark(frames: Sequence[Frame]) -> Mark | None:
    is_mark = frames and frames[-1][1] == _MARK_FRAME_FILE
    return Mark[frames[-1][0].split()[0]] if is_mark else None


def _apply(identity: Any, tensor: Any) -> Any:
    return identity(tensor)


def _frame_named(name: str) -> FunctionType:
    return FunctionType(_apply.__code__.replace(co_name=name, co_filename=_MARK_FRAME_FILE), {})


_MARKERS = {kind: _frame_named(kind.name) for kind in Mark}
