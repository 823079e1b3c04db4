# from_pretrained: the forms that checkpoints take, and the configs and weights that are refused.
# REQUIRES: oneflow
# RUN: %pytest %s

import json
import os
import re

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from saved import save
from tiny import config

from oneflow_iree import Error
from oneflow_iree.models.transformers import from_config, from_pretrained
from oneflow_iree.models.transformers.checkpoints import weight_shapes
from oneflow_iree.models.transformers.families import FAMILIES
from oneflow_iree.models.weight_files import read_weights

os.environ["HF_HUB_OFFLINE"] = "1"  # Before the client is imported, so that no case goes out.

QUERY = "encoder.layer.0.attention.self.query.weight"
SPARE = np.zeros(3, np.float32)


def assert_same_weights(module, original):
    expected = original.state_dict()
    assert module.state_dict().keys() == expected.keys()
    for name, tensor in module.state_dict().items():
        np.testing.assert_array_equal(tensor.numpy(), expected[name].numpy(), name)


def renamed(pattern, replacement):
    return lambda weights: {re.sub(pattern, replacement, k): x for k, x in weights.items()}


def without(name):
    return lambda weights: {k: x for k, x in weights.items() if k != name}


def plus(name, value=SPARE):
    return lambda weights: weights | {name: value}


def legacy(weights):
    return renamed("Norm.bias", "Norm.beta")(renamed("Norm.weight", "Norm.gamma")(weights))


@pytest.mark.parametrize(
    ("architecture", "edit"),
    [
        ("BertModel", legacy),
        ("BertForSequenceClassification", renamed("^(?!classifier)", "bert.")),
        ("BertForMaskedLM", plus("cls.predictions.bias")),
        ("BertForQuestionAnswering", plus("bert.pooler.dense.bias")),
        ("RobertaModel", plus("roberta.embeddings.position_ids", np.arange(40))),
        ("BartModel", renamed("^shared", "model.decoder.embed_tokens")),
        ("BartModel", lambda x: x | {"encoder.embed_tokens.weight": x["shared.weight"].copy()}),
        ("BartForConditionalGeneration", renamed("^shared", "lm_head")),
        ("MobileBertForSequenceClassification", renamed("^(?!classifier)", "mobilebert.")),
        ("ViTModel", plus("vit.embeddings.mask_token")),
    ],
)
def test_a_checkpoint_loads_in_each_of_its_forms(tmp_path, architecture, edit):
    original = save(tmp_path, architecture, edit)
    assert_same_weights(from_pretrained(tmp_path), original)


def test_half_precision_weights_are_widened(tmp_path):
    original = save(tmp_path, "BertModel", lambda w: {k: np.float16(x) for k, x in w.items()})
    loaded = from_pretrained(f"hf:{tmp_path}").words.weight.numpy()
    assert loaded.dtype == np.float32
    np.testing.assert_array_equal(loaded, np.float16(original.words.weight.numpy()))


