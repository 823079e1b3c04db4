# REQUIRES: oneflow
# RUN: %pytest %s
"""A compiled model sees of its arguments all that the program sees in eager."""

import collections
import contextlib
import dataclasses
import enum
import functools
import logging
import operator
import time
import weakref

import numpy as np
import oneflow as flow
import pytest
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.compiler import to_program
from oneflow_iree.compiler.arguments import Arguments
from oneflow_iree.support import progress

X, Y = np.float32([1, 2, 3]), np.float32([10, 20, 30])


def signature(*args):
    return Arguments.of(args).signature


@contextlib.contextmanager
def nothing_compiled():
    steps = []
    with progress.reported_to(lambda step: contextlib.nullcontext(steps.append(step))):
        yield
    assert steps == []


def saved(model, folder):
    model.save(folder / "model.ofi")
    return ofi.load(folder / "model.ofi")


class Settings:
    def __init__(self, value=1.0):
        self.value = value

    def scale(self, x):
        return x * self.value


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    value: object


def test_a_changed_object_is_traced_again():
    settings = Settings()
    model = ofi.compile(lambda x, settings: settings.scale(x), X, settings)
    for settings.value in (5.0, flow.tensor(Y)):
        assert model(X, settings).tolist() == settings.scale(flow.tensor(X)).tolist()
    settings.value.mul_(2)
    assert model(X, settings).tolist() == [20, 80, 180]
    settings.value = 5.0
    with nothing_compiled():
        assert model(X, settings).tolist() == model.call_flat([X])[0].tolist() == [5, 10, 15]


def test_an_object_that_the_program_only_logs_to_is_traced_once():
    def program(x, log):
        log.value.append(time.time())
        return x * 2

    log = Settings([])
    model = ofi.compile(program, X, log)
    with nothing_compiled():
        assert model(X, log).tolist() == [2, 4, 6]


def closure():
    value = [1]
    return (lambda: value[0]), lambda _: value.append(2)


def with_class_attribute():
    kind = type("Kind", (), {"value": 1})
    return type("Derived", (kind,), {})(), lambda _: setattr(kind, "value", 2)


def cyclic():
    settings = Settings()
    settings.value = [settings]
    return settings, lambda x: x.value.append(1)


CHANGES = {
    "type": lambda: (Settings(1), lambda x: setattr(x, "value", True)),
    "nested": lambda: (Settings({"a": [Settings()]}), lambda x: x.value["a"].pop()),
    "array": lambda: (Settings(np.zeros(9999)), lambda x: x.value.put(5000, -0.0)),
    "deque": lambda: (Settings(collections.deque([1, 2])), lambda x: x.value.rotate()),
    "bytes": lambda: (Settings(bytearray(2)), lambda x: x.value.append(0)),
    "slots": lambda: (Frozen(Settings()), lambda x: setattr(x.value, "value", 2)),
    "method": lambda: (Settings().scale, lambda x: setattr(x.__self__, "value", 2)),
    "partial": lambda: (functools.partial(max, key=1), lambda x: x.keywords.clear()),
    "weights": lambda: (nn.Linear(2, 2), lambda x: nn.init.zeros_(x.weight)),
    "mode": lambda: (nn.Dropout(), lambda x: x.eval()),
    "closure": closure,
    "class": with_class_attribute,
    "cyclic": cyclic,
}


@pytest.mark.parametrize("name", CHANGES)
def test_each_kind_of_change_is_seen(name):
    value, change = CHANGES[name]()
    before = signature(value)
    assert signature(value) == before
    change(value)
    assert signature(value) != before


@pytest.mark.parametrize(
    "wrap", [lambda x: x, Frozen, lambda x: frozenset([x]), lambda x: {x: X}, lambda x: {(x,): 0}]
)
def test_equal_values_of_other_types_or_signs_differ(wrap):
    values = [1, 1.0, True, 0.0, -0.0, 0j, -0j, np.float32(0), np.float32(-0.0), np.int64(1)]
    assert len({signature(wrap(x)) for x in values * 2}) == len(values)


