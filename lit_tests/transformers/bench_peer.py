# The bench gives transformers the same model and inputs, so PyTorch's results agree with ours.
# REQUIRES: slow, oneflow
# RUN: %pytest %s

import re
from pathlib import Path

from saved import save


def test_pytorch_runs_vit_and_the_masked_lm_head(cli):
    save(Path("vit"), "ViTForImageClassification")
    save(Path("mobile"), "MobileBertForMaskedLM", head="masked-lm")
    cases = "--case hf:vit 2x3x12x12 --case hf:mobile:masked-lm 2x8"
    ended = cli(f"bench {cases} --peers pytorch --rounds 3 --threads 1")
    assert ended.status == 0, ended.stderr
    rows = re.findall(r"(?m)^  PyTorch eager +\d", ended.stdout)
    assert len(rows) == 2, ended.stdout
