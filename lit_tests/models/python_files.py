# FILE.py:NAME
# REQUIRES: oneflow
# RUN: %pytest %s

import random
import sys

import oneflow as flow
import pytest

from oneflow_iree.models.python_files import program_in_file
from oneflow_iree.support.errors import Error

PROGRAMS = """
import functools
import oneflow as flow

class Net(flow.nn.Module):
    def forward(self, x):
        return x.relu()

class Graph(flow.nn.Graph):
    def build(self, x):
        return x.relu()

class Wide(flow.nn.Module):
    def __init__(self, width):
        super().__init__()

net, graph, builtin, number = Net(), Graph(), flow.relu, 3
def function(x): return x.relu()
def variadic(*xs): return xs[0].relu()
def make_net(classes=10): return Net()
def make_graph_class(): return Graph
def make_function(): return function
def make_nothing(): pass
partial = functools.partial(make_net, classes=2)

if __name__ == "__main__":
    raise SystemExit("training")
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(text, name, file="model.py"):
        (tmp_path / file).write_text(text)
        return program_in_file(tmp_path / file, name)

    return load


@pytest.mark.parametrize(
    "name",
    [
        *("Net", "net", "Graph", "graph", "function", "variadic", "builtin"),
        *("make_net", "make_graph_class", "make_function", "partial"),
    ],
)
def test_each_kind_of_program(load, name):
    assert load(PROGRAMS, name)(flow.tensor([-1.0, 2.0])).tolist() == [0, 2]


def test_the_mode_is_left_alone(load):
    assert load(PROGRAMS, "Net").training


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Nett", "'model.py' does not define 'Nett'; it defines Net, Graph, Wide, net, graph, f"),
        ("Wide", r"'Wide' needs arguments \(width\): name an instance"),
        ("number", "'number' is of type int; it must be an nn.Module"),
        ("make_nothing", r"'make_nothing\(\)' is of type NoneType"),
    ],
)
def test_names_that_are_no_program(load, name, message):
    with pytest.raises(Error, match=message):
        load(PROGRAMS, name)


def test_siblings_can_be_imported_then_and_later(load, tmp_path):
    (tmp_path / "early_sibling.py").write_text("A = 2")
    (tmp_path / "late_sibling.py").write_text("B = 3")
    text = (
        "from early_sibling import A\ndef f(x):\n  from late_sibling import B\n  return x * A * B"
    )
    assert load(text, "f")(1) == 6


def test_the_file_does_not_see_our_arguments(load):
    text = "import argparse\nargparse.ArgumentParser().parse_args()\ndef f(x): return x"
    assert load(text, "f")(1) == 1


def test_the_file_does_not_replace_a_module_of_its_name(load):
    load("def f(x): return x", "f", file="random.py")
    assert sys.modules["random"] is random


def test_a_file_from_windows(load):
    assert load("\ufeffdef f(x):\r\n  return x\r\n", "f")(1) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\n1 / 0", "model.py:2: ZeroDivisionError: division by zero$"),
        ("x = 1\ndef f(:", "model.py:2: SyntaxError: "),
        ("\nimport absent", "model.py:2: ModuleNotFoundError: No module named 'absent'$"),
        ("import json\ndef f():\n  json.loads('')", "model.py:3: JSONDecodeError"),
        ("import oneflow\ndef f():\n  oneflow.nn.Conv2d(3, 4, 1, groups=2)", "model.py:3: Assert"),
        ("import broken_sibling", "broken_sibling.py:2: KeyError: 'size'$"),
        ("\nraise SystemExit(0)", "model.py:2: the file exits while it loads"),
    ],
)
def test_an_exception_gives_the_users_line(load, tmp_path, text, message):
    (tmp_path / "broken_sibling.py").write_text("\n{}['size']")
    with pytest.raises(Error, match=message):
        load(text, "f")


def test_a_missing_file(tmp_path):
    with pytest.raises(Error, match=r"cannot read .*absent\.py: No such file"):
        program_in_file(tmp_path / "absent.py", "Net")