def test_what_has_not_changed_is_the_same():
    kinds = enum.Enum("Kinds", "first second")

    def values():
        return (
            kinds.first,
            flow.float32,
            flow.device("cpu"),
            flow.relu,
            np.dtype("f"),
            range(3),
            ...,
        )

    log = logging.getLogger("model")
    assert signature(*values(), log, Frozen((1, "a"))) == signature(
        *values(), log, Frozen((1, "a"))
    )
    assert (
        len({signature(x) for x in (*kinds, flow.float32, flow.int32, flow.relu, flow.tanh)}) == 6
    )


def test_a_named_tuple_goes_by_its_class_but_in_a_bundle_by_its_fields(tmp_path):
    first, second = (collections.namedtuple(name, "x") for name in ("First", "Second"))
    model = ofi.compile(lambda given: given.x * (2 if type(given) is first else 3), first(X))
    assert saved(model, tmp_path)(first(X)).tolist() == [2, 4, 6]
    assert model(second(X)).tolist() == [3, 6, 9]


class Batch(list):
    def __init__(self, items, scale=2):
        super().__init__(items)
        self.scale = scale

    @property
    def first(self):
        return self[0]


class Doubling(dict):
    def __getitem__(self, key):
        return super().__getitem__(key) * 2


class Record(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Mirrored(collections.OrderedDict):
    __slots__ = ("x",)

    def __init__(self, x):
        super().__init__(x=x)
        self.x = x


class Halved(collections.namedtuple("Halved", "x")):
    def __new__(cls, x):
        return super().__new__(cls, x / 2)


def seven():
    return 7


def or_one(table):
    try:
        return table["x"] * table["gain"]
    except KeyError:
        return table["x"]


SUBCLASSES = {
    "isinstance": (lambda b: b[0] * (2 if isinstance(b, Batch) else 3), lambda x: Batch([x])),
    "getattr": (lambda b: b[0] * getattr(b, "scale", 1), lambda x: Batch([x], 5)),
    "property": (lambda b: b.first * b.scale, lambda x: Batch([x])),
    "missing": (or_one, lambda x: collections.defaultdict(seven, x=x)),
    "override": (lambda d: d["x"] + 1, lambda x: Doubling(x=x)),
    "own table": (lambda d: d.x + 1, lambda x: Record(x=x)),
    "alias": (lambda d: d.x + d["x"], Mirrored),
    "constructor": (lambda t: t.x + 1, Halved),
    "native": (lambda t: t[0] * t[1].numel(), lambda x: (x, flow.Size([2, 3]))),
}


@pytest.mark.parametrize("name", SUBCLASSES)
def test_a_subclass_of_a_container_is_traced_as_itself(name, tmp_path):
    program, make = SUBCLASSES[name]
    model, expected = ofi.compile(program, make(X)), program(make(flow.tensor(Y))).tolist()
    for each in (model, saved(model, tmp_path)):
        with nothing_compiled():
            assert each(make(Y)).tolist() == expected
            assert each.call_flat([Y / 2 if make is Halved else Y])[0].tolist() == expected


def test_another_class_or_attribute_is_traced_again_and_a_bundle_refuses_it(tmp_path):
    model = ofi.compile(lambda b: b[0] * getattr(b, "scale", 1), Batch([X]))
    bundle = saved(model, tmp_path)
    for other, scale in (([X], 1), (Batch([X], 3), 3)):
        assert model(other).tolist() == (X * scale).tolist()
        with pytest.raises(ofi.Error, match=r"arguments\.py:\d+ may depend on the classes"):
            bundle(other)


def test_a_program_that_cannot_tell_takes_any_subclass_that_overrides_nothing(tmp_path):
    def program(table):
        return table["x"] + 1 if isinstance(table, (dict, flow.Tensor)) else None

    model = ofi.compile(program, collections.defaultdict(list, x=X))
    bundle = saved(model, tmp_path)
    with nothing_compiled():
        for each in (model, bundle):
            assert each({"x": Y}).tolist() == each(Record(x=Y)).tolist() == [11, 21, 31]
    assert model(Doubling(x=Y)).tolist() == [21, 41, 61]
    with pytest.raises(ofi.Error, match="as Doubling; any code may depend on the classes"):
        bundle(Doubling(x=Y))


def attend(q, k):
    return q * 2 if q is k else q + k * 3


@pytest.mark.parametrize("example", [(X, X), (X, Y)])
def test_one_tensor_twice(example, tmp_path):
    model = ofi.compile(attend, *example)
    other = (X, Y) if example[1] is X else (X, X)
    with pytest.raises(ofi.Error, match=r"arguments\.py:\d+ may depend on which arguments are one"):
        saved(model, tmp_path)(*other)
    for load in (lambda: model, lambda: saved(model, tmp_path)):
        each, x = load(), flow.tensor(X)
        for _ in range(2):
            assert (
                each(X, X.copy()).tolist()
                == each.call_flat([X, X.copy()])[0].tolist()
                == [4, 8, 12]
            )
            assert each(X, X).tolist() == each.call_flat([X, X])[0].tolist() == [2, 4, 6]
        assert each(x, x).tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    "are_one",
    [
        lambda a, b: a is b,
        lambda a, b: id(a[0]) == id(b[0]),
        lambda a, b: operator.is_(a[0], b[0]),
        lambda a, b: len({a[0], b[0]}) == 1,
        lambda a, b: a[0] in b,
    ],
)
def test_other_ways_to_see_a_repeat(are_one):
    both = [X]
    program = to_program(
        lambda a, *, b: a[0].sin() if are_one(a, b) else a[0].cos(), both, kwargs={"b": both}
    )
    assert [op.name for op in program.ops()] == ["sin"]


