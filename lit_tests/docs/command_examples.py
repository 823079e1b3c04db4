# REQUIRES: oneflow, host-cpu, slow
# RUN: %pytest %s -k "not published"
"""The commands in the docs run, if they need no other machine and no whole suite."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from blocks import PAGES, ROOT, lines_of
from safetensors.numpy import save_file

NET = "from oneflow import nn\ndef build():\n    return nn.Conv2d(3, 4, 3)\n"


def run_those(page, is_chosen):
    chosen = [x for x in lines_of(page) if x[0].startswith("oneflow-") and is_chosen(" ".join(x))]
    assert chosen
    for words in chosen:
        subprocess.run(words, check=True)


@pytest.mark.parametrize("page", ["commands", "dynamic-sizes"])
def test_commands_on_a_users_model(page):
    Path("net.py").write_text(NET)
    rng = np.random.default_rng(0)
    weights = {"weight": rng.standard_normal((4, 3, 3, 3), "f"), "bias": np.ones(4, "f")}
    save_file(weights, "net.safetensors")
    np.save("photo.npy", rng.standard_normal((1, 3, 32, 32), "f"))
    run_those(page, lambda line: " net." in line)


@pytest.mark.parametrize("page", ["kernels", "fusion"])
def test_commands_on_mlir(page):
    Path("model.mlir").symlink_to(ROOT / "lit_tests/quantization/Inputs/two_layers.mlir")
    run_those(page, lambda line: "model.mlir" in line)


def test_debugging_a_failing_case():
    Path("lit_tests").symlink_to(ROOT / "lit_tests")
    make = [sys.executable, "lit_tests/Inputs/faulty_toolchain.py", "faulty", "miscompile"]
    subprocess.run([*make, "arith.maximumf", "arith.minimumf"], check=True)
    environment = os.environ | {"ONEFLOW_IREE_TOOLCHAIN": str(Path("faulty").resolve())}
    steps = [
        (1, "First wrong op: 'oneflow.max_pool_2d'"),
        (0, "linalg.generic"),
        (1, "First wrong op: 'oneflow.max_pool_2d'"),
        (0, "to 1: max_pool_2d"),
    ]
    for words, (status, text) in zip(lines_of("reducing")[: len(steps)], steps, strict=True):
        done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        assert text in done.stdout


def test_commands_on_the_cache(monkeypatch):
    cache = Path("cache").resolve()
    monkeypatch.setenv("ONEFLOW_IREE_CACHE", str(cache))
    model = ROOT / "lit_tests/quantization/Inputs/two_layers.mlir"
    subprocess.run(["oneflow-iree", "compile", model, "-o", "model.ofi"], check=True)
    assert any(cache.glob("modules/*"))
    run_those("installing", re.compile("doctor|cache").search)
    assert not any(cache.glob("modules/*"))


@pytest.mark.parametrize(
    "page", ["README", "commands", "fusion", "models", "transformers", "int8", "benchmarking"]
)
def test_commands_on_published_models(page):
    np.save("photos.npy", np.random.default_rng(0).standard_normal((2, 3, 224, 224), "f"))
    run_those(page, re.compile(r"(verify|compile|profile) (flowvision|hf):").search)


def test_commands_on_published_decoders():
    soundfile.write("speech.wav", np.zeros(8000), 8000)
    run_those("generation", lambda line: True)


@pytest.mark.parametrize("page", ["devices", "fuzzing"])
def test_commands_that_install_a_published_toolchain_or_runtime(page):
    run_those(page, lambda line: True)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    text = re.sub(r"(?s)```.*?```", "", PAGES[page].read_text())
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles]


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*\]\(docs/(.*)\.md\)", PAGES["README"].read_text())
    assert sorted(listed) == sorted(PAGES.keys() - {"README", "CONTRIBUTING"})
