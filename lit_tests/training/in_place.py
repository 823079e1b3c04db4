# A large state is overwritten in its own memory, and a call that fails still leaves it whole.
# REQUIRES: oneflow, host-cpu
# RUN: %pytest -o pythonpath=%S/../ops/Inputs %s %if !slow-cases %{ -k "test_in_place" %}
import os
import signal
from types import SimpleNamespace

import numpy as np
import oneflow as flow
import pytest
from numpy.testing import assert_array_equal
from oneflow import nn
from overwriting_cases import CASES, SHAPE, random

import oneflow_iree as ofi
from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
from oneflow_iree.compiler import driver, to_program
from oneflow_iree.compiler.config import Config
from oneflow_iree.runtime.in_process import InProcessRuntime
from oneflow_iree.runtime.state import on_host
from oneflow_iree.support.errors import ExecutionError, InputError
from oneflow_iree.testing import seeded
from oneflow_iree.testing.inputs import generator_for, with_values
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.toolchain.target import VectorUnit, host_target
from oneflow_iree.transforms import Stage, pipeline, run_passes

pytestmark = pytest.mark.skipif(not host_target().vector_unit, reason="this CPU gets no kernels")
in_process = pytest.mark.skipif(
    not Config.connected(None, None).connection.driver_in_process, reason="each call is a process"
)

X, GOOD, BAD = random(*SHAPE), np.array([0, 130]), np.array([0, 131])


