import subprocess

from oneflow_iree.testing.lit_config import configure

config.name = "oneflow-iree"
configure(config, lit_config)

# The tests of full and read-only disks mount their own.
if not subprocess.getstatusoutput("unshare --map-root-user --mount mount -t tmpfs none /tmp")[0]:
    config.available_features.add("mount-namespaces")

# Too long even for check-slow. Each such test has a target of its own.
if lit_config.params.get("long") == "1":
    config.available_features.add("long")
