"""Dead code elimination."""

from oneflow_iree.ir import Graph


def remove_dead_code(program: Graph) -> None:
    """Remove ops whose results are unused, and the weights that only they used."""
    for op in reversed(program.ops()):
        if op.results and not op.is_used:
            op.erase()
    used = program.variables()
    program.weights = {name: value for name, value in program.weights.items() if name in used}
