"""Bugs whose workarounds cost speed, so that a toolchain gets them only if it fails a probe."""

from __future__ import annotations

from collections.abc import Iterator

from iree.compiler import ir

from oneflow_iree.backend.iree.analysis import (
    Function,
    inputs_of,
    is_contraction,
    is_elementwise,
    is_map,
    long_axes,
    nested_ops,
)
from oneflow_iree.backend.iree.known_bug import KnownBug, Probe, Rewrite
from oneflow_iree.lowering.builder.emit import create
from oneflow_iree.lowering.builder.origins import (
    backward_slice,
    producer_of,
    reduces,
    slices_behind,
    weight_name,
)

_LARGEST_TILE = 16
_EXTREMES = ("arith.maximumf", "arith.minimumf")

_GATHER_FROM_SLICE = Probe(
    """func.func @f(%x: tensor<3x4xi32>, %rows: tensor<2xi32>) -> tensor<2x2xi32> {
      %slice = tensor.extract_slice %x[0, 1] [3, 2] [1, 1] : tensor<3x4xi32> to tensor<3x2xi32>
      %empty = tensor.empty() : tensor<2x2xi32>
      %y = linalg.generic {
        indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
        iterator_types = ["parallel", "parallel"]
      } ins(%rows : tensor<2xi32>) outs(%empty : tensor<2x2xi32>) {
      ^body(%row: i32, %unused: i32):
        %i = arith.index_cast %row : i32 to index
        %j = linalg.index 1 : index
        %element = tensor.extract %slice[%i, %j] : tensor<3x2xi32>
        linalg.yield %element : i32
      } -> tensor<2x2xi32>
      return %y : tensor<2x2xi32>
    }""",
    inputs=("3x4xi32=0,1,2,3,4,5,6,7,8,9,10,11", "2xi32=2,1"),
    sound=r"\[9 10\]\[5 6\]",
)

_SLICE_OF_PARAMETER = Probe(
    """util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<4x2xf32>
    func.func @f() -> tensor<2x2xf32> {
      %w = util.global.load @w : tensor<4x2xf32>
      %y = tensor.extract_slice %w[1, 0] [2, 2] [1, 1] : tensor<4x2xf32> to tensor<2x2xf32>
      return %y : tensor<2x2xf32>
    }""",
    flags=("--compile-to=flow",),
    sound="hal.tensor.export",
)

# Values go wrong only at some sizes, so this looks for the fusion itself.
_MERGED_BATCHES = Probe(
    """!t = tensor<2x3x2xf32>
    #all = affine_map<(b, i, j) -> (b, i, j)>
    func.func @f(%x: !t, %rows: tensor<2x3xf32>, %y: tensor<2x2x2xf32>) -> !t {
      %empty = tensor.empty() : !t
      %scaled = linalg.generic {
        indexing_maps = [#all, affine_map<(b, i, j) -> (b, i)>, #all],
        iterator_types = ["parallel", "parallel", "parallel"]
      } ins(%x, %rows : !t, tensor<2x3xf32>) outs(%empty : !t) {
      ^body(%a: f32, %b: f32, %unused: f32):
        %product = arith.mulf %a, %b : f32
        linalg.yield %product : f32
      } -> !t
      %zero = arith.constant 0.0 : f32
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : !t) -> !t
      %z = linalg.batch_matmul ins(%scaled, %y : !t, tensor<2x2x2xf32>) outs(%zeros : !t) -> !t
      return %z : !t
    }""",
    flags=("--iree-opt-data-tiling", "--compile-to=flow"),
    sound=r"(?s)\A(?!.*set_encoding %expanded).*hal.tensor.export",
)

_MASKED_EXTREMES = Probe(
    """func.func @f(%x: tensor<2x37xf32>) -> tensor<2xf32> {
      %start = arith.constant dense<-100.0> : tensor<2xf32>
      %y = linalg.reduce { arith.maximumf }
        ins(%x : tensor<2x37xf32>) outs(%start : tensor<2xf32>) dimensions = [1]
      return %y : tensor<2xf32>
    }""",
    inputs=("2x37xf32=-3",),
    sound="2xf32=-3 -3",
)

_MASKED_WINDOWS = Probe(
    """func.func @f(%x: tensor<4400xf32>, %w: tensor<400xf32>) -> tensor<26x400xf32> {
      %empty = tensor.empty() : tensor<26x400xf32>
      %y = linalg.generic {
        indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
        iterator_types = ["parallel", "parallel"]
      } ins(%w : tensor<400xf32>) outs(%empty : tensor<26x400xf32>) {
      ^body(%factor: f32, %unused: f32):
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %step = arith.constant 160 : index
        %start = arith.muli %i, %step : index
        %at = arith.addi %start, %j : index
        %element = tensor.extract %x[%at] : tensor<4400xf32>
        %product = arith.mulf %element, %factor : f32
        linalg.yield %product : f32
      } -> tensor<26x400xf32>
      return %y : tensor<26x400xf32>
    }""",
    flags=("--compile-to=executable-targets",),
    sound="llvm.func",
)

_UNUSED_ARGUMENT = Probe(
    """func.func @f(%unused: tensor<1xi32>) -> tensor<1xi32> {
      %seven = arith.constant dense<7> : tensor<1xi32>
      return %seven : tensor<1xi32>
    }""",
    inputs=("1xi32=1",),
    sound="1xi32=7",
)


