# The rules that turn two toolchains' results into a verdict.
# RUN: %pytest %s

import json
from xml.etree import ElementTree

import pytest

from oneflow_iree.bench.timing import Ratio, alternate
from oneflow_iree.checks.bump.causes import causes_of
from oneflow_iree.checks.bump.reports import headline, markdown_text, write_reports
from oneflow_iree.checks.bump.results import CaseResult
from oneflow_iree.checks.bump.sides import Identity
from oneflow_iree.checks.bump.verdict import BugChange, Verdict, changes_between
from oneflow_iree.checks.corpus.store import Entry
from oneflow_iree.checks.known_bugs import Finding

RESULTS = {
    "passes": [CaseResult("t::c")],
    "crashes": [CaseResult("t::c", "crash")],
    "is rejected": [CaseResult("t::c", "compile")],
    "is wrong": [CaseResult("t::c", "wrong value")],
    "is marked": [CaseResult("t::c", "compile", is_marked=True)],
    "is absent": [],
    "is in a marked test": [CaseResult("t", "crash", is_marked=True)],
}
OTHER = [CaseResult("other")]


def verdict_of(before, after):
    changes = changes_between(before, after)
    return Verdict(Identity("old"), Identity("new"), 1.25, changes)


@pytest.mark.parametrize(
    ("before", "after", "status", "word"),
    [
        ("passes", "crashes", "newly failing", "unsafe"),
        ("is absent", "crashes", "newly failing", "unsafe"),
        ("crashes", "is wrong", "newly failing", "unsafe"),
        ("is marked", "is wrong", "newly failing", "unsafe"),
        ("passes", "is marked", "newly failing as marked", "safe"),
        ("is marked", "crashes", "newly failing", "unsafe"),
        ("is rejected", "crashes", "newly failing", "unsafe"),
        ("crashes", "is rejected", "failing on both", "inconclusive"),
        ("is marked", "is rejected", "failing on both", "inconclusive"),
        ("is marked", "is marked", "failing as marked", "safe"),
        ("is marked", "passes", "newly passing", "safe"),
        ("passes", "is absent", "not run on the candidate", "unsafe"),
        ("crashes", "is absent", "not run on the candidate", "inconclusive"),
        ("is marked", "is absent", "not run on the candidate", "safe"),
        ("crashes", "crashes", "failing on both", "inconclusive"),
        ("is rejected", "is marked", "failing as marked", "safe"),
        ("passes", "is in a marked test", "not run on the candidate", "safe"),
    ],
)
def test_a_case(before, after, status, word, tmp_path):
    verdict = verdict_of(OTHER + RESULTS[before], OTHER + RESULTS[after])
    assert (verdict.changes[-1].status.value, verdict.word) == (status, word)
    write_reports(verdict, tmp_path)
    is_safe = word == "safe"
    assert ElementTree.parse(tmp_path / "report.xml").find("*").get("failures") == str(1 - is_safe)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["verdict"], report["safe"], not report["reasons"]) == (word, is_safe, is_safe)
    assert (tmp_path / "report.md").read_text().startswith(f"## IREE old to new: {word}\n")


@pytest.mark.parametrize(
    ("drift", "headed"),
    [(0.5, "INCONCLUSIVE: 1 case passes on neither side"), (2.0, "UNSAFE: 1 case newly fails")],
)
def test_a_case_that_is_wrong_on_both_must_be_wrong_alike(drift, headed):
    verdict = verdict_of(OTHER + RESULTS["is wrong"], OTHER + RESULTS["is wrong"])
    verdict.changes[-1].drift = drift
    assert headline(verdict).startswith(headed)


@pytest.mark.parametrize(
    ("before", "status", "word"),
    [("passes", "newly failing", "unsafe"), ("is rejected", "failing before too", "safe")],
)
def test_off_the_users_path_only_a_change_counts(before, status, word):
    verdict = verdict_of(OTHER + RESULTS[before], OTHER + RESULTS["crashes"])
    verdict.changes[-1].is_strict = False
    assert (verdict.changes[-1].status.value, verdict.word) == (status, word)


@pytest.mark.parametrize(
    ("before", "after", "status", "word"),
    [
        ("present", "not seen", "fixed", "safe"),
        ("not seen", "present", "brought back", "safe"),
        ("present", "UNFIXED", "workaround fails", "unsafe"),
    ],
)
def test_a_known_bug_that_changes_is_reported(before, after, status, word):
    verdict = verdict_of(OTHER, OTHER)
    verdict.bugs = [BugChange("lost-step", Finding(before), Finding(after))]
    assert f"| lost-step | {status} |" in markdown_text(verdict)
    assert verdict.word == word


def test_a_run_that_stopped_early_is_never_safe():
    verdict = verdict_of(OTHER, OTHER)
    verdict.untried = 3
    assert headline(verdict) == "INCONCLUSIVE: it stopped with 3 more to try"


def test_failures_are_grouped_by_their_message_or_else_by_their_most_suspicious_op():
    ops = {"a": "add floor", "b": "floor", "c": "add", "d": "add exp", "e": "add", "f": "add"}
    entries = {k: Entry(k, ops=tuple(x.split()), size=len(x.split())) for k, x in ops.items()}
    failures = [
        *(CaseResult(name, "wrong value", "output 0 is wrong") for name in "abd"),
        CaseResult("e", "compile", "a.py:1: 'linalg.fill' op has tensor<2xf32> (in module 'x')"),
        CaseResult("f", "compile", "b.py:7: 'linalg.fill' op has tensor<3x4xf32>"),
    ]
    causes = causes_of(changes_between([], failures), entries)
    assert [(cause.title, cause.cases) for cause in causes] == [
        ("in programs with floor", ["b", "a"]),
        ("'linalg.fill' op has tensor", ["e", "f"]),
        ("in programs with exp", ["d"]),
    ]


def test_a_suite_that_fails_on_both_proves_nothing():
    verdict = verdict_of(RESULTS["crashes"], RESULTS["crashes"])
    assert verdict.word == "inconclusive"
    verdict = verdict_of(RESULTS["is marked"], RESULTS["is marked"])
    assert verdict.reasons == ["no test passed on the candidate"]


def test_a_new_failure_outweighs_an_old_one():
    old = [CaseResult("old", "crash")]
    verdict = verdict_of(old + RESULTS["passes"], old + RESULTS["crashes"])
    assert headline(verdict) == (
        "UNSAFE: 1 case newly fails; 1 case passes on neither side, with no mark"
    )


@pytest.mark.parametrize(
    ("seconds", "is_safe"), [([2, 2, 2, 2, 0.9], False), ([2, 2, 2, 1, 0.9], True)]
)
def test_a_slowdown_counts_only_beyond_its_noise(seconds, is_safe):
    verdict = verdict_of(OTHER, OTHER)
    verdict.changes[0].run_time = Ratio.of([1] * 5, seconds)
    assert verdict.is_safe == is_safe


def test_timers_take_turns_at_going_first():
    clock = iter(range(6))
    assert alternate([clock.__next__, clock.__next__], 3) == [[0, 3, 4], [1, 2, 5]]


def test_markdown_fits_a_pull_request_and_keeps_a_log_inside_its_fence():
    log = "```\n@someone " + ("x" * 300 + "\n") * 100
    failures = [CaseResult(f"t::@{index}", "crash", log) for index in range(2000)]
    text = markdown_text(verdict_of([], failures))
    assert len(text) < 65_536
    assert "::@0" not in text
    assert "````text\n```\n@someone" in text
