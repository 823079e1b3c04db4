"""The flags of `iree-compile` that choose a target."""

from __future__ import annotations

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
