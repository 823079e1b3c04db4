# Eager against transformers, on sharded checkpoints that it saved with random weights.
# REQUIRES: slow, oneflow
# RUN: %pytest %s

import pytest
import reference
from tiny import LONGEST, batch, config

from oneflow_iree.models.transformers import from_pretrained
from oneflow_iree.models.transformers.config import FAMILIES

DEEPER = {
    "albert": {"num_hidden_layers": 5, "num_hidden_groups": 2, "inner_group_num": 2},
    "bart": {"encoder_layers": 2, "decoder_layers": 3, "decoder_attention_heads": 4},
    "distilbert": {"n_layers": 2},
}


def inputs(*lengths, count=3):
    names = ("input_ids", "attention_mask", "token_type_ids")[:count]
    return dict(zip(names, batch(lengths), strict=False))


PADDED = inputs(7, 4, 5)
TARGET = {f"decoder_{name}": array for name, array in inputs(4, 2, 3, count=2).items()}
JOBS = {
    family.class_prefix + head: (
        config(family.class_prefix + head, **DEEPER.get(name, {"num_hidden_layers": 2})),
        PADDED,
    )
    for name, family in FAMILIES.items()
    for head in family.heads
}
for family in FAMILIES.values():
    base = config(f"{family.class_prefix}Model")
    longest = LONGEST - 2 * (family.class_prefix == "Roberta")
    JOBS[f"{family.class_prefix}-ids-alone-longest"] = base, inputs(longest, 9, count=1)
    JOBS[f"{family.class_prefix}-row-of-padding"] = base, inputs(7, 0, 5)
    JOBS[f"{family.class_prefix}-one-token"] = base, inputs(1)
for name in ("gelu_python", "gelu_new", "gelu_fast", "gelu_pytorch_tanh", "relu", "silu", "swish"):
    JOBS[name] = config("ElectraForSequenceClassification", hidden_act=name), PADDED
JOBS |= {
    "bart-target": (config("BartForConditionalGeneration"), PADDED | TARGET),
    "bart-scaled": (config("BartModel", scale_embedding=True, decoder_start_token_id=0), PADDED),
    "electra-unprojected": (config("ElectraModel", embedding_size=16), PADDED),
    "albert-projected": (config("AlbertModel", embedding_size=16), PADDED),
    "epsilon": (config("BertModel", layer_norm_eps=0.1), PADDED),
    "roberta-other-padding": (config("RobertaModel", pad_token_id=2), PADDED),
    "regression": (config("BertForSequenceClassification", id2label={"0": "score"}), PADDED),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    for name, (values, arrays) in JOBS.items():
        reference.add_job(folder / name, arrays, config=values)
    reference.run_jobs(folder)
    return folder


@pytest.mark.parametrize("name", JOBS)
def test_eager_matches_transformers(root, name):
    reference.check(from_pretrained(root / name), root / name)
