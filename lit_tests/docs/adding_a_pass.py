# The guide's example registers a pass, so it has a process of its own.
# RUN: %pytest %s
import subprocess
import sys
from pathlib import Path

from blocks import blocks

from oneflow_iree import transforms
from oneflow_iree.cli import opt


def test_the_guide():
    (source,), (test,) = blocks("adding-a-pass", "python"), blocks("adding-a-pass", "mlir")
    Path("added").mkdir()
    Path("added/fold_negation.py").write_text(source)
    Path("test.mlir").write_text(test)
    transforms.__path__.append("added")  # As if the file were in the package's own folder.
    exec(Path(transforms.__file__).read_text(), vars(transforms))

    assert "fold-negation" in transforms.optional_passes()
    for flag in ("--fold-negation", "--optimize"):
        assert opt.main([flag, "test.mlir", "-o", "out.mlir"]) == 0
        check = [sys.executable, "-m", "filecheck", "test.mlir", "--input-file", "out.mlir"]
        subprocess.run(check, check=True)
