"""Bugs that are worked around as IREE compiles: by a flag, or by editing its IR half way.

This module does not import MLIR, since lit's configuration reads the flags.
"""

from __future__ import annotations

from oneflow_iree.backend.iree.known_bug import SPIRV, Edits, Flag, KnownBug, Probe
from oneflow_iree.toolchain.target import Target

# 20241104.1068 fails this only because it has no optimisation levels.
_MULTI_USE_FUSION = Probe(
    """!rows = tensor<8x33xf32>
    func.func @f(%x: !rows) -> (!rows, !rows) {
      %empty = tensor.empty() : !rows
      %y = arith.addf %x, %x : !rows
      %z = linalg.softmax dimension(1) ins(%y : !rows) outs(%empty : !rows) -> !rows
      return %y, %z : !rows, !rows
    }""",
    flags=(
        "--iree-opt-level=O2",
        "--iree-dispatch-creation-fuse-multi-use=false",
        "--compile-to=flow",
    ),
    sound="flow.dispatch @f_dispatch_1",
)

_TRANSPOSE_PAST_SLICE = Probe(
    """!cube = tensor<2x2x2xi32>
    func.func @f(%x: !cube) -> tensor<2x2xi32> {
      %empty = tensor.empty() : !cube
      %y = linalg.transpose ins(%x : !cube) outs(%empty : !cube) permutation = [1, 2, 0]
      %z = tensor.extract_slice %y[0, 0, 1] [2, 2, 1] [1, 1, 1] : !cube to tensor<2x2xi32>
      return %z : tensor<2x2xi32>
    }""",
    flags=("--compile-to=global-optimization",),
    sound="hal.tensor.export",
)

# Moving the axes of one thread to the end gives every other axis its loop again.
_SHAPE = r"BaseDistribute>? workgroup_size = \["
_WORKGROUP_SHAPES = (
    (rf"({_SHAPE}[0-9]+), 1, ([0-9]+)\]", r"\1, \2, 1]"),
    (rf"({_SHAPE})1, ([0-9]+), ([0-9]+)\]", r"\1\2, \3, 1]"),
)

_PRESERVE = "SignedZeroInfNanPreserve"
_EXACT_SHADERS = (
    (r"(= spirv\.F(Add|Sub|Mul|Div|Negate) [^:{]*):", r"\1{no_contraction} :"),
    (
        r"^( *spirv\.module .*vce<v[0-9.]+, \[[^]]*)\], \[",
        rf"\1, {_PRESERVE}], [SPV_KHR_float_controls, ",
    ),
    (r"SPV_KHR_float_controls, \]", "SPV_KHR_float_controls]"),
    (
        r'^( *spirv\.ExecutionMode @[^ ]+) ("?)LocalSize',
        "".join(rf"\1 \2{_PRESERVE}\2, {width} " for width in (16, 32, 64)) + r"\1 \2LocalSize",
    ),
)

# Each zero is made from the highest bit of the thread's index.
_THREAD = "@thread_index"
_THREAD_TYPE = "!spirv.ptr<i32, Input>"
_ZERO = (
    rf"%place_\1 = spirv.mlir.addressof {_THREAD} : {_THREAD_TYPE} "
    r'%thread_\1 = spirv.Load "Input" %place_\1 : i32 '
    r"%shift_\1 = spirv.Constant 31 : i32 "
    r"%bit_\1 = spirv.ShiftRightLogical %thread_\1, %shift_\1 : i32, i32 "
)
_HIDDEN_ZEROS = (
    (
        r"^( *spirv\.module .*\{)$",
        rf'\1 spirv.GlobalVariable {_THREAD} built_in("LocalInvocationIndex") : {_THREAD_TYPE}',
    ),
    (r"^( *spirv\.EntryPoint [^@]*@[^ ,]+)", rf"\1, {_THREAD}"),
    (
        r"^ *%([^ ]+) = spirv\.Constant 0\.0+e\+00 : (f[0-9]+)",
        _ZERO + r"%\1 = spirv.ConvertUToF %bit_\1 : i32 to \2",
    ),
    (
        r"^ *%([^ ]+) = spirv\.Constant dense<0\.0+e\+00> : (vector<[0-9]+x(f[0-9]+)>)",
        _ZERO + r"%zero_\1 = spirv.ConvertUToF %bit_\1 : i32 to \3 "
        r"%ones_\1 = spirv.Constant dense<1.0> : \2 "
        r"%\1 = spirv.VectorTimesScalar %ones_\1, %zero_\1 : (\2, \3) -> \2",
    ),
)