def shard(folder, **misplaced):
    weights = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    places = {name: f"part{index % 2}.safetensors" for index, name in enumerate(weights)}
    for file in set(places.values()):
        save_file({k: x for k, x in weights.items() if places[k] == file}, folder / file)
    index = {"weight_map": places | misplaced}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def test_shards_are_joined(tmp_path):
    original = save(tmp_path, "AlbertModel")
    shard(tmp_path)
    assert_same_weights(from_pretrained(tmp_path), original)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("part0.safetensors", "puts lost in part0.safetensors, which lacks it"),
        ("part9.safetensors", "has no part9.safetensors"),
        ("../part0.safetensors", "to a file beside it"),
    ],
)
def test_a_wrong_index_is_refused(tmp_path, file, message):
    save(tmp_path, "BertModel")
    shard(tmp_path, lost=file)
    with pytest.raises(Error, match=message):
        from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("architecture", "edit", "message"),
    [
        ("BertModel", without(QUERY), f"missing weights: {QUERY}$"),
        ("BertModel", plus(QUERY), rf"wrong shape: {QUERY} is \(3,\), not \(16, 16\)"),
        ("BertModel", plus(QUERY, np.zeros((16, 16), np.int8)), f"wrong dtype: {QUERY} is int8"),
        ("BertModel", plus(f"bert.{QUERY}"), f"two different values for {QUERY}"),
        ("BertModel", plus("encoder.layer.1.output.dense.bias"), "unexpected weights: encoder"),
        ("BertForQuestionAnswering", without("qa_outputs.bias"), "missing weights: qa_outputs"),
        ("ViTModel", plus("layers.1.mlp.fc1.bias"), "unexpected weights: encoder.layer.1"),
        ("BartModel", without("shared.weight"), "missing weights: shared.weight"),
        ("BartModel", plus("decoder.embed_tokens.weight"), "must be tied, but they differ"),
    ],
)
def test_wrong_weights_are_refused_by_name(tmp_path, architecture, edit, message):
    save(tmp_path, architecture, edit)
    with pytest.raises(Error, match=message):
        from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("architecture", "changes", "message"),
    [
        ("BertModel", {"model_type": "gpt2"}, 'unknown architecture: .*"gpt2".*albert, bart'),
        ("BertModel", {"model_type": None}, "unknown architecture: .*model_type null"),
        ("BertLMHeadModel", {}, r'unknown architecture \["BertLMHeadModel"\]: .* BertModel'),
        ("BertModel", {"architectures": ["RobertaModel"]}, "unknown architecture .*RobertaModel"),
        ("BertModel", {"position_embedding_type": "relative_key"}, 'type: "relative_key" is not'),
        ("RobertaModel", {"is_decoder": True}, "is_decoder: true is not implemented"),
        ("BertModel", {"pruned_heads": {"0": [1]}}, "pruned_heads"),
        ("BartModel", {"normalize_before": True}, "normalize_before"),
        ("BartModel", {"tie_word_embeddings": False}, "tie_word_embeddings"),
        ("DistilBertModel", {"activation": "mish"}, 'activation is "mish", not one of gelu'),
        ("DistilBertModel", {"n_heads": 3}, "n_heads is 3, not a divisor of the hidden size"),
        ("BartModel", {"d_model": "16"}, 'd_model is "16", not a whole number'),
        ("BertModel", {"vocab_size": 0}, "vocab_size is 0, not a whole number from 1 up"),
        ("BertModel", {"per_layer_config": {"0": {"hidden_act": "relu"}}}, "per_layer_config"),
        ("DistilBertModel", {"num_attention_heads": 4}, "n_heads is 2 but its num_attention_heads"),
        ("AlbertModel", {"num_hidden_groups": 1000, "inner_group_num": 1000}, "1,000,000 layers"),
        ("AlbertModel", {"num_hidden_layers": 501, "inner_group_num": 2}, "1,002 layers"),
        ("BertModel", {"hidden_size": 2**30}, "weights are too many for this machine's memory"),
        ("BertModel", {"layer_norm_eps": -1}, "layer_norm_eps is -1"),
        ("RobertaModel", {"pad_token_id": None}, "pad_token_id is null, not a token id below 50"),
        ("MobileBertModel", {"num_attention_heads": 16}, "not a divisor of the hidden size, 8"),
        ("MobileBertModel", {"true_hidden_size": 16}, "true_hidden_size is 16, not 8"),
        ("MobileBertModel", {"key_query_shared_bottleneck": False}, "bottleneck is false, not"),
        ("MobileBertModel", {"trigram_input": "no"}, 'input is "no", not true or false'),
        ("MobileBertModel", {"num_feedforward_networks": 10**6}, "not at most 1,000"),
        ("MobileBertModel", {"normalization_type": "rms"}, "not one of no_norm, layer_norm"),
        ("ViTModel", {"image_size": [12]}, r"image_size is \[12\], not a whole number"),
        ("ViTModel", {"patch_size": [4, 13]}, "not within the image, 12x12"),
        ("ViTModel", {"head_dim": 4}, "head_dim is 4, not 8"),
        ("ViTForMaskedImageModeling", {}, "unknown architecture"),
    ],
)
def test_a_wrong_config_is_refused_by_name(architecture, changes, message):
    with pytest.raises(Error, match=message):
        from_config(config(architecture, **changes))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "has no config.json"),
        ("{", "is not valid JSON"),
        ("[]", "does not hold a JSON object"),
        ('{"model_type": "bert"}', "has no model.safetensors$"),
    ],
)
def test_an_incomplete_folder_is_refused(tmp_path, text, message):
    if text is not None:
        (tmp_path / "config.json").write_text(text)
    with pytest.raises(Error, match=message):
        from_pretrained(tmp_path)


@pytest.mark.parametrize("source", ["", "./absent", "a/b/c", "/absent", __file__])
def test_a_mistyped_path_is_not_looked_up(source):
    with pytest.raises(Error, match="is neither a folder nor the name of a Hugging Face repo"):
        from_pretrained(source)


