# From a wheel, an sdist and a git URL, with pip and uv, on each Python, outside the checkout.
# REQUIRES: slow, oneflow, host-cpu
# RUN: %pytest %s

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from oneflow_iree.support.installations import run_uv

ROOT = Path(__file__).parents[2]
WITHOUT_CAPTURE = """
import numpy, oneflow_iree as ofi, pathlib, sys
root, x = pathlib.Path(sys.argv[1]), numpy.load("x.npy")
numpy.testing.assert_allclose(ofi.compile("saved")(x), numpy.load("y.npy"), rtol=1e-4, atol=1e-5)
bundle = ofi.load(root / "lit_tests/runtime/Inputs/format_1.ofi")
image = numpy.arange(9, dtype="f").reshape(1, 1, 3, 3)
assert bundle(image, scale=2)["rows"].tolist() == [[[[14], [74]]]]
try:
    ofi.compile(lambda x: x * 2, x)
except ofi.Error as error:
    print(error)
"""


def run(*command, **options):
    variables = {k: x for k, x in os.environ.items() if k != "ONEFLOW_IREE_TOOLCHAIN"}
    done = subprocess.run(
        command, env=variables, capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home") / "José's home"
    source = shutil.copytree(
        ROOT, folder.parent / "source", ignore=shutil.ignore_patterns(".*", "build", "__pycache__")
    )
    folder.mkdir()
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "The sources"]):
        run("git", *words, cwd=source)
    run_uv("build", "--python", sys.executable, "--out-dir", str(folder / "dist"), str(source))
    run(sys.executable, ROOT / "lit_tests/cli/Inputs/save_graph.py", cwd=folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("ONEFLOW_IREE_CACHE", str(folder / "cache"))
        yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("version", "installer", "form"),
    [
        ("3.11", "pip", "whl"),
        ("3.12", "pip", "git"),
        ("3.12", "uv", "tar.gz"),
        ("3.11", "uv", "git"),
        ("3.10", "pip", "tar.gz"),
        ("3.10", "uv", "whl"),
    ],
)
def test_one_step_is_enough(home, version, installer, form):
    git_url = f"git+{(home.parent / 'source').as_uri()}"
    package = git_url if form == "git" else str(next(home.glob(f"dist/*.{form}")))
    run_uv("venv", "--clear", "--seed", "--python", version, "venv", python_version=version)
    if installer == "pip":
        run("venv/bin/python", "-m", "pip", "install", "--no-compile", package)
    else:
        run_uv("pip", "install", "--python", "venv", package)

    is_first = not any(home.glob("cache/environments/capture-*"))
    done = run("venv/bin/oneflow-iree", "verify", "flowvision:resnet18")
    assert "PASS" in done.stdout
    assert f"note: {'flowvision' if version == '3.10' else 'OneFlow'} cannot be" in done.stderr
    assert ("downloads about 2 GB" in done.stderr) == is_first
    assert "commands that need it run in" in run("venv/bin/oneflow-iree", "doctor").stdout

    explanation = run("venv/bin/python", "-c", WITHOUT_CAPTURE, ROOT)
    if version == "3.10":
        assert (explanation.stdout, explanation.stderr) == ("", ""), "OneFlow starts quietly"
    else:
        assert "need OneFlow 0.9.0, which runs on Python 3.10" in explanation.stdout
        assert "PASS" in run("venv/bin/oneflow-iree", "verify", "saved").stdout
        assert "oneflow.matmul" in run("venv/bin/oneflow-translate", "flowvision:alexnet").stdout
