# Eager against transformers, on sharded checkpoints that it saved with random weights.
# REQUIRES: slow, oneflow
# RUN: %pytest %s

import numpy as np
import pytest
import reference
from tiny import LONGEST, batch, config, images

from oneflow_iree.models.transformers import from_pretrained
from oneflow_iree.models.transformers.families import FAMILIES

DEEPER = {
    "albert": {"num_hidden_layers": 5, "num_hidden_groups": 2, "inner_group_num": 2},
    "bart": {"encoder_layers": 2, "decoder_layers": 3, "decoder_attention_heads": 4},
    "distilbert": {"n_layers": 2},
}


def inputs(*lengths, count=3):
    names = ("input_ids", "attention_mask", "token_type_ids")[:count]
    return dict(zip(names, batch(lengths), strict=False))


PADDED = inputs(7, 4, 5)
IMAGES = {"pixel_values": images()}
TEXT_FAMILIES = [family for name, family in FAMILIES.items() if name != "vit"]
TARGET = {f"decoder_{name}": array for name, array in inputs(4, 2, 3, count=2).items()}
JOBS = {
    family.class_prefix + head: (
        config(family.class_prefix + head, **DEEPER.get(name, {"num_hidden_layers": 2})),
        IMAGES if name == "vit" else PADDED,
    )
    for name, family in FAMILIES.items()
    for head in family.heads
}
for family in TEXT_FAMILIES:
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
    "mobile-unpooled": (
        config("MobileBertForSequenceClassification", classifier_activation=False),
        PADDED,
    ),
    "vit-without-bias": (config("ViTModel", qkv_bias=False, layer_norm_eps=0.1), IMAGES),
    "vit-oblong": (
        config("ViTModel", image_size=[9, 14], patch_size=[4, 3], num_channels=1),
        {"pixel_values": np.float64(images(1, 1, 9, 14))},
    ),
    "vit-new-names": (config("ViTForImageClassification", hidden_act="relu"), IMAGES),
}
MOBILE = {
    "layer-norms": {"normalization_type": "layer_norm", "layer_norm_eps": 0.1},
    "no-trigrams": {"trigram_input": False},
    "unprojected": {"trigram_input": False, "embedding_size": 16},
    "no-bottleneck": {"use_bottleneck": False, "use_bottleneck_attention": True},
    "narrow-values": {"use_bottleneck_attention": True},
    "wide-queries": {"key_query_shared_bottleneck": False, "intra_bottleneck_size": 16},
    "one-feed-forward": {"num_feedforward_networks": 1},
}
OPTIONS = {"vit-new-names": {"save_options": {"save_original_format": False}}}


def masked_lm(name, architecture, **changes):
    JOBS[f"masked-lm-{name}"] = config(architecture, **changes), PADDED
    OPTIONS[f"masked-lm-{name}"] = {"head": "masked-lm"}


for name, changes in MOBILE.items():
    masked_lm(name, "MobileBertForPreTraining", **changes)
for prefix in (family.class_prefix for family in TEXT_FAMILIES if "ForMaskedLM" in family.heads):
    masked_lm(prefix, f"{prefix}ForMaskedLM")
    # Some heads follow these settings of the layers, and some do not.
    others = {"hidden_act": "silu", "activation": "silu", "layer_norm_eps": 0.1}
    masked_lm(f"{prefix}-untied", f"{prefix}ForMaskedLM", tie_word_embeddings=False, **others)
masked_lm("pretraining", "AlbertForPreTraining")
masked_lm("Bart", "BartModel")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    for name, (values, arrays) in JOBS.items():
        reference.add_job(folder / name, arrays, config=values, **OPTIONS.get(name, {}))
    reference.run_jobs(folder)
    return folder


@pytest.mark.parametrize("name", JOBS)
def test_eager_matches_transformers(root, name):
    head = OPTIONS.get(name, {}).get("head")
    reference.check(from_pretrained(root / name, head=head), root / name)
