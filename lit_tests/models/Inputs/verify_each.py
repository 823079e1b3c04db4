"""Runs `oneflow-iree verify` on each flowvision NAME or NAME:SHAPE, and names all that fail."""

import subprocess
import sys


def passes(model):
    name, _, shape = model.partition(":")
    command = ["oneflow-iree", "verify", f"flowvision:{name}", "--repeats=1"]
    if shape:
        command += ["--input", shape]
    print("$", *command, flush=True)
    return subprocess.run(command, stderr=subprocess.STDOUT, check=False).returncode == 0


if failed := [model for model in sys.argv[1:] if not passes(model)]:
    sys.exit(f"FAILED: {', '.join(failed)}")