def test_a_repo_out_of_reach_is_named():
    with pytest.raises(Error, match=r"'nobody/nothing' .* did not give its config\.json"):
        from_pretrained("nobody/nothing")


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_the_shapes_that_are_checked_are_the_modules(family):
    for head in family.heads:
        module = from_config(config(family.class_prefix + head, num_labels=5))
        shapes = {name: tuple(x.shape) for name, x in module.state_dict().items()}
        assert weight_shapes(module.config) == shapes


def test_a_huge_config_is_checked_before_it_is_built(tmp_path, cli):
    save(tmp_path, "BartModel", d_model=2**30, vocab_size=2**31 - 1, encoder_layers=1000)
    ended = cli(f"run hf:{tmp_path}")
    assert ended.status == 2
    assert "error: missing weights: encoder.layers.1." in ended.stderr


def test_berts_name_for_the_activation_is_ignored_elsewhere():
    assert from_config(config("DistilBertModel", hidden_act="relu")).config.activation == "gelu"


@pytest.mark.parametrize("name", ["tuned.safetensors", "tuned.safetensors.index.json"])
def test_the_weights_that_the_config_names_are_read(tmp_path, name):
    original = save(tmp_path, "BertModel", transformers_weights=name)
    stale = {k: x * 2 for k, x in load_file(tmp_path / "model.safetensors").items()}
    if name.endswith(".json"):
        shard(tmp_path)
    (tmp_path / name.replace("tuned", "model")).rename(tmp_path / name)
    save_file(stale, tmp_path / "model.safetensors")
    assert_same_weights(from_pretrained(tmp_path), original)
    np.testing.assert_array_equal(read_weights(str(tmp_path))[QUERY], stale[QUERY] / 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transformers_weights": "absent.safetensors"}, "has no absent.safetensors"),
        ({"transformers_weights": "../model.safetensors"}, "transformers_weights is .* inside"),
        ({"transformers_weights": "adapter_model.bin"}, "not a .safetensors"),
        ({"configuration_files": ["config.4.0.0.json"]}, "has configuration_files"),
    ],
)
def test_a_config_that_points_elsewhere_is_refused(tmp_path, changes, message):
    save(tmp_path, "BertModel", **changes)
    with pytest.raises(Error, match=message):
        from_pretrained(tmp_path)


@pytest.mark.parametrize("read", [from_pretrained, read_weights])
def test_an_adapter_is_refused_with_or_without_a_config(tmp_path, read):
    save(tmp_path, "BertModel")
    (tmp_path / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    for _ in range(2):
        with pytest.raises(Error, match=r"adapter_config\.json.*merge_and_unload"):
            read(str(tmp_path))
        (tmp_path / "config.json").unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("name", "message"), [(QUERY, "two different values"), (f"{QUERY}_a", "unexpected weights")]
)
def test_what_a_shard_holds_beyond_its_index_counts(tmp_path, name, message):
    save(tmp_path, "BertModel")
    shard(tmp_path)
    for file in tmp_path.glob("part*"):
        save_file({name: SPARE} | load_file(file), file)
    with pytest.raises(Error, match=message):
        from_pretrained(tmp_path)


@pytest.mark.parametrize(
    "edit",
    [
        renamed("decoder.bias", "bias"),
        renamed("embeddings.word_embeddings", "cls.predictions.decoder"),
        plus("cls.predictions.bias", np.zeros(50, np.float32)),
    ],
)
def test_the_masked_lm_head_is_loaded_only_when_asked_for(tmp_path, edit):
    original = save(tmp_path, "BertForMaskedLM", edit, head="masked-lm")
    assert_same_weights(from_pretrained(tmp_path, head="masked-lm"), original)
    assert_same_weights(from_pretrained(f"hf:{tmp_path}:masked-lm"), original)
    save(tmp_path, "BertForMaskedLM", head="masked-lm")
    assert not any("masked_lm" in name for name in from_pretrained(tmp_path).state_dict())


@pytest.mark.parametrize(
    ("architecture", "edit", "head", "message"),
    [
        ("BertModel", dict, "masked-lm", "missing weights: cls.predictions"),
        ("RobertaModel", plus("lm_head.decoder.weight"), "masked-lm", "must be tied, but they"),
        ("ViTModel", dict, "masked-lm", "ViT has no masked-lm head"),
        ("BertModel", dict, "mlm", "masked-lm"),
    ],
)
def test_a_head_that_is_not_there_is_refused(tmp_path, architecture, edit, head, message):
    save(tmp_path, architecture, edit)
    with pytest.raises(Error, match=message):
        from_pretrained(tmp_path, head=head)
    with pytest.raises(Error, match=message):
        from_pretrained(f"{tmp_path}:{head}")
