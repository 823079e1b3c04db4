"""Edits to IREE's IR half way through a compile, for what none of its flags can do.

A compile stops after a phase, and resumes from the edited text. The edits are regular expressions
that both Python and `sed -E` read, so a reproducer's script makes the same module.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from oneflow_iree.toolchain.target import Target

_Edit = tuple[str, str]


@dataclass(frozen=True)
class Mend:
    phase: str
    edits: tuple[_Edit, ...]
    """Each is a pattern within one line, and its replacement."""

    @property
    def stop_flags(self) -> list[str]:
        return [f"--compile-to={self.phase}", "--mlir-print-debuginfo"]

    @property
    def resume_flag(self) -> str:
        return f"--compile-from={self.phase}"

    @property
    def sed_script(self) -> str:
        return ";".join(f"s/{old}/{new}/g" for old, new in self.edits)

    def apply(self, text: str) -> str:
        for old, new in self.edits:
            text = re.sub(old, new, text, flags=re.MULTILINE)
        return text


# IREE gives each of an op's innermost loops one axis of threads. When it later deals out the work,
# it passes over the loops that got a single thread, so the others move to the wrong axes. All the
# threads of an axis without a loop then do the same work, and race if it is a sum. Moving the axes
# of one thread to the end gives every other axis its loop again.
_SHAPE = r"BaseDistribute>? workgroup_size = \["
_WORKGROUP_SHAPES = (
    (rf"({_SHAPE}[0-9]+), 1, ([0-9]+)\]", r"\1, \2, 1]"),
    (rf"({_SHAPE})1, ([0-9]+), ([0-9]+)\]", r"\1\2, \3, 1]"),
)

# Unless a shader says otherwise, a driver may fuse and reorder its arithmetic, and may assume that
# there is no NaN, infinity or negative zero.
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

# Whatever the shader says, llvmpipe takes x * 0 and 0 / x for 0, and x / 0 for any number, if it
# sees that the 0 is a constant. So each is made from the highest bit of the thread's index.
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

# IREE lets LLVM fuse any multiply with any add. Sums of products ask for their FMAs by name.
_SEPARATE_ROUNDINGS = ("fastmath<contract>", "fastmath<none>")

# IREE's runtime has the processor flush denormal numbers, so each dispatch starts by undoing that.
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


def mends_for(target: Target) -> list[Mend]:
    """In the order of their phases."""
    if target.takes_spirv:
        zeros = _HIDDEN_ZEROS if target.triple == "vulkan" else ()
        return [
            Mend("executable-configurations", _WORKGROUP_SHAPES),
            Mend("executable-targets", (*_EXACT_SHADERS, *zeros)),
        ]
    if not target.is_native_cpu:
        return []
    prologue = _KEEP_DENORMALS.get(target.architecture)
    denormals = [(_DISPATCH, rf"\1 {prologue}")] if prologue else []
    return [Mend("executable-targets", (_SEPARATE_ROUNDINGS, *denormals))]
