# What the inputs mean in eager: defaults, padding, layouts, and those that are refused.
# REQUIRES: oneflow
# RUN: %pytest %s

import numpy as np
import oneflow as flow
import pytest
from tiny import LONGEST, VOCABULARY, batch, config, images

import oneflow_iree as ofi
from oneflow_iree.models.transformers import from_config

FAMILIES = ("Albert", "Bart", "Bert", "DistilBert", "Electra", "Roberta")
ids, mask, types = batch()


def run(architecture, *arrays, time_major=False):
    module = from_config(config(architecture), time_major=time_major)
    return np.array([x.numpy() for x in module(*map(flow.tensor, arrays))])


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_padding_changes_nothing_and_absent_inputs_mean_none(family):
    name = f"{family}ForSequenceClassification"
    padded, alone = run(name, ids, mask, types * 0)[1], run(name, ids[1:2, :4])[0]
    assert_close(padded, alone)
    assert not np.allclose(run(name, ids)[1], alone, atol=1e-3)


@pytest.mark.parametrize(
    ("architecture", "axes"),
    [
        ("RobertaModel", (1, 0, 2)),
        ("BartForQuestionAnswering", (0, 2, 1)),
        ("BertForSequenceClassification", (0, 1)),
    ],
)
def test_time_major_is_the_transpose(architecture, axes):
    transposed = run(architecture, ids.T.copy(), mask.T.copy(), types.T.copy(), time_major=True)
    assert_close(transposed.transpose(axes), run(architecture, ids, mask, types))


def test_a_deep_mobilebert_with_random_weights_keeps_its_scale():
    module = from_config(config("MobileBertModel", num_hidden_layers=24))
    first, second = (module(flow.tensor(ids)).numpy() for _ in range(2))
    assert 0.3 < first.std() < 3
    np.testing.assert_array_equal(first, second)


def test_the_decoder_cannot_see_ahead():
    target = ids[:, :4].copy()
    before = run("BartModel", ids, mask, types, target)
    target[:, 2] = 9
    after = run("BartModel", ids, mask, types, target)
    assert_close(after[:, :2], before[:, :2])
    assert not np.allclose(after[:, 3], before[:, 3], atol=1e-3)


def test_bart_classifies_a_row_without_an_end_by_its_last_token():
    name, endless = "BartForSequenceClassification", np.where(ids == 2, 9, ids)
    module = from_config(config(name, eos_token_id=9))
    expected = module(flow.tensor(endless), flow.tensor(mask)).numpy()
    assert_close(run(name, endless, mask), expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_row_of_padding_alone_is_finite(family):
    assert np.isfinite(run(f"{family}Model", *batch((7, 0, 5)))).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_position_table_is_a_limit(family):
    longest = LONGEST - 2 * (family == "Roberta")
    tokens = np.full((1, longest + 1), 5)
    assert run(f"{family}Model", tokens[:, 1:]).shape == (1, longest, 16)
    message = f"{longest + 1} tokens in a sequence, but the position table allows at most {longest}"
    with pytest.raises(ofi.Error, match=message):
        run(f"{family}Model", tokens.T.copy(), time_major=True)
    with pytest.raises(ofi.Error, match=message):
        ofi.compile(from_config(config(f"{family}Model")), tokens)


@pytest.mark.parametrize(
    ("architecture", "arrays", "message"),
    [
        ("BertModel", [ids * 0 + VOCABULARY], "input_ids holds 50, which is out of the range 0 to"),
        ("BertModel", [ids * 0 - 1], "input_ids holds -1"),
        ("BertModel", [ids, mask, types * 2], "token_type_ids holds 2"),
        ("BartModel", [ids, mask, types, ids + 50], "decoder_input_ids holds"),
        ("BertModel", [np.float32(ids)], "input_ids must be int64 or int32, not float32"),
        ("BertModel", [ids[0]], r"input_ids must be \[batch, sequence\] .* but is \(7,\)"),
        ("BertModel", [ids[:, :0]], "not empty"),
        ("BertModel", [ids, mask[:1]], r"attention_mask is \(1, 7\), which does not fit input_ids"),
        ("BertModel", [ids, mask, types, ids], "BertModel has no decoder"),
        ("BartModel", [ids, mask, types, ids[:2]], "decoder_input_ids .* does not fit input_ids"),
        ("BartModel", [ids, mask, types, ids[:, :3], mask], "does not fit decoder_input_ids"),
        ("BartModel", [ids, mask, types, np.full((3, 41), 5)], "decoder_input_ids has 41 tokens"),
        ("BartForSequenceClassification", [ids, mask, types, ids[:, :3]], "does not fit input_ids"),
        ("ViTModel", [images(1, 3, 13, 12)], r"must be \[batch, 3, 12, 12\], but is \(1, 3, 13"),
        ("ViTModel", [images(3, 12, 12)], r"must be \[batch, 3, 12, 12\]"),
        ("ViTModel", [images(0, 3, 12, 12)], "must not be empty"),
        ("ViTModel", [np.ones((1, 3, 12, 12), np.uint8)], "must be floats, .* not uint8"),
    ],
)
def test_wrong_inputs_are_refused(architecture, arrays, message):
    with pytest.raises(ofi.Error, match=message):
        run(architecture, *arrays)
