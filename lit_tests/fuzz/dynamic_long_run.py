# Programs that compute with their sizes are right or refused, and most are not refused.
# REQUIRES: oneflow, long
# RUN: oneflow-iree fuzz --dynamic --count 2000 --no-gradients -o %t.findings --json > %t.json || cat %t.json
# RUN: %python %s %t.json

import json
import sys
from pathlib import Path

summary = json.loads(Path(sys.argv[1]).read_text())
assert summary["findings"] == []
assert summary["programs"] == 2000
assert summary["discarded"] <= 20
# A branch on a size is usually compiled on both sides. A model that took only its example's side
# would count as compiled, but would refuse calls.
for figures in (summary["without_a_branch"], summary["with_a_branch"]):
    assert figures["compiled"] >= 0.85 * figures["programs"], figures
    assert figures["answered"] >= 0.85 * figures["calls_that_eager_answers"], figures