def test_a_program_that_cannot_tell_has_one_variant(tmp_path):
    def program(a, b, mask=None):
        return a - b if mask is None and a.dtype is flow.float32 else a

    model = ofi.compile(program, X, X, dynamic={0: {0: "n"}, 1: {0: "n"}})
    for each in (model, saved(model, tmp_path)):
        with nothing_compiled():
            assert (each(Y, X).tolist(), each(Y, Y).tolist()) == ([9, 18, 27], [0, 0, 0])
    assert ofi.verify(program, X, X, repeats=1).ok


class Tied(nn.Module):
    def __init__(self, is_own):
        super().__init__()
        self.weight, self.is_own = nn.Parameter(flow.tensor(Y)), is_own

    def forward(self, x):
        return x * 2 if self.is_own(self, x) else x + self.weight


@pytest.mark.parametrize(
    "is_own", [lambda self, x: x is self.weight, lambda self, x: x in set(self.parameters())]
)
def test_an_argument_that_the_program_knows_as_its_own_is_refused(is_own):
    net = Tied(is_own)
    model = ofi.compile(net, X)
    for attempt in (model, *(functools.partial(x, net) for x in (ofi.compile, ofi.verify))):
        with pytest.raises(ofi.Error, match=r"(?s)arguments\.py:\d+.*input 0 is also one of the"):
            attempt(net.weight)
    assert model(net.weight.clone()).tolist() == [20, 40, 60]


@pytest.mark.parametrize("ask", [lambda x: x.requires_grad, lambda x: isinstance(x, nn.Parameter)])
def test_so_is_a_parameter_that_the_program_tells_from_a_tensor(ask):
    model = ofi.compile(lambda x: x * 2 if ask(x) else x * 3, X)
    with pytest.raises(ofi.Error, match="input 0 is a parameter or requires grad"):
        model(nn.Parameter(flow.tensor(X)))


def test_its_own_tensor_is_an_argument_like_others_where_that_makes_no_difference():
    net = Tied(lambda self, x: x is self)
    model = ofi.compile(net, net.weight)
    assert (model(net.weight).tolist(), model(X).tolist()) == ([20, 40, 60], [11, 22, 33])
    nn.init.ones_(net.weight)
    assert model(net.weight).tolist() == [11, 21, 31]