def _sources(function: Function, name: str) -> Iterator[ir.Value]:
    return (op.operands[0] for op in nested_ops(function.block) if op.name == name)


def _gathered_slices(function: Function) -> Iterator[ir.Value]:
    return (x for source in _sources(function, "tensor.extract") for x in slices_behind(source))


def _sliced_weights(function: Function) -> Iterator[ir.Value]:
    sliced = _sources(function, "tensor.extract_slice")
    return (x for source in sliced for x in backward_slice(source) if weight_name(x))


def _merged_before_packing(function: Function) -> list[ir.Value]:
    return [*_merged_operands(function), *_row_totals(function.epilogue_of)]


def _merged_operands(function: Function) -> Iterator[ir.Value]:
    """A broadcast or a reduction keeps the last axis apart, while IREE merges the others."""
    for operand in function.contraction_operands:
        sizes = list(long_axes(operand).values())
        if len(sizes) < 3 or (sizes[-2] > 0 and sizes[-2] % _LARGEST_TILE == 0):
            continue
        if any(_broadcasts(x) or _is_reduced(x) for x in backward_slice(operand)):
            yield operand


def _row_totals(epilogue_of: dict[ir.Value, int]) -> Iterator[ir.Value]:
    """Reductions that are broadcast across a contraction's result are packed as it is."""
    pending = [x.owner.operation for x in epilogue_of if is_elementwise(x.owner.operation)]
    while pending:
        op = pending.pop()
        for operand in inputs_of(op):
            if operand in epilogue_of or (producer := producer_of(operand)) is None:
                continue
            if 1 < len(long_axes(operand)) < len(long_axes(op.results[0])):
                if any(map(_is_reduced, backward_slice(operand))):
                    yield operand
            elif is_elementwise(producer) and len(list(operand.uses)) == 1:
                pending.append(producer)


def _broadcasts(value: ir.Value) -> bool:
    op = producer_of(value)
    if op is None or op.name != "linalg.generic":
        return False
    return any(0 < len(long_axes(x)) < len(long_axes(value)) for x in inputs_of(op))


def _is_reduced(value: ir.Value) -> bool:
    op = producer_of(value)
    return op is not None and reduces(op) and not is_contraction(op)


def _reducing_extremes(function: Function) -> Iterator[ir.Operation]:
    for op in filter(reduces, nested_ops(function.block)):
        yield from (x for x in nested_ops(op.regions[0].blocks[0]) if x.name in _EXTREMES)


def _hide_extreme(op: ir.Operation) -> None:
    """Give the result its own sign. IREE then sees no maximum, and does not vectorise the op."""
    value = op.result
    with ir.InsertionPoint.after(op), op.location:
        same = create("math.copysign", [value, value], [value.type])
    value.replace_all_uses_except(same.result, same)


def _windows_of_a_vector(function: Function) -> Iterator[ir.Value]:
    for op in filter(is_map, function.ops):
        sources = _sources(Function(op.regions[0].blocks[0]), "tensor.extract")
        if not inputs_of(op) and any(len(long_axes(x)) == 1 for x in sources):
            yield from (x for x in op.results if len(long_axes(x)) > 1)


def _arguments_not_returned(function: Function) -> Iterator[ir.Value]:
    """IREE may simplify away any other use, as in `n * 0`."""
    for argument in function.block.arguments:
        if all(use.owner.operation.name != "func.return" for use in argument.uses):
            yield argument


def _keep_in_use(argument: ir.Value) -> None:
    with ir.InsertionPoint.at_block_begin(argument.owner):
        create("util.optimization_barrier", [argument], [argument.type])


BUGS = (
    KnownBug(
        "gather-from-slice",
        "A vectorised gather takes the rows of a slice to be adjacent, and so reads wrong "
        "elements.",
        _GATHER_FROM_SLICE,
        Rewrite(_gathered_slices),
        releases="20241104.1068 3.8.0",
    ),
    KnownBug(
        "slice-of-weight",
        "The compiler crashes as it folds a slice of a parameter, which it takes for a constant.",
        _SLICE_OF_PARAMETER,
        Rewrite(_sliced_weights),
        releases="20241104.1068 3.8.0 3.11.0",
    ),
    KnownBug(
        "merged-batches",
        "A matmul's operand that is computed with its batches merged, as in `(x + bias) @ y`, is "
        "packed as if each batch were whole tiles, which misplaces rows.",
        _MERGED_BATCHES,
        Rewrite(_merged_before_packing),
        releases="3.11.0 3.13.0 3.14.0",
    ),
    KnownBug(
        "masked-extremes",
        "The unused lanes of a float maximum's last vector count as -0, and a minimum's as a "
        "finite number.",
        _MASKED_EXTREMES,
        Rewrite(_reducing_extremes, _hide_extreme),
        releases="20241104.1068 3.8.0 3.11.0",
    ),
    KnownBug(
        "masked-windows",
        "Windows of a vector, as from `unfold`, do not compile if they are multiplied in the same "
        "dispatch. Their read gets a mask of the wrong rank.",
        _MASKED_WINDOWS,
        Rewrite(_windows_of_a_vector),
        releases="20241104.1068 3.8.0 3.11.0",
    ),
    KnownBug(
        "unused-argument",
        "The virtual machine crashes on entering a function that does not use an argument.",
        _UNUSED_ARGUMENT,
        Rewrite(_arguments_not_returned, _keep_in_use),
        releases="20241104.1068 3.8.0",
    ),
)