# An empty input gives way to a spare buffer, and each allocation, view and binding has some bytes.
# Only a size that is computed has a number for a name. A length of -1 means the whole buffer.
_COMPUTED = r"%[0-9]+(#[0-9]+)?"
_NO_EMPTY_BUFFERS = (
    (
        r"^( *util\.(func|initializer) .*\{)$",
        (
            r"\1 %whole_buffer = arith.constant -1 : index %least_bytes = arith.constant 4 : index "
            "%no_bytes = arith.constant 0 : index"
        ),
    ),
    (
        (
            r"^ *%([0-9]+) = (stream\.tensor\.import (consume )?(on\([^)]*\)) .* in "
            rf"(!stream\.resource<external>)\{{({_COMPUTED})\}})"
        ),
        (
            r"%given_\1 = \2 %is_empty_\1 = arith.cmpi eq, \6, %no_bytes : index "
            r"%spare_\1 = stream.resource.alloc uninitialized \4 : \5{%least_bytes} "
            r"%\1 = arith.select %is_empty_\1, %spare_\1, %given_\1 : \5"
        ),
    ),
    (
        rf"^ *%([^ ,]+)(, [^ ]+ = stream\.resource\.alloca .*\{{)({_COMPUTED})\}} =>",
        r"%bytes_of_\1 = arith.addi \3, %least_bytes : index %\1\2%bytes_of_\1} =>",
    ),
    (
        rf"^ *%([0-9]+)( = stream\.resource\.subview .* -> [^ ]+\{{)({_COMPUTED})\}}",
        (
            r"%is_empty_\1 = arith.cmpi eq, \3, %no_bytes : index "
            r"%bytes_of_\1 = arith.select %is_empty_\1, %least_bytes, \3 : index %\1\2%bytes_of_\1}"
        ),
    ),
    (rf"^( *(ro|wo|rw) [^ ]+ for ){_COMPUTED}\]", r"\1%whole_buffer]"),
)

# Sums of products ask for their FMAs by name.
_SEPARATE_ROUNDINGS = (("fastmath<contract>", "fastmath<none>"),)

# Each dispatch starts by setting the processor to keep denormal numbers.
_DISPATCH = (
    r"^( *llvm\.func @[^(]*\((%arg[0-2]: !llvm\.ptr [^%]*){3}\) -> i32( attributes .*)? \{)$"
)
_KEEP_DENORMALS = {
    "x86_64": (
        "%csr_count = llvm.mlir.constant(1 : i32) : i32 "
        "%csr_default = llvm.mlir.constant(8064 : i32) : i32 "
        "%csr = llvm.alloca %csr_count x i32 : (i32) -> !llvm.ptr "
        "llvm.store %csr_default, %csr : i32, !llvm.ptr "
        'llvm.call_intrinsic "llvm.x86.sse.ldmxcsr"(%csr) : (!llvm.ptr) -> ()'
    ),
    "aarch64": (
        "%fpcr_default = llvm.mlir.constant(0 : i64) : i64 "
        'llvm.call_intrinsic "llvm.aarch64.set.fpcr"(%fpcr_default) : (i64) -> ()'
    ),
}


def _keeping_denormals(target: Target) -> list[tuple[str, str]]:
    prologue = _KEEP_DENORMALS.get(target.architecture)
    return [(_DISPATCH, rf"\1 {prologue}")] if prologue else []


IN_ORDER = "--iree-stream-partitioning-favor=debug"
"""It does no more than run commands in order."""

RECORDED_ANEW = "--iree-hal-memoization=false"

