# hf: models on the command line: their sample inputs, and one bundle for any batch and length.
# REQUIRES: oneflow
# RUN: %pytest %s

from pathlib import Path

import numpy as np
import oneflow as flow
import pytest
from saved import save
from tiny import VOCABULARY, batch

from oneflow_iree import Error
from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
from oneflow_iree.models.resolve import resolve

BATCH_MAJOR = {0: "batch", 1: "seq"}


@pytest.mark.parametrize(
    ("specs", "shape"), [((), (2, 32)), (["3x37"], (3, 37)), (["1x9xi64"] * 3, (1, 9))]
)
def test_shapes_give_a_valid_padded_batch(tmp_path, specs, shape):
    save(tmp_path, "BertModel", bos_token_id=3, eos_token_id=4)
    model = resolve(f"hf:{tmp_path}", specs)
    ids, mask, types = model.inputs
    assert {(x.shape, x.dtype.name) for x in model.inputs} == {(shape, "int64")}
    assert ids.min() >= 0
    assert 7 < ids.max() < VOCABULARY
    np.testing.assert_array_equal(mask, ids != 1)
    assert (np.diff(mask) <= 0).all()
    assert mask[-1, -1] == 0
    assert (ids[:, 0] == 3).all()
    assert (ids[np.arange(len(ids)), mask.sum(1) - 1] == 4).all()
    assert set(types.flat) == {0, 1}
    assert model.axes == dict.fromkeys(range(3), BATCH_MAJOR)


def test_a_model_without_types_gets_none_and_time_major_is_the_transpose(tmp_path):
    save(tmp_path, "DistilBertModel")
    usual, transposed = resolve(str(tmp_path)), resolve(str(tmp_path), time_major=True)
    assert [x.shape for x in transposed.inputs] == [(32, 2)] * 2
    np.testing.assert_array_equal(transposed.inputs[1].T, transposed.inputs[0].T != 1)
    assert (usual.axes[1], transposed.axes[1]) == (BATCH_MAJOR, {0: "seq", 1: "batch"})
    assert transposed.program(*map(flow.tensor, transposed.inputs)).shape == (32, 2, 16)


def test_drawn_inputs_follow_those_from_files(tmp_path):
    save(tmp_path, "BartModel")
    ids, mask, _ = batch()
    np.save(tmp_path / "ids.npy", ids)
    np.save(tmp_path / "mask.npy", mask)
    model = resolve(str(tmp_path), [f"{tmp_path}/ids.npy", "3x7xi1", "3x7", "3x5", "3x5"])
    np.testing.assert_array_equal(model.inputs[1], mask == 1, strict=True)
    np.testing.assert_array_equal(model.inputs[4], model.inputs[3] != 1)
    assert model.axes[3] == {0: "batch", 1: "decoder_seq"}
    drawn, _ = resolve(str(tmp_path), ["3x7", f"{tmp_path}/mask.npy"]).inputs
    np.testing.assert_array_equal(drawn != 1, mask)


def test_weights_replace_the_checkpoint_and_a_dropped_head_is_noted(tmp_path):
    save(tmp_path / "a", "BertForMaskedLM", lambda weights: {})
    original = save(tmp_path / "b", "BertModel")
    flow.save(original.state_dict(), str(tmp_path / "c"))
    for source in "bc":
        model = resolve(f"hf:{tmp_path}/a", weights=str(tmp_path / source))
        assert flow.equal(model.program.words.weight, original.words.weight)
        assert "BertForMaskedLM's head is left out" in model.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--input 1x41", "the position table allows at most 40"),
        ("--input 2x8xf32", "input_ids must be int64 or int32"),
        ("--input 8", "input_ids must be [batch, sequence]"),
        ("--input 2x8 --input 2x9", "attention_mask is (2, 9), which does not fit"),
        ("--input 1x2 " * 4, "BertModel takes at most 3 inputs: input_ids, attention_mask"),
        ("--input large.npy", "input_ids holds 50"),
    ],
)
def test_wrong_inputs_are_bad_usage(cli, options, message):
    save(Path("bert"), "BertModel")
    np.save("large.npy", [[3, VOCABULARY]])
    ended = cli(f"verify hf:bert {options}")
    assert (ended.status, message in ended.stderr) == (2, True), ended.stderr


def test_a_suffix_asks_for_the_masked_lm_head(tmp_path):
    save(tmp_path, "BertForMaskedLM", head="masked-lm")
    for suffix, width, notes in [("", 16, 1), (":masked-lm", VOCABULARY, 0)]:
        model = resolve(f"hf:{tmp_path}{suffix}")
        assert model.program(*map(flow.tensor, model.inputs)).shape == (2, 32, width)
        assert len(model.notes) == notes


def test_vit_gets_one_image_and_a_free_batch(tmp_path):
    save(tmp_path, "ViTForImageClassification")
    model = resolve(f"hf:{tmp_path}")
    assert [(x.shape, x.dtype.name) for x in model.inputs] == [((1, 3, 12, 12), "float32")]
    assert (model.axes, model.notes) == ({0: {0: "batch"}}, ())
    with pytest.raises(Error, match="takes one input: pixel_values"):
        resolve(f"hf:{tmp_path}", ["1x3x12x12"] * 2)
    with pytest.raises(Error, match="has no time-major layout"):
        resolve(f"hf:{tmp_path}", time_major=True)


def test_a_saved_graph_with_a_config_is_still_a_graph(cli):
    save(Path("graph"), "BertModel")
    Path("graph/model.mlir").write_text("not a program")
    assert "model.mlir" in cli("run graph").stderr


def test_time_major_is_for_transformers_alone(cli):
    save(Path("bert"), "BertModel")
    assert "41 tokens in a sequence" in cli("run hf:bert --time-major --input 41x2").stderr
    assert "--time-major is for hf: models" in cli("run flowvision:alexnet --time-major").stderr


def test_one_bundle_serves_any_size_and_refuses_what_the_model_would(cli):
    module = save(Path("bert"), "BertModel")
    assert cli("compile bert --dynamic -o bert.ofi").status == 0

    def run(*arrays):
        for index, array in enumerate(arrays):
            np.save(f"{index}.npy", array)
        return cli("run bert.ofi --input 0.npy --input 1.npy --input 2.npy --save-outputs .")

    for lengths in [(1,), (40, 3, 0)]:
        assert run(*batch(lengths)).status == 0
        expected = module(*map(flow.tensor, batch(lengths))).numpy()
        assert compare(np.load("output0.npy"), expected, MODEL_TOLERANCE).ok

    ids, mask, types = batch()
    for ended, message in [
        (cli("run bert.ofi"), "whose sizes are dynamic: give one --input for each"),
        (run(*batch((41,))), "40"),
        (run(ids, mask[:, 1:], types), "seq"),
        (run(np.where(mask, ids, VOCABULARY), mask, types), "out of range"),
        (run(np.where(mask, ids, -1), mask, types), "out of range"),
        (run(ids, mask, types * 2), "out of range"),
    ]:
        assert ended.status != 0
        assert message in ended.stderr
