"""The flags of `iree-compile` that choose a target."""

from __future__ import annotations

from oneflow_iree.target import Target
from oneflow_iree.toolchain.capabilities import Capabilities

# IREE's default profile would narrow 64-bit numbers to 32 bits without a word, and its others each
# fix a subgroup size. This one asks for every width, and uses no subgroup operation.
_VULKAN_PROFILE = (
    '#iree_gpu.target<arch = "portable", features = "spirv:v1.5,cap:Shader", wgp = <'
    "compute = fp64|fp32|fp16|int64|int32|int16|int8, storage = b64|b32|b16|b8, "
    "subgroup = none, dot = none, mma = [], subgroup_size_choices = [32], "
    "max_workgroup_sizes = [128, 128, 64], max_thread_count_per_workgroup = 128, "
    "max_workgroup_memory_bytes = 16384, max_workgroup_counts = [65535, 65535, 65535]>>"
)
# Older releases read the first key.
_VULKAN_DEVICE = (
    '#hal.device.target<"vulkan", [#hal.executable.target<"vulkan-spirv", "vulkan-spirv-fb", '
    f"{{iree.gpu.target = {_VULKAN_PROFILE}, iree_codegen.target_info = {_VULKAN_PROFILE}}}>]>"
)
_RISCV = ("--iree-llvmcpu-target-cpu-features=+m,+a,+f,+d,+c", "--iree-llvmcpu-target-abi=lp64d")


def target_flags(capabilities: Capabilities, target: Target) -> list[str]:
    if target.is_native_cpu:
        return [
            *capabilities.local_backend_flags("llvm-cpu"),
            f"--iree-llvmcpu-target-triple={target.triple}",
            f"--iree-llvmcpu-target-cpu={target.cpu}",
            *(_RISCV if target.architecture == "riscv64" else ()),
        ]
    if not target.is_gpu:
        return capabilities.local_backend_flags("vmvx")
    if target.triple == "vulkan" and not target.cpu:
        return [f"--iree-hal-target-device={_VULKAN_DEVICE}"]
    processor = [f"--iree-{target.triple}-target={target.cpu}"] if target.cpu else []
    return [f"--iree-hal-target-device={target.triple}", *processor]
