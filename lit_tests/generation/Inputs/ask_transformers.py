import json
import subprocess
from pathlib import Path

from oneflow_iree.support.environments import REFERENCE


def ask_transformers(folder, jobs):
    """The answer to each job, by its name. `run_transformers.py` has the kinds of job."""
    path, script = folder / "jobs.json", Path(__file__).with_name("run_transformers.py")
    path.write_text(json.dumps(list(jobs.values()), default=str))
    subprocess.run([REFERENCE.python, script, path], env=REFERENCE.variables(), check=True)
    return dict(zip(jobs, json.loads(path.read_text()), strict=True))
