"""What IREE is to compile with and for, and the flags that choose a target."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace

from oneflow_iree.support import process
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain import Toolchain
from oneflow_iree.toolchain.target import Target

# IREE's default profile would narrow 64-bit numbers to 32 bits without a word, and its others each
# fix a subgroup size. This one asks for every width, and uses no subgroup operation.
_VULKAN_PROFILE = (
    '#iree_gpu.target<arch = "portable", features = "spirv:v1.5,cap:Shader", wgp = <'
    "compute = fp64|fp32|fp16|int64|int32|int16|int8, storage = b64|b32|b16|b8, "
    "subgroup = none, dot = none, mma = [], subgroup_size_choices = [32], "
    "max_workgroup_sizes = [128, 128, 64], max_thread_count_per_workgroup = 128, "
    "max_workgroup_memory_bytes = 16384, max_workgroup_counts = [65535, 65535, 65535]>>"
)
# IREE describes neither Hopper nor Blackwell's data-centre GPUs, so they get what every CUDA GPU
# has. The number is the first version of PTX that knows the processor.
_PTX_VERSIONS = {"sm_90": 78, "sm_100": 86}
_CUDA_LIMITS = (
    "compute = fp64|fp32|fp16|int64|int32|int16|int8, storage = b64|b32|b16|b8, "
    "subgroup = shuffle|arithmetic, dot = none, mma = [], subgroup_size_choices = [32], "
    "max_workgroup_sizes = [1024, 1024, 1024], max_thread_count_per_workgroup = 1024, "
    "max_workgroup_memory_bytes = 49152, max_workgroup_counts = [2147483647, 65535, 65535]"
)
_RISCV = ("--iree-llvmcpu-target-cpu-features=+m,+a,+f,+d,+c", "--iree-llvmcpu-target-abi=lp64d")
_MODULE = """func.func @f(%x: tensor<4xi32>) -> tensor<4xi32> {
  %y = arith.addi %x, %x : tensor<4xi32>
  return %y : tensor<4xi32>
}"""
# IREE lists no GPUs, so these are tried. It also knows some products by their names.
_GPUS = {
    "cuda": [f"sm_{n}" for n in (60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 120, 121)],
    "vulkan": [
        *("rdna1", "rdna2", "rdna3", "rdna4", "pascal", "volta", "turing", "ampere", "ada"),
        *("valhall1", "valhall2", "valhall3", "valhall4", "adreno"),
    ],
}


@dataclass(frozen=True)
class Options:
    toolchain: Toolchain
    target: Target
    optimize: bool = True
    disabled: frozenset[str] = frozenset()
    """The known bugs whose workarounds are turned off."""
    named_ops: bool = False

    @property
    def is_tuned(self) -> bool:
        """Data tiling and the aggressive fusion of O2 are made for a CPU."""
        return self.optimize and self.target.is_native_cpu

    @property
    def is_o2(self) -> bool:
        return self.is_tuned and self.toolchain.has_flag("--iree-opt-level")


def target_flags(toolchain: Toolchain, target: Target) -> list[str]:
    if target.is_native_cpu:
        return [
            *local_backend_flags(toolchain, "llvm-cpu"),
            f"--iree-llvmcpu-target-triple={target.triple}",
            f"--iree-llvmcpu-target-cpu={target.cpu}",
            *(_RISCV if target.architecture == "riscv64" else ()),
        ]
    if not target.is_gpu:
        return local_backend_flags(toolchain, "vmvx")
    if target.triple == "vulkan" and not target.cpu:
        return [_device_flag("vulkan", "vulkan-spirv", "vulkan-spirv-fb", _VULKAN_PROFILE)]
    if target.triple == "cuda" and target.cpu in _PTX_VERSIONS:
        identity = f'arch = "{target.cpu}", features = "+ptx{_PTX_VERSIONS[target.cpu]}"'
        profile = f"#iree_gpu.target<{identity}, wgp = <{_CUDA_LIMITS}>>"
        return [_device_flag("cuda", "cuda", "cuda-nvptx-fb", profile)]
    processor = [f"--iree-{target.triple}-target={target.cpu}"] if target.cpu else []
    return [f"--iree-hal-target-device={target.triple}", *processor]


def local_backend_flags(toolchain: Toolchain, backend: str) -> list[str]:
    """The flags that choose a backend which runs on a CPU."""
    if not toolchain.has_flag("--iree-hal-local-target-device-backends"):
        return [f"--iree-hal-target-backends={backend}"]
    return ["--iree-hal-target-device=local", f"--iree-hal-local-target-device-backends={backend}"]


def _device_flag(device: str, backend: str, file_format: str, profile: str) -> str:
    # Older releases read the first key.
    settings = f"{{iree.gpu.target = {profile}, iree_codegen.target_info = {profile}}}"
    executable = f'#hal.executable.target<"{backend}", "{file_format}", {settings}>'
    return f'--iree-hal-target-device=#hal.device.target<"{device}", [{executable}]>'


def with_named_cpu(options: Options) -> Options:
    """For a command that goes to another machine, where "host" would mean that machine's CPU."""
    toolchain, target = options.toolchain, options.target
    if target.cpu != "host":
        return options
    if "host" not in toolchain.answers:
        flags = [*target_flags(toolchain, target), "--compile-to=flow"]
        printed = toolchain.run("iree-compile", "-", *flags, stdin=_MODULE).stdout
        toolchain.answers["host"] = re.findall(r'\bcpu = "([\w.-]+)"', printed)
    # LLVM takes a processor that it does not know for the most basic one.
    known = [name for name in toolchain.answers["host"] if name not in ("generic", "x86-64")]
    return replace(options, target=replace(target, cpu=known[0]) if known else target.portable())


def require_known_processor(toolchain: Toolchain, target: Target) -> None:
    if not target.has_named_processor or _knows(toolchain, target, target.cpu):
        return
    known = _known_processors(toolchain, target)
    if known and target.cpu not in known:  # Otherwise the trial failed for another reason.
        raise Error(
            f"IREE {toolchain.version} does not know the processor '{target.cpu}' for "
            f"{target.architecture}; choose among {', '.join(known)}"
        )


def _known_processors(toolchain: Toolchain, target: Target) -> list[str]:
    if target.is_gpu:
        return [x for x in _GPUS[target.triple] if _knows(toolchain, target, x)]
    usage = _trial(toolchain, target, "help").stderr
    if accepted := re.search("accepted CPUs: (.*)", usage):
        return re.findall(r"[\w.-]*\w", accepted[1])
    return list(dict.fromkeys(re.findall(r"^ +(\S+) +- Select the ", usage, re.MULTILINE)))


def _knows(toolchain: Toolchain, target: Target, processor: str) -> bool:
    """LLVM may only warn of an unknown one, and then compile for none."""
    trial = _trial(toolchain, target, processor)
    return not trial.failure and "not a recognized processor" not in trial.stderr


def _trial(toolchain: Toolchain, target: Target, processor: str) -> process.Finished:
    flags = target_flags(toolchain, replace(target, cpu=processor))
    return toolchain.run("iree-compile", "-", *flags, "-o", os.devnull, stdin=_MODULE)
