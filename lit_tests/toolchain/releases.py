# Real releases from the package index: a bump that is applied, and a bisection between two.
# REQUIRES: slow, oneflow, host-cpu
# RUN: %pytest %s
# END.

import json

from oneflow_iree.toolchain.pins import read_pins


def test_a_safe_release_becomes_the_default_with_its_hashes(checkout):
    done = checkout.run("bump", "3.13.0", "--base=3.14.0", "--filter=ops", "--apply")
    assert done.returncode == 0
    pin = read_pins(checkout.pin_file).default
    assert (pin.version, pin.iree_commit[:10]) == ("3.13.0", "89ece87b89")
    assert "iree-base-runtime==3.13.0" in checkout.pins()["constraints.txt"]


def test_the_release_that_brought_a_new_llvm_is_found(checkout):
    (checkout.folder / "lit_tests/llvm.test").write_text(
        "RUN: iree-compile --version | FileCheck %s\nCHECK: LLVM version 22\n"
    )
    found = json.loads(checkout.run("bisect", "llvm.test", "3.8.0", "3.11.0", "--json").stdout)
    assert found["last_good"]["llvm_version"].startswith("22")
    assert found["first_bad"]["llvm_version"].startswith("23")
    assert found["first_bad"]["version"] in ("3.9.0", "3.10.0", "3.11.0")


def test_a_release_whose_bindings_we_cannot_use_is_unsafe(checkout):
    done = checkout.run("bump", "20241104.1068", "--base=3.14.0", "--filter=^code", "--json")
    cases = {case["name"]: case["status"] for case in json.loads(done.stdout)["cases"]}
    assert done.returncode == 1
    assert cases == {"code.mlir": "passing", "Python bindings": "newly failing"}
