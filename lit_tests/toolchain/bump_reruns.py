# What `toolchain bump` makes of tests that change from one run to the next, or do not run.
# REQUIRES: slow
# RUN: %pytest %s
# END.

from pathlib import Path

import pytest

# Each run takes the next line of its toolchain's file, and the last line stays.
STEP = """
turns="$ONEFLOW_IREE_TOOLCHAIN/$1"
line=$(head -n 1 "$turns")
[ "$(wc -l < "$turns")" = 1 ] || sed -i 1d "$turns"
eval "$line"
"""
PASSES, CRASHES, IS_WRONG = "true", "kill -SEGV $$", "echo 1 of 1 elements wrong; false"


@pytest.fixture
def bump(checkout, faulty):
    suite = checkout.folder / "lit_tests"
    (suite / "step.sh").write_text(STEP)

    def run(**tests):
        """Each test is the commands of its runs on the base, and those on the candidate."""
        sides = [faulty(side, ("none",)) for side in ("base", "candidate")]
        for name, turns in tests.items():
            (suite / f"step_{name}.test").write_text(f"RUN: sh %S/step.sh {name} %t.cases\n")
            for folder, lines in zip(sides, turns, strict=True):
                (folder / name).write_text("".join(f"{line}\n" for line in lines))
        done, cases = checkout.bump(sides[1], "--base", sides[0], "--filter=^step_")
        statuses = {x.removeprefix("step_").replace(".test", ""): cases[x]["status"] for x in cases}
        return done, statuses

    return run


def passing_case(name):
    """Records it as the differential harness does."""
    return f"""mkdir -p "$2"; echo '{{"name": "{name}"}}' >> "$2/results.jsonl\""""


def test_chance_failures_are_safe(bump):
    done, statuses = bump(
        both=([CRASHES, PASSES], [CRASHES, PASSES]),
        cut=([passing_case("late")], [CRASHES, passing_case("late")]),
    )
    assert statuses == {"both": "flaky", "cut": "flaky", "cut::late": "passing"}
    assert done.returncode == 0


def test_a_failure_on_both_sides_is_inconclusive(bump):
    done, statuses = bump(broken=([CRASHES], [CRASHES]), sound=([PASSES], [PASSES]))
    assert statuses == {"broken": "failing on both", "sound": "passing"}
    assert done.returncode == 1
    assert done.stdout.splitlines()[-2].startswith("INCONCLUSIVE: 1 case passes on neither side")


def test_chance_hides_no_fault(bump, tmp_path):
    done, statuses = bump(
        masked=([CRASHES, PASSES], [CRASHES]),
        race=([PASSES], [CRASHES, IS_WRONG, PASSES]),
        gone=([passing_case("lost")], [f"mktemp > '{tmp_path}/litter'"]),
    )
    assert statuses == {
        "masked": "newly failing",
        "race": "flaky",
        "gone": "passing",
        "gone::lost": "not run on the candidate",
    }
    assert done.returncode == 1
    assert done.stdout.splitlines()[-2] == (
        "UNSAFE: 1 case newly fails; 1 case sometimes gives wrong values; 1 case no longer runs"
    )
    assert not Path((tmp_path / "litter").read_text().strip()).exists()


def test_a_suite_that_ignores_the_toolchain_is_refused(checkout, faulty):
    (checkout.folder / "lit_tests/lit.cfg.py").write_text(
        "import lit.formats\nconfig.test_format = lit.formats.ShTest()\nconfig.suffixes = ['.test']"
    )
    (checkout.folder / "lit_tests/plain.test").write_text("RUN: true\n")
    done = checkout.run("bump", faulty("bad", ("crash", ".")), "--filter=plain")
    assert done.returncode == 2
    assert "its lit.cfg.py must call" in done.stderr


def test_a_test_that_lit_lists_and_does_not_run_is_not_overlooked(checkout, faulty):
    suite = checkout.folder / "lit_tests"
    (suite / "inner").mkdir()
    (suite / "inner/lit.cfg.py").write_text((suite / "lit.cfg.py").read_text())
    for name in ("plain.test", "inner/plain_too.test"):
        (suite / name).write_text("RUN: true\n")
    done = checkout.run("bump", faulty("sound", ("none",)), "--filter=plain")
    assert done.returncode == 2
    assert "lit ran 1 of 2 tests" in done.stderr
