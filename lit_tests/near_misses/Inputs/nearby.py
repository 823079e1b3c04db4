"""Tries the passes on programs that are nearly one which they rewrite."""

from dataclasses import replace

import numpy as np
import oneflow as flow
from edits import Program, edited

from oneflow_iree import Error
from oneflow_iree.checks.batch import FailedModule, build_modules
from oneflow_iree.checks.compare import OP_TOLERANCE, problem_of
from oneflow_iree.checks.example import Example
from oneflow_iree.compiler import driver, to_program
from oneflow_iree.compiler.config import Config
from oneflow_iree.ir import Trait
from oneflow_iree.testing.inputs import generator_for, with_values
from oneflow_iree.toolchain import find_toolchain
from oneflow_iree.transforms import canonical

CONFIG = Config(replace(find_toolchain(), is_threaded=False))
MOST_IN_A_MODULE = 40
WEIGHTS = np.random.default_rng(0)


def weight(*shape, low=-1):
    return flow.tensor(WEIGHTS.uniform(low, 1, shape).astype(np.float32))


def tuned(graph):
    return driver.tune(driver.optimize(graph, CONFIG), CONFIG)


def steps_of(graph):
    computing = (op for op in graph.ops() if op.operands)
    return sum(not op.has(Trait.RESHAPE) and op.name != "transpose" for op in computing)


def check_near(gives, function, *inputs):
    """`gives` has the ops that the passes make of the function itself, and `-name` for one that goes.

    A neighbour is compiled if the passes leave it no more steps. Else they saw that it differs.
    """
    arrays = with_values(inputs, generator_for(gives))
    original = Program(canonical(to_program(function, *arrays)), list(arrays))
    best = tuned(original.graph)
    left = {op.name for op in best.ops()}
    assert all((x.lstrip("-") in left) != x.startswith("-") for x in gives.split()), left
    programs = {"nothing is edited": original, **dict(edited(original))}
    programs = {label: x for label, x in programs.items() if is_lowered(x.graph)}
    graphs = {label: tuned(x.graph) for label, x in programs.items()}
    graphs = {k: x for k, x in graphs.items() if steps_of(x) <= steps_of(best)}
    assert len(graphs) > 1, "no neighbour is rewritten"
    actual = results_of(graphs, programs, CONFIG)
    examples = {label: in_eager(programs[label]) for label in graphs}
    doubtful = [x for x in graphs if not matches(actual[x], examples[x])]
    # Eager lacks some kernels and has bugs in others. The op tests hold the lowerings to it.
    as_written = {label: programs[label].graph for label in doubtful}
    plain = results_of(as_written, programs, replace(CONFIG, optimize=False))
    problems = {x: difference(actual[x], plain[x]) for x in doubtful}
    assert_none(problems)


def assert_none(problems):
    assert not any(problems.values()), "\n".join(f"{k}: {x}" for k, x in problems.items() if x)


def is_lowered(graph):
    try:
        return bool(driver.lower([graph], CONFIG))
    except Error:
        return False


def in_eager(program):
    try:
        return Example.of(program.graph, program.inputs)
    except Error:
        return None


def matches(actual, example):
    if example is None or isinstance(actual, str):
        return False
    is_equal = not difference(actual, example.results)
    return is_equal or example.is_rounding(actual, OP_TOLERANCE)


def difference(actual, expected):
    if isinstance(actual, str) or isinstance(expected, str):
        return (
            "" if type(actual) is type(expected) else f"gives {actual}, but unoptimised {expected}"
        )
    return problem_of(actual, expected, OP_TOLERANCE, None)


def modules_of(graphs, config):
    """Each label, with the module that holds its graph."""
    labels = list(graphs)
    for start in range(0, len(labels), MOST_IN_A_MODULE):
        group = labels[start : start + MOST_IN_A_MODULE]
        named = {label: graphs[label].copy(f"case{index}") for index, label in enumerate(group)}
        for module in build_modules(named, config):
            assert not isinstance(module, FailedModule), module
            yield from ((label, module) for label in module.graphs)


def result_of(module, label, inputs, sizes):
    """Its outputs and state, or the text of the error with which the call is refused."""
    try:
        return [*module.call(label, inputs, sizes), *module.state_of(label).values()]
    except Error as error:
        return str(error)


def results_of(graphs, programs, config):
    modules = modules_of(graphs, config)
    return {label: result_of(x, label, programs[label].inputs, {}) for label, x in modules}
