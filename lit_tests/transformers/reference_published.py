# Eager against transformers, with published weights and real sentences in a padded batch.
# REQUIRES: slow, oneflow
# RUN: %pytest %s

import numpy as np
import pytest
import reference
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from oneflow_iree.models.inputs import random_array
from oneflow_iree.models.transformers import from_pretrained

REPOS = (
    "google-bert/bert-base-cased",
    "FacebookAI/roberta-base",
    "albert/albert-base-v2",
    "facebook/bart-base",
    "distilbert/distilbert-base-cased-distilled-squad",
)
MASKED_LMS = (
    "google-bert/bert-base-cased",
    "FacebookAI/roberta-base",
    "distilbert/distilbert-base-uncased",
)
VIT = "google/vit-base-patch16-224"
TEXTS = [
    ("Where does the ferry go?", "It leaves at noon, and reaches the island before dark."),
    "The harbour was empty.",
]


def tokenized(repo):
    tokenizer = Tokenizer.from_file(hf_hub_download(repo, "tokenizer.json"))
    pad_id = tokenizer.token_to_id("<pad>")
    tokenizer.enable_padding(pad_id=tokenizer.token_to_id("[PAD]") if pad_id is None else pad_id)
    rows = tokenizer.encode_batch(TEXTS)
    return {
        "input_ids": np.array([row.ids for row in rows]),
        "attention_mask": np.array([row.attention_mask for row in rows]),
        "token_type_ids": np.array([row.type_ids for row in rows]),
    }


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    for repo in REPOS:
        reference.add_job(folder / repo.replace("/", "-"), tokenized(repo), repo=repo)
    for repo in MASKED_LMS:
        name = f"masked-{repo.replace('/', '-')}"
        reference.add_job(folder / name, tokenized(repo), repo=repo, head="masked-lm")
    pixels = random_array((2, 3, 224, 224), np.dtype("float32"), np.random.default_rng(0))
    reference.add_job(folder / "vit", {"pixel_values": pixels}, repo=VIT)
    reference.run_jobs(folder)
    return folder


@pytest.mark.parametrize("repo", REPOS)
def test_eager_matches_transformers(root, repo):
    reference.check(from_pretrained(repo), root / repo.replace("/", "-"))


@pytest.mark.parametrize("repo", MASKED_LMS)
def test_the_masked_lm_head_matches_transformers(root, repo):
    module = from_pretrained(repo, head="masked-lm")
    reference.check(module, root / f"masked-{repo.replace('/', '-')}")


def test_vit_matches_transformers(root):
    reference.check(from_pretrained(VIT), root / "vit")
