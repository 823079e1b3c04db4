"""Tries the passes on a program that they rewrite, with some of its sizes dynamic, or 0."""

from dataclasses import replace

import numpy as np
from edits import Program, disturbed
from nearby import (
    CONFIG,
    assert_none,
    difference,
    in_eager,
    is_lowered,
    matches,
    modules_of,
    result_of,
    tuned,
)

from oneflow_iree import Error
from oneflow_iree.compiler import to_program
from oneflow_iree.testing.inputs import generator_for, with_values
from oneflow_iree.transforms import canonical


def groups_of_axes(tensors):
    """Each axis alone, with those of its size in the same place, and with all of its size."""
    sizes = {(i, axis): size for i, x in enumerate(tensors) for axis, size in enumerate(x.shape)}
    for place, size in sizes.items():
        alike = tuple(x for x in sizes if sizes[x] == size)
        for group in ((place,), tuple(x for x in alike if x[1] == place[1]), alike):
            yield group, size


def at_sizes(graph, arrays, example):
    """The static program for each size that it takes. Indices need a table as large as theirs."""
    has_indices = any(x.dtype.kind == "i" for x in arrays)
    for size in dict.fromkeys((example, example + 1, 2 * example, 0, *[1] * (not has_indices))):
        try:
            static = graph.at({"n": size})
        except Error:
            continue
        shapes = (x.shape for x in static.input_types)
        inputs = [disturbed(np.resize(*pair)) for pair in zip(arrays, shapes, strict=True)]
        yield size, Program(static, inputs)


def results_at_sizes(graphs, programs, config):
    results = {}
    for label, module in modules_of(graphs, config):
        for size, program in programs[label].items():
            module.state.reset()
            results[label, size] = result_of(module, label, program.inputs, {"n": size})
    return results


def check_resized(gives, function, *inputs):
    arrays = with_values(inputs, generator_for(gives))
    graphs, programs = {}, {}
    for group, example in dict(groups_of_axes(arrays)).items():
        dynamic = {i: {axis: "n" for own, axis in group if own == i} for i, _ in group}
        try:
            graph = canonical(to_program(function, *arrays, dynamic=dynamic))
        except Error:  # The program fixes that size.
            continue
        graphs[label := str(dynamic)] = graph
        programs[label] = dict(at_sizes(graph, arrays, example))
        if (empty := programs[label].get(0)) and is_lowered(empty.graph):
            graphs[f"{label}, static"], programs[f"{label}, static"] = empty.graph, {0: empty}
    assert graphs, "no axis can be dynamic"
    actual = results_at_sizes({k: tuned(x) for k, x in graphs.items()}, programs, CONFIG)
    # Eager ends the process on some empty tensors.
    examples = {(k, size): in_eager(programs[k][size]) if size else None for k, size in actual}
    doubtful = {key[0]: graphs[key[0]] for key in actual if not matches(actual[key], examples[key])}
    plain = results_at_sizes(doubtful, programs, replace(CONFIG, optimize=False))
    assert_none({key: difference(actual[key], x) for key, x in plain.items()})
