"""Dead code elimination."""

from oneflow_iree.ir import Graph


def remove_dead_code(program: Graph) -> None:
    """Remove ops whose results are unused, and the weights that only they used."""
    program.remove_dead_code()
