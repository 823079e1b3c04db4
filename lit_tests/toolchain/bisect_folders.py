# `toolchain bisect`, over folders.
# REQUIRES: slow
# RUN: %pytest %s
# END.

import pytest

from oneflow_iree.toolchain import find_toolchain


@pytest.fixture
def folders(faulty):
    return [faulty(f"build{i}", ("crash" if i >= 4 else "none", "math.floor")) for i in range(7)]


def test_it_names_both_sides_of_the_break_with_their_commits(checkout, folders):
    done = checkout.run("bisect", "lit_tests/code.mlir", *folders)
    toolchain = find_toolchain()
    assert done.returncode == 0
    for title, folder in (("last good", folders[3]), ("first bad", folders[4])):
        (line,) = (line for line in done.stdout.splitlines() if line.startswith(title))
        assert line.startswith(f"{title}  {folder} (")
        assert line.endswith(f"commit {toolchain.commit})")
    assert done.stderr.count("Trying") <= 5


def test_a_case_that_fails_by_chance_blames_no_toolchain(checkout, faulty):
    sides = [faulty(name, ("none",)) for name in ("steady", "unlucky")]
    (sides[1] / "bad luck").touch()
    once = "RUN: sh -c '! rm \"$ONEFLOW_IREE_TOOLCHAIN/bad luck\"'\n"
    (checkout.folder / "lit_tests/once.test").write_text(once)
    done = checkout.run("bisect", "once.test", *sides)
    assert done.returncode == 1
    assert f"both passes and fails on {sides[1]}" in done.stdout
    assert "first bad" not in done.stdout


def test_a_broken_build_is_passed_over_and_another_failure_is_pointed_out(checkout, faulty):
    good, broken = faulty("good", ("none",)), faulty("broken", ("none",))
    (broken / "iree-opt").unlink()
    rejects, crashes = (faulty(x, (x, "math.floor")) for x in ("reject", "crash"))
    done = checkout.run("bisect", "code.mlir", good, broken, rejects, crashes)
    assert done.returncode == 0
    assert f"first bad  {rejects} (" in done.stdout
    assert f"not tried  {broken}: " in done.stdout
    assert f"note: {crashes} fails in another way (crash)" in done.stdout

    done = checkout.run("bisect", "code.mlir", good, "misspelt", crashes)
    assert done.returncode == 2
    assert "'misspelt' is not a folder" in done.stderr


@pytest.mark.parametrize(
    ("case", "chosen", "status", "message"),
    [
        ("code.mlir", (0, 1), 1, "passes on the last toolchain"),
        ("code.mlir", (5, 6), 1, "already fails on the first"),
        ("code.mlir", (0,), 2, "at least two toolchains"),
        ("absent.test", (0, 6), 2, "the case did not run"),
        ("missing.mlir", (0, 6), 2, "is not a test here"),
    ],
)
def test_there_is_nothing_to_find(checkout, folders, case, chosen, status, message):
    done = checkout.run("bisect", case, *(folders[index] for index in chosen))
    assert done.returncode == status
    assert message in done.stdout + done.stderr
