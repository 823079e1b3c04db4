# A bump reaches IREE's own code for named ops, and ends in something to send.
# REQUIRES: oneflow, host-cpu, slow
# RUN: %pytest %s
# END.

import json
import re
import shutil
import subprocess
from pathlib import Path

from oneflow_iree.toolchain import find_toolchain

TILED_SIZES = Path(__file__).parents[1] / "ops/tiled_sizes.py"


def failing(cases):
    return {k: x["candidate"]["failure"] for k, x in cases.items() if x["status"] != "passing"}


def run_script(folder, toolchain):
    variables = {"PATH": f"{toolchain}:/usr/bin:/bin"}
    return subprocess.run([folder / "reproduce.sh"], env=variables, check=False).returncode


def test_a_compiler_that_fails_on_named_convolutions_is_unsafe(checkout, faulty):
    shutil.copy(TILED_SIZES, checkout.folder / "lit_tests")
    candidate = faulty("bad", ("reject", "linalg.conv_2d"))
    options = ("--filter=tiled", "--paths=default,plain,plain-tiled", "--reruns=0")
    done, cases = checkout.bump(candidate, *options)
    names = [f"tiled_sizes.py::conv2d{x}" for x in ("", "/pointwise", "/strided")]
    assert failing(cases) == {
        f"{x} [{y}]": "compile" for x in names for y in ("plain", "plain-tiled")
    }
    assert cases["tiled_sizes.py::softmax [plain]"]["status"] == "passing"
    assert re.search(r"Causes \(1\)\n.*\n +compile .*failed to legalize operation +6 ", done.stdout)


def test_code_for_another_instruction_set_is_compiled(checkout, faulty):
    candidate = faulty("bad", ("crash", "math.floor", "", "riscv64"))
    _, cases = checkout.bump(candidate, "--filter=ops", "--paths=x86-64,riscv64", "--reruns=0")
    assert failing(cases) == {"ops.py::floor [riscv64]": "crash"}
    assert cases["ops.py::floor [x86-64]"]["status"] == "passing"


def test_a_wrong_value_ends_in_a_reduced_folder_that_names_the_phase(checkout, faulty):
    with (checkout.folder / "lit_tests/ops.py").open("a") as file:
        file.write('case("long", lambda x: (x * 3 + 1).floor().exp() - x, f32(7, 9))\n')
    candidate = faulty("bad", ("miscompile", "math.floor", "math.ceil"))
    checkout.bump(candidate, "--filter=ops", "--reduce=1", "--reruns=0")
    (cause,) = json.loads(checkout.report("report.json"))["causes"]
    assert (cause["cases"], cause["ops"]) == (["ops.py::floor", "ops.py::long"], ["floor"])
    assert "The result is first wrong after IREE's phase 'input'." in cause["notes"]
    folder = checkout.folder / "build/bump" / cause["folder"] / "iree"
    for name in ("input.mlir", "reproduce.sh", "issue.md"):
        assert not re.search(
            r"cpu=host|[ \"=]/\w+/", (folder / name).read_text().replace("#!", "#")
        )
    assert run_script(folder, candidate) == 1
    assert run_script(folder, faulty("good", ("none",))) == 0

    command = ["oneflow-iree", "reduce", "ops.py::long", "--toolchain", candidate, "--json"]
    found = json.loads(subprocess.check_output(command, cwd=checkout.folder))
    assert (found["ops_before"], found["ops"]) == (5, ["floor"])


def test_a_failure_that_needs_a_joint_module_is_reported(checkout, faulty):
    candidate = faulty("bad", ("crash", "func @case3"))
    done, cases = checkout.bump(candidate, "--filter=ops", "--reruns=1")
    assert failing(cases) == {"ops.py::abs and 4 more together": "crash"}
    assert "It fails only in a module with other cases." in done.stdout
    (folder,) = checkout.folder.glob("build/bump/reproducers/*/iree")
    assert run_script(folder, candidate) != 0


def test_the_values_of_a_users_case_stay_out_of_an_unreduced_folder(checkout, faulty):
    candidate = faulty("bad", ("miscompile", "math.floor", "math.ceil"))
    for options, count in (([], 0), (["--keep-values"], 2)):
        checkout.bump(candidate, "--filter=ops", "--reruns=0", *options)
        assert len(list(checkout.folder.glob("build/bump/reproducers/*/iree/*.npy"))) == count


def test_a_wide_failure_stops_the_bump(checkout, faulty):
    suite = checkout.folder / "lit_tests"
    shutil.copy(suite / "ops.py", suite / "ops_again.py")
    done, cases = checkout.bump(
        faulty("bad", ("crash", "@(case|main)")), "--filter=ops", "--max-failures=3"
    )
    assert re.search("UNSAFE: 5 cases newly fail; .*it stopped with 5 more to try", done.stdout)
    assert re.search(r"Causes \(1\)\n.*\n.*in programs with any op +5 ", done.stdout)
    assert len(cases) == 5


def test_failing_fast_gives_only_a_verdict(checkout, faulty):
    suite = checkout.folder / "lit_tests"
    shutil.copy(suite / "ops.py", suite / "ops_again.py")
    candidate = faulty("bad", ("miscompile", "math.floor", "math.ceil"))
    done, cases = checkout.bump(candidate, "--filter=ops", "--fail-fast")
    assert re.search("UNSAFE: .*it stopped with 5 more to try", done.stdout)
    assert set(failing(cases).values()) == {"wrong value"}
    assert not [*checkout.folder.glob("build/bump/*/*")]


def test_a_known_bug_has_a_report_whose_script_fails(checkout, faulty, tmp_path):
    done = checkout.run(
        "bugs", "--only=lost-step", "--only=merged-batches", "-o", tmp_path, "--json"
    )
    for bug in json.loads(done.stdout)["bugs"]:
        assert (tmp_path / bug["name"] / "issue.md").exists() == (bug["status"] == "present")
    if find_toolchain().version == "3.14.0":
        toolchain = faulty("same", ("none",))
        assert run_script(tmp_path / "lost-step", toolchain) == 1
        assert run_script(tmp_path / "merged-batches", toolchain) == 0  # It prints the IR.
        assert "# A slice loses its step" in (tmp_path / "lost-step/issue.md").read_text()
