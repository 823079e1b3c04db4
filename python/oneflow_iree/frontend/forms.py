"""What an array cannot say of the tensor that it stands for: that it is global, or bfloat16.

A *form* says so in words, such as "bfloat16 global S0". It is the value of the tensor's leaf in a
`TreeSpec`, so each form of an input has a trace of its own.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from oneflow_iree.frontend.capture.job import Mark, passed_on
from oneflow_iree.frontend.capture.placements import to_global
from oneflow_iree.frontend.framework import (
    check_placement,
    import_oneflow,
    is_oneflow_tensor,
    is_tracing,
)
from oneflow_iree.support.trees import TENSOR, TreeSpec

BFLOAT16 = "bfloat16"
_GLOBAL = "global"


def form_of(tensor: Any) -> str:
    if not is_oneflow_tensor(tensor):
        return ""
    if tensor.is_global:
        check_placement(tensor.placement)
    words = [BFLOAT16] if tensor.dtype == import_oneflow().bfloat16 else []
    return " ".join([*words, _GLOBAL, *map(_sbp_name, tensor.sbp)] if tensor.is_global else words)


def forms_in(structure: TreeSpec) -> list[str]:
    """One for each tensor or computed number."""
    return [x.value or "" for x in structure.leaves() if x.kind != "constant"]


def with_forms(structure: TreeSpec, forms: Sequence[str], are_results: bool = False) -> TreeSpec:
    """Results are equal whatever their sbp, which eager and a trace may infer differently."""
    rest = iter(forms)

    def leaf(old: TreeSpec) -> TreeSpec:
        form = "" if old.kind == "constant" else next(rest)
        if old.kind != "tensor":
            return old
        identity = "".join(form.partition(_GLOBAL)[:2]) if are_results else form
        return TreeSpec("tensor", value=form, identity=identity) if form else TENSOR

    return structure.with_leaves(map(leaf, structure.leaves()))


def in_form(tensor: Any, form: str) -> Any:
    """Of a local tensor that was made from an array."""
    flow = import_oneflow()
    if BFLOAT16 in form and tensor.dtype != flow.bfloat16:
        is_input = is_tracing() and tensor.is_lazy  # `capture.bfloat16` rounds it.
        tensor = passed_on(Mark.ALIAS, tensor, flow.bfloat16) if is_input else _rounded(tensor)
    if tensor.is_global or not (names := form.partition(_GLOBAL)[2].split()):
        return tensor
    ranks = [flow.env.get_rank()]
    placement = flow.placement("cpu", ranks if len(names) == 1 else [ranks])
    return to_global(tensor, placement, list(map(_sbp_named, names)))


def in_forms(tensors: Sequence[Any], structure: TreeSpec) -> list[Any]:
    pairs = zip(tensors, forms_in(structure), strict=True)
    return [in_form(tensor, form) if form else tensor for tensor, form in pairs]


def _rounded(tensor: Any) -> Any:
    return tensor.to(import_oneflow().bfloat16)


def _sbp_name(sbp: Any) -> str:
    if axis := re.search(r"\d+", str(sbp)):
        return f"S{axis[0]}"
    return "B" if sbp == import_oneflow().sbp.broadcast else "P"


def _sbp_named(name: str) -> Any:
    sbp = import_oneflow().sbp
    return (
        sbp.split(int(name[1:])) if name[1:] else {"B": sbp.broadcast, "P": sbp.partial_sum}[name]
    )
