"""Prints the IR of a OneFlow program, for FileCheck."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from oneflow_iree.testing.inputs import generator_for, with_values


def print_ir(
    label: str,
    program: Any,
    /,
    *inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    optimized: bool = False,
    locations: bool = False,
) -> None:
    """Print `// label`, and then the oneflow dialect as captured or after every pass."""
    from oneflow_iree.compiler import to_program
    from oneflow_iree.transforms import pipeline, run_passes

    args, keywords = with_values((inputs, kwargs), generator_for(label))
    captured = to_program(program, *args, kwargs=keywords)
    shown = run_passes(captured, pipeline()) if optimized else captured
    print(f"// {label}\n{shown.text(locations=locations)}")
