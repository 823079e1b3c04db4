# Recorded cases with state, loops, sizes of 0 and sizes from data.
# REQUIRES: host-cpu, slow
# RUN: %pytest %s

from pathlib import Path

import msgspec
import pytest

from oneflow_iree.checks.corpus.explaining import Explainer
from oneflow_iree.checks.corpus.paths import PLAIN, USERS, config_on
from oneflow_iree.checks.corpus.replay import as_linalg, replay
from oneflow_iree.checks.corpus.store import Corpus, StoredArray
from oneflow_iree.checks.reduce.portable import script_fails, write_portable
from oneflow_iree.compiler.config import Config
from oneflow_iree.frontend.framework import has_oneflow
from oneflow_iree.toolchain import find_toolchain

SAMPLE = Corpus(Path(__file__).parent / "Inputs/corpus_format_2")
ENTRIES = {x.name.partition("::")[2]: x for x in SAMPLE.listing("flowing_cases.py").entries}
CASES = SAMPLE.recordings(ENTRIES)
CONFIG = Config(find_toolchain())


def with_wrong_state():
    """Only the state that its last call leaves is wrong. No output shows that."""
    *calls, last = CASES["state"].calls
    state = {name: StoredArray.of(x + 1) for name, x in last.state_after.items()}
    calls.append(msgspec.structs.replace(last, state=state))
    return {**CASES, "state": msgspec.structs.replace(CASES["state"], calls=calls)}


@pytest.mark.parametrize("path", [USERS, PLAIN])
def test_calls_are_replayed_in_order_and_their_state_is_compared(path):
    results = replay(with_wrong_state(), config_on(path, CONFIG))
    wrong = results.pop("state")
    assert (wrong.kind, wrong.call) == ("wrong value", 2)
    assert wrong.detail.startswith("state 'state#0' has 2 of 2 elements wrong")
    assert [x.kind for x in results.values()] == [None] * 3


def test_a_script_passes_the_state_on(tmp_path):
    for cases, fails in ((CASES, False), (with_wrong_state(), True)):
        write_portable(tmp_path, as_linalg([*cases.values()], CONFIG), CONFIG)
        assert script_fails(tmp_path, CONFIG.toolchain) == fails


@pytest.mark.skipif(not has_oneflow(), reason="the reducer needs OneFlow")
def test_a_failure_in_the_state_is_reduced(faulty, tmp_path):
    wrong = Config(find_toolchain(faulty("subtracts", ("miscompile", "arith.addf", "arith.subf"))))
    explainer = Explainer(wrong, CONFIG, keep_values=True)
    found = explainer.explain("state", {"state": CASES["state"]}, tmp_path)
    assert (found.kind, len(found.ops)) == ("wrong value", 1)
    assert not any("The script passes" in note for note in found.notes)