def appends(x, state):
    state["past"].append(x)
    return sum(state["past"])


def counts(x, state):
    state["calls"] += 1
    return x * 2 if state["calls"] > 50 else x


def accumulates(x, state):
    state["sum"] = state["sum"] + x
    return state["sum"]


@pytest.mark.parametrize("program", [appends, counts, accumulates])
def test_a_container_that_carries_state_cannot_be_passed_again(program, tmp_path):
    def new():
        return {"past": [], "calls": 0, "sum": np.zeros_like(X)}

    model = ofi.compile(program, X, new())
    for each in (model, saved(model, tmp_path)):
        state = new()
        for given in (state, *(new() for _ in range(10))):
            assert each(X, given).tolist() == X.tolist()
        with pytest.raises(ofi.Error, match=r"passed before, .* state in it \(.*arguments\.py:\d+"):
            each(X, state)


def test_a_container_that_is_refilled_can_be_passed_again_and_is_not_kept():
    state = {"sum": X}
    model = ofi.compile(accumulates, X, state)
    for _ in range(3):
        state["sum"] = model(X, state)
    assert state["sum"].tolist() == [4, 8, 12]
    last = weakref.ref(state["sum"])
    model(X, state)
    del state
    for _ in range(10):
        model(X, {"sum": X})
    assert last() is None


def test_writes_to_a_container_that_no_later_call_reads_are_harmless():
    def program(batch, log):
        batch["y"] = batch["x"] * batch.setdefault("gain", 2)
        log.append(batch.pop("name"))
        batch["name"] = "done"
        return batch["y"]

    arguments = {"x": X, "name": "first"}, []
    model = ofi.compile(program, *arguments)
    assert model(*arguments).tolist() == model(*arguments).tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("program", "source"),
    [
        (lambda x, rng: x * 2 if rng.random() < 1e-9 else x, np.random.default_rng(0)),
        (lambda x, rates: x * next(rates), iter([2] * 99 + [3])),
    ],
)
def test_a_generator_or_an_iterator_among_the_arguments_is_state(program, source):
    with pytest.raises(ofi.Error, match="its next call"):
        to_program(program, X, source)


def test_keywords_come_in_the_callers_order(tmp_path):
    model = ofi.compile(lambda **parts: flow.cat(list(parts.values())), kwargs={"b": Y, "a": X})
    assert saved(model, tmp_path)(b=Y, a=X).tolist() == [*Y, *X]
    assert model(a=X, b=Y).tolist() == [*X, *Y]
    named = saved(ofi.compile(lambda a, b: a - b, kwargs={"b": X, "a": Y}), tmp_path)
    assert named(a=Y, b=X).tolist() == named(b=X, a=Y).tolist() == [9, 18, 27]


def nested(depth, wrap):
    return functools.reduce(lambda x, _: wrap(x), range(depth), X)


def test_nesting_up_to_the_limit(tmp_path):
    deep = nested(100, lambda x: [x])
    assert signature(saved(ofi.compile(lambda x: x, deep), tmp_path)(deep)) == signature(deep)


def test_nesting_past_the_limits_is_refused():
    model, ring, table = ofi.compile(lambda x: x * 2, X), [X], {}
    ring.append(ring)
    table["self"] = (table,)
    for value, message in [
        (nested(101, lambda x: [x]), "nested over 100 deep"),
        (nested(100_000, lambda x: {"a": (x,)}), "nested over 100 deep"),
        (nested(60, lambda x: (x, x)), "unfold into over 100,000 items"),
        (ring, "a list contains itself"),
        (table, "a dict contains itself"),
    ]:
        for attempt in (model, functools.partial(ofi.compile, len)):
            with pytest.raises(ofi.Error, match=message):
                attempt(value)
    with pytest.raises(ofi.Error, match="nested over 100 deep"):
        ofi.compile(lambda x: functools.reduce(lambda y, _: [y], range(400), x), X)
