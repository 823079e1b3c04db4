# The rewrite driver, and the registry of passes.
# RUN: %pytest %s
from pathlib import Path

import pytest

from oneflow_iree.ir import Builder, Graph, Region, Trait
from oneflow_iree.ir.parser import parse_graph
from oneflow_iree.ir.types import TensorType
from oneflow_iree.transforms import Pass, run_passes
from oneflow_iree.transforms.rewrite import MOST_SWEEPS, Rule, apply_rules


def chain(*names):
    region = Region([TensorType.parse("2xf32")])
    (x,) = region.inputs
    for name in names:
        x = Builder(region).add(name, [x])
    region.outputs = [x]
    return Graph({"main": region})


def names_in(graph):
    return [op.name for op in graph.ops()]


def turning(old, new):
    return Rule(lambda at: at.replace(at.add(new, at.op.operands)), (old,))


def test_rules_see_what_other_rules_made():
    graph = chain("sin", "abs")
    apply_rules(graph, [turning("cos", "tan"), turning("sin", "cos")])
    assert names_in(graph) == ["tan", "abs"]


def test_a_rule_that_never_rests_is_stopped():
    seen = []

    def again(rewriter):
        seen.append(rewriter.op)
        rewriter.replace(rewriter.add("sin", rewriter.op.operands))

    apply_rules(chain("sin", "sin"), [Rule(again)])
    assert len(seen) == 2 * MOST_SWEEPS


def test_what_a_replaced_op_used_is_gone_before_the_next_op():
    graph, counts = chain(*["sin"] * 5000, "cos", "abs"), []
    skip = Rule(lambda rewriter: rewriter.replace(*graph.inputs), ("cos",))
    count = Rule(lambda rewriter: counts.append(len(graph.ops())), ("abs",))
    apply_rules(graph, [skip, count])
    assert counts[0] == 1


def test_a_rule_for_a_trait():
    seen = []
    graph = chain("sin")
    graph.body.outputs = [Builder(graph.body).add("expand_dims", graph.outputs, axis=0)]
    apply_rules(graph, [Rule(lambda rewriter: seen.append(rewriter.op.name), (Trait.RESHAPE,))])
    assert seen == ["expand_dims"]


def test_regions_are_entered():
    text = (Path(__file__).parents[1] / "compiler" / "Inputs" / "loop.mlir").read_text()
    names = names_in(run_passes(parse_graph(text, "loop.mlir"), []))
    assert (names.count("add"), names.count("mul")) == (2, 1)


def test_state_that_is_only_written_stays_declared():
    graph = chain()
    Builder(graph.body).add("state", [], graph.input_types[0], op_name="last")
    Builder(graph.body).op("update_state", graph.inputs, [], op_name="last")
    run_passes(graph, ["dce"]).check()


def test_a_rule_for_one_of_oneflows_spellings_is_refused():
    with pytest.raises(AssertionError, match="canonicalize leaves no conv2d"):
        Pass("never-fires", "Nothing.").rule("conv2d")
