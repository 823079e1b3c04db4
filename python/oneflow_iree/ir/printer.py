"""Prints entry points as MLIR functions of the oneflow dialect, with MLIR's own printer."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from types import ModuleType

from iree.compiler import ir

from oneflow_iree.ir.attributes import to_location, to_mlir, to_mlir_type
from oneflow_iree.ir.operations import Region
from oneflow_iree.ir.spec import SEGMENTS, Trait
from oneflow_iree.ir.types import Array

PREFIX = "oneflow."
RETURN, YIELD = "func.return", "oneflow.yield"

# The bindings import a dialect's module for each op that they show, unless they once found it.
_BINDINGS = "iree.compiler.dialects.oneflow"
sys.modules.setdefault(_BINDINGS, ModuleType(_BINDINGS))


def new_context(*dialects: str) -> ir.Context:
    """Loading every dialect takes twice as long, and is the default."""
    context = ir.Context(load_on_create_dialects=list(dialects) or None)
    context.allow_unregistered_dialects = True
    context.enable_multithreading(False)
    return context


def print_functions(
    entries: Mapping[str, Region], weights: Mapping[str, Array], locations: bool
) -> str:
    texts = []
    # A context of its own, since MLIR frees types and attributes only with their context.
    with new_context("func"), ir.Location.unknown():
        module = ir.Module.create()
        for name, entry in entries.items():
            sides = ([*map(to_mlir_type, x)] for x in (entry.input_types, entry.output_types))
            signature = ir.TypeAttr.get(ir.FunctionType.get(*sides))
            function = ir.Operation.create(
                "func.func",
                attributes={"sym_name": to_mlir(name), "function_type": signature},
                regions=1,
                ip=ir.InsertionPoint(module.body),
            )
            _fill(function.regions[0], entry, RETURN, weights)
            texts.append(function.get_asm(enable_debug_info=locations, use_local_scope=True))
    return "".join(str(text).rstrip("\n") + "\n" for text in texts)


def _fill(target: ir.Region, region: Region, ending: str, weights: Mapping[str, Array]) -> None:
    block = target.blocks.append(*map(to_mlir_type, region.input_types))
    values, end = dict(zip(region.inputs, block.arguments, strict=True)), ir.InsertionPoint(block)
    for op in region.ops():
        attributes = op.attributes | ({SEGMENTS: op.segments} if op.segments else {})
        if op.has(Trait.VARIABLE) and op.attributes["op_name"] in weights:
            attributes["value"] = weights[op.attributes["op_name"]]
        created = ir.Operation.create(
            PREFIX + op.name,
            results=[to_mlir_type(result.type) for result in op.results],
            operands=[values[operand] for operand in op.operands],
            attributes={name: to_mlir(value) for name, value in attributes.items()},
            regions=len(op.regions),
            loc=to_location(op.source),
            ip=end,
        )
        values.update(zip(op.results, created.results, strict=True))
        for inner_target, inner in zip(created.regions, op.regions, strict=True):
            _fill(inner_target, inner, YIELD, weights)
    ir.Operation.create(ending, operands=[values[x] for x in region.outputs], ip=end)
