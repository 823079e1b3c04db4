import os
import subprocess
from pathlib import Path

from oneflow_iree.testing.lit_config import configure

config.name = "oneflow-iree"
lit_config.params.setdefault("slow-cases", "1")
configure(config, lit_config)

# A bump replays the differential cases itself. Of the rest it needs those that test IREE.
if lit_config.params.get("record"):
    folders = {path.name for path in Path(config.test_source_root).iterdir()}
    config.excludes |= folders - {"codegen", "lowering", "quantization"}

# The tests of full and read-only disks mount their own.
if not subprocess.getstatusoutput("unshare --map-root-user --mount mount -t tmpfs none /tmp")[0]:
    config.available_features.add("mount-namespaces")

# Too long even for check-slow. Each such test has a target of its own.
if lit_config.params.get("long") == "1":
    config.available_features.add("long")

# The project holds no copy of OneFlow's own tests.
if checkout := lit_config.params.get("checkout") or os.environ.get("ONEFLOW_IREE_CHECKOUT"):
    config.available_features.add("oneflow-checkout")
    config.environment["ONEFLOW_IREE_CHECKOUT"] = str(Path(checkout).resolve())