# Edits are listed in the order of their phases.
BUGS = (
    KnownBug(
        "update-race",
        "An update's memory is compared only with that of the next op. So after two updates of "
        "adjacent parts, as in `cat`, a slice of the first part races with its update.",
        'lambda x=f32("n", 4), row=f32(1, 4): flow.cat([x, row])[: x.shape[0]]',
        Flag(IN_ORDER),
        releases="3.8.0 3.14.0",
        caveat="It is a race, so the reproducer often passes.",
    ),
    KnownBug(
        "softmax-input-as-result",
        "A softmax does not compile if its dispatch also gives the softmax's input as a result.",
        "lambda x=f32(2, 50, 33): (y := x.relu(), y.softmax(1))",
        Flag("--iree-dispatch-creation-fuse-multi-use=false", lambda options: options.optimize),
        releases="3.14.0",
    ),
    KnownBug(
        "aggressive-fusion",
        "Aggressive fusion joins a softmax to an input that has other uses, even when told not to.",
        _MULTI_USE_FUSION,
        Flag("--iree-dispatch-creation-enable-aggressive-fusion=false", lambda x: x.is_o2),
        releases="20241104.1068 3.8.0 3.11.0",
    ),
    KnownBug(
        "transpose-past-slice",
        "A transpose that is moved past a slice which drops an axis gets the wrong permutation. "
        "Until shortly before that was fixed, the same pass also made `tril` wrong.",
        _TRANSPOSE_PAST_SLICE,
        Flag("--iree-global-opt-propagate-transposes=false"),
        releases="3.8.0",
    ),
    KnownBug(
        "shared-reductions",
        "A reduction that a workgroup's threads share does not compile if it sums float32 numbers "
        "in float64.",
        "lambda x=f32(4, 64): x.double().softmax(1)",
        Flag("--iree-codegen-llvmgpu-use-reduction-vector-distribution=false"),
        devices=("cuda",),
        releases="3.14.0",
        fails_to_compile=True,
    ),
    KnownBug(
        "replayed-copies",
        "When the Vulkan runtime runs a command buffer again, its copies still use the buffers "
        "of the first run.",
        "lambda x=f32(6, 4): ofi.scan(lambda c, row: (flow.cat([c[2:] + 1, row[:2]]), c), x[0], x)",
        Flag(RECORDED_ANEW),
        devices=("vulkan",),
        releases="3.14.0",
        caveat="It was seen only in later calls of a model, as in devices/repeated_calls.py.",
    ),
    KnownBug(
        "workgroup-shape",
        "Loops that get a single thread are passed over as the work is dealt out, so the others "
        "move to the wrong axes. The threads of an axis without a loop then race in a sum.",
        "lambda x=f32(1, 2, 9, 9), w=f32(32, 2, 3, 3): F.conv2d(x, w)",
        Edits("executable-configurations", lambda _: _WORKGROUP_SHAPES),
        devices=SPIRV,
        caveat="It is a race, which the reproducer has not lost on llvmpipe.",
    ),
    KnownBug(
        "inexact-shaders",
        "Shaders let a driver fuse and reorder arithmetic, and assume no NaN, infinity or -0.",
        "lambda x=edges(), y=f32(8): (x + y) - x",
        Edits("executable-targets", lambda _: _EXACT_SHADERS),
        devices=SPIRV,
        releases="3.14.0",
        caveat="It depends on the driver, and was seen on llvmpipe.",
    ),
    KnownBug(
        "constant-zeros",
        "Whatever a shader says, llvmpipe takes `x * 0` and `0 / x` for 0, and `x / 0` for any "
        "number, if it sees that the 0 is a constant.",
        "lambda x=edges(): x * 0",
        Edits("executable-targets", lambda _: _HIDDEN_ZEROS),
        devices=("vulkan",),
        releases="3.14.0",
        caveat="It depends on the driver, and was seen on llvmpipe.",
    ),
    KnownBug(
        "empty-buffers",
        "The Vulkan runtime neither allocates nor binds 0 bytes, as a dynamic size of 0 needs.",
        'lambda x=f32("n"): (x[: len(x) // 1000] + 1).sum()',
        Edits("executable-targets", lambda _: _NO_EMPTY_BUFFERS),
        devices=("vulkan",),
        releases="3.14.0",
    ),
    KnownBug(
        "fused-multiply-add",
        "LLVM is allowed to fuse any multiply with any add, which changes the rounding.",
        "lambda x=f32(16): x * 3 - (x + x + x)",
        Edits("executable-targets", lambda _: _SEPARATE_ROUNDINGS),
        devices=("cpu",),
        releases="3.8.0 3.14.0",
    ),
    KnownBug(
        "flushed-denormals",
        "The runtime has the processor take denormal numbers for 0.",
        "lambda x=f32(300, 300): x * 1e-20 * 1e-20 > 0",
        Edits("executable-targets", _keeping_denormals),
        devices=("cpu",),
        releases="3.8.0 3.14.0",
    ),
)