class ChecksLate(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("weight", flow.tensor(random(*SHAPE)) / 10)
        self.register_buffer("calls", flow.zeros((), dtype=flow.int64))

    def forward(self, x, ids):
        self.calls += 1
        y = (x @ self.weight.T).tanh() @ self.weight
        self.weight -= y * 0.01
        return y[ids]


@pytest.fixture(scope="module")
def compiled():
    return ofi.compile(ChecksLate(), X, GOOD)


@pytest.fixture
def model(compiled):
    compiled.reset()
    compiled(X, GOOD)
    return compiled


def assert_state(model, calls):
    module = ChecksLate()
    for _ in range(calls):
        module(flow.tensor(X), flow.tensor(GOOD))
    state = model.state_dict()
    assert state["calls"] == calls
    assert compare(state["weight"], module.weight.numpy(), MODEL_TOLERANCE).problem is None


def after_each_call(monkeypatch, action):
    invoke = InProcessRuntime.invoke
    monkeypatch.setattr(InProcessRuntime, "invoke", lambda *given: [invoke(*given), action()][0])


def addresses(model):
    values = {name: on_host(x) for name, x in model._state.values.items()}
    return {name: x.ctypes.data for name, x in values.items() if x.size > 1}


@in_process
def test_in_place_keeps_its_memory(model):
    before, saved = addresses(model), model.state_dict()
    model(X, GOOD)
    assert addresses(model) == before
    assert_state(model, 2)
    model.load_state_dict(saved)
    model(X, GOOD)
    assert_state(model, 2)
    assert_state(SimpleNamespace(state_dict=lambda: saved), 1)


def test_in_place_writes_nothing_before_a_later_check(model):
    with pytest.raises(InputError, match="out of range"):
        model(X, BAD)
    assert_state(model, 1)
    model(X, GOOD)
    assert_state(model, 2)


@in_process
def test_in_place_lets_ctrl_c_wait_for_the_whole_call(model, monkeypatch):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    after_each_call(monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        model(X, GOOD)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert_state(model, 2)


@in_process
def test_in_place_refuses_a_state_that_may_be_half_written(model, monkeypatch):
    saved = model.state_dict()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        after_each_call(patch, lambda: 1 / 0) or model(X, GOOD)
    model.load_state_dict({"calls": saved["calls"]})
    for use in (model.state_dict, lambda: model(X, GOOD)):
        with pytest.raises(ExecutionError, match="state is lost"):
            use()
    model.load_state_dict(saved)
    assert_state(model, 1)


def test_in_place_leaves_a_forked_parents_state_alone(model):
    if not (child := os.fork()):
        os._exit(model(X, GOOD).shape != (2, SHAPE[1]))
    assert os.waitpid(child, 0)[1] == 0
    assert_state(model, 1)


def test_a_bundle_remembers_that_it_is_off(tmp_path):
    ofi.compile(ChecksLate(), X, GOOD, disable=["overwrite-state"]).save(tmp_path / "m.ofi")
    assert "overwrite_state" not in ofi.load(tmp_path / "m.ofi").mlir("optimized")


def test_a_failed_check_of_the_new_value_leaves_the_old():
    class Indexes(ChecksLate):
        def forward(self, x):
            self.weight += x
            return x[self.weight[0].long()]

    model = ofi.compile(Indexes(), X)
    assert "overwrite_state" in model.mlir("optimized")
    model(X * 0)
    before = model.state_dict()["weight"]
    with pytest.raises(InputError, match="out of range"):
        model(X + 1000)
    assert_array_equal(model.state_dict()["weight"], before)


@pytest.mark.parametrize("name", CASES)
def test_the_cases_get_their_kernels(name):
    ops, program, inputs, options = CASES[name]
    graph = to_program(program, *with_values(inputs, generator_for(name), options["sizes"][0]))
    found = {op.name for op in run_passes(graph, pipeline()).ops()}
    assert [x for x in ops if (x.lstrip("-") in found) == x.startswith("-")] == []


def test_a_layer_norm_and_its_gradients_take_one_pass():
    _, program, inputs, _ = CASES["rows/layer_norm"]
    graph = to_program(program, *with_values(inputs, generator_for("norm")))
    assert run_passes(graph, pipeline()).text().count('"oneflow.fused_rows"') == 1


class Block(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(size, size) for _ in range(3))
        self.wide, self.narrow = nn.Linear(size, 3 * size), nn.Linear(3 * size, size)
        self.norms = nn.ModuleList(nn.LayerNorm(size) for _ in range(2))
        self.dropout = nn.Dropout(0.1)

    def forward(self, x):
        layers = self.query, self.key, self.value
        query, key, value = (f(x).reshape(*x.shape[:2], 2, -1).transpose(1, 2) for f in layers)
        weights = self.dropout((query @ key.transpose(2, 3) * 0.2).softmax(-1))
        x = self.norms[0](x + (weights @ value).transpose(1, 2).reshape(*x.shape))
        return self.norms[1](x + self.dropout(self.narrow(flow.gelu(self.wide(x)))))


class Training(nn.Graph):
    def __init__(self, micro_batches=1, **group):
        super().__init__()
        self.model = seeded(
            nn.Sequential(nn.Embedding(50, 54), Block(54), Block(54), nn.Linear(54, 50))
        )
        groups = [{"params": self.model.parameters(), **group}]
        self.add_optimizer(flow.optim.SGD(groups, lr=0.1, momentum=0.9))
        if micro_batches > 1:
            self.config.set_gradient_accumulation_steps(micro_batches)

    def build(self, ids):
        loss = nn.functional.cross_entropy(self.model(ids).flatten(0, 1), ids.flatten())
        loss.backward()
        return loss


IDS = np.random.default_rng(0).integers(0, 50, (6, 37))
CLIPPED = {"micro_batches": 2, "clip_grad_max_norm": 0.1, "clip_grad_norm_type": 2.0}


@pytest.mark.parametrize("settings", [{}, CLIPPED], ids=["plain", "accumulated"])
def test_a_transformer_trains_as_without_the_passes(settings):
    graph = Training(**settings)
    ours, plain = (ofi.compile(graph, IDS, disable=x) for x in ([], ["overwrite-state"]))
    assert "fused_rows" in ours.mlir("optimized")
    assert "fused_rows" not in plain.mlir("optimized")
    for step in (ours, plain):
        step.manual_seed(1)
    for _ in range(3):
        assert compare(ours(IDS), plain(IDS), MODEL_TOLERANCE).problem is None
    expected = plain.state_dict()
    for name, value in ours.state_dict().items():
        assert compare(value, expected[name], MODEL_TOLERANCE).problem is None, name
    if ours._first.config.connection.driver_in_process:
        before = addresses(ours)
        ours(IDS)
        assert addresses(ours) == before


def test_activations_and_gradients_are_not_kept_for_longer_than_they_need():
    graph, config = to_program(Training(), IDS), Config(find_toolchain(), optimize=True)
    tuned, keeping = (
        run_passes(graph, [x for x in pipeline() if x != off]) for off in ("", "recompute")
    )
    least, more = (driver.lower([x], config).conventions[x.name] for x in (tuned, keeping))
    assert 0 < least.arena_bytes < 0.9 * more.arena_bytes
    names = [op.name for op in tuned.ops()]
    later = names[names.index("overwrite_state") :]
    assert later.count("strided_matmul") > names.count("strided_matmul") / 2


@pytest.mark.parametrize("unit", [VectorUnit(8, 16), VectorUnit(4, 32)], ids=["avx2", "neon"])
@pytest.mark.parametrize("name", ["state/moments", "rows/softmax", "rows/embedding"])
def test_other_vector_units_give_the_same(name, unit):
    _, program, specs, _ = CASES[name]
    inputs, config = (
        with_values(specs, generator_for(name)),
        Config(find_toolchain(), optimize=True),
    )
    graph = run_passes(to_program(program, *inputs), pipeline(Stage.CLEANUP, Stage.FUSION))
    tuned = run_passes(graph, pipeline(Stage.CPU), SimpleNamespace(vector_unit=unit))
    lowered = driver.lower([tuned], config)
    executable = driver.load(driver.compile(lowered, config), lowered, config)
    found = executable.call(tuned.name, inputs, tuned.output_types)
    for ours, expected in zip(found, driver.run(graph, inputs, config), strict=True):
        assert compare(ours, expected, MODEL_TOLERANCE).problem is None
