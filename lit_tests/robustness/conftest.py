import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

MODEL = Path(__file__).parents[1] / "cli" / "Inputs" / "add_weight.mlir"


class Shell:
    """Runs the installed commands, in an empty folder and with an empty cache."""

    model = MODEL

    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"

    def start(self, *words, before=(), **options):
        def heed_ctrl_c():  # lit's workers ignore it, and their children inherit that.
            signal.signal(signal.SIGINT, signal.SIG_DFL)

        return subprocess.Popen(
            [*before, "oneflow-iree", *map(str, words)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=heed_ctrl_c,  # noqa: PLW1509
            **options,
        )

    @staticmethod
    def finish(process, status=0):
        output = process.communicate()[0]
        assert process.returncode == status, output
        assert "Traceback" not in output
        return output

    def run(self, *words, status=0, **options):
        return self.finish(self.start(*words, **options), status)

    def check_result(self, model=MODEL, *options):
        np.save("x.npy", np.float32([10, 20, 30]))
        output = self.run("run", model, "--input", "x.npy", "--save-outputs", "out", *options)
        assert np.load("out/output0.npy").tolist() == [11, 22, 33]
        return output

    @staticmethod
    def eventually(condition):
        deadline = time.monotonic() + 120
        while not (found := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.005)
        return found


@pytest.fixture
def shell(tmp_path, monkeypatch):
    (folder := tmp_path / "mon modèle à l'été").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("ONEFLOW_IREE_CACHE", str(folder / "cache"))
    return Shell(folder)
