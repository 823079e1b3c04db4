# Programs that compute with their sizes are right or refused, and most are not refused.
# REQUIRES: oneflow, long
# RUN: oneflow-iree fuzz --dynamic --count 2000 -o %t.findings --json > %t.json || cat %t.json
# RUN: %python %s %t.json

import json
import sys
from pathlib import Path

summary = json.loads(Path(sys.argv[1]).read_text())
assert summary["findings"] == []
assert summary["programs"] == 2000
assert summary["discarded"] <= 20
plain = summary["without_a_branch"]
assert plain["compiled"] >= 0.8 * plain["programs"], plain
# A model that took only its example would count as compiled.
assert plain["answered"] >= 0.5 * plain["calls_that_eager_answers"], plain
