# REQUIRES: slow
# RUN: %pytest %s
"""Each of our readers, given a damaged sample, gives a value or an `Error`, and nothing else."""

import io
import json
import re
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

import oneflow_iree as ofi
from oneflow_iree.bench.results import changes_since, read_results
from oneflow_iree.compiler.arguments import Signature
from oneflow_iree.compiler.specialization import stored_graph
from oneflow_iree.ir.parser import parse_graphs
from oneflow_iree.ir.sizes import parse_extent
from oneflow_iree.ir.stored import read_stored
from oneflow_iree.models.inputs import input_array
from oneflow_iree.models.repositories import read_json
from oneflow_iree.models.transformers.config import parse_config
from oneflow_iree.models.transformers.families import FAMILIES
from oneflow_iree.models.weight_files import read_weights
from oneflow_iree.runtime.bundle import Bundle
from oneflow_iree.runtime.devices import find_device
from oneflow_iree.testing.expected_failures import ListedFailures
from oneflow_iree.toolchain.pins import read_pins

TESTS = Path(__file__).parents[1]
BUNDLE = (TESTS / "runtime/Inputs/format_1.ofi").read_bytes()
MLIR = (TESTS / "quantization/Inputs/two_layers.mlir").read_text()
DEVICES = (TESTS / "devices/Inputs/devices_format_1.toml").read_text()
ADD_WEIGHT = (TESTS / "cli/Inputs/add_weight.mlir").read_text()
SAVED = """module { oneflow.job @g(%x: tensor<3xf32>) -> tensor<3xf32> {
  %i = "oneflow.input"(%x) {op_name = "i", shape = [3 : si64]} : (tensor<3xf32>) -> tensor<3xf32>
  %w = "oneflow.variable"() {op_name = "w", shape = [3 : si64]} : () -> tensor<3xf32>
  %y = "oneflow.add_n2"(%i, %w) {op_name = "y"} : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  %o = "oneflow.output"(%y) {op_name = "o"} : (tensor<3xf32>) -> tensor<3xf32>
  oneflow.return %o : tensor<3xf32>
} }"""
FAILURES = """[[failures]]
when = "vulkan"
stage = "run"
reason = "a sample"
cases.file = ["one"]
"""
JSON_READERS = {
    "toolchain/Inputs/pins_format_1.json": lambda x: [p.llvm_name for p in read_pins(x).toolchains],
    "quantization/Inputs/table_format_1.json": ofi.CalibrationTable.load,
    "bench/Inputs/results_format_1.json": lambda x: changes_since(read_results(x), read_results(x)),
}
TOKEN = re.compile(r'"[^"\n]*"|[\w.%]+|\s+|.')
ODD_VALUES = [None, True, -1, 0, 2**70, 1e999, "", "x", [], [[]], ["x"], {}, {"": 1}]
ODD_TOKENS = ["", "0", "-1", "9" * 30, "1e999", '""', '"\\00"', "[]", "{}", "true", "i7", "?", "é"]
ODD_TOKENS += ['"\\E9"', '"../x"']

seeded = settings(max_examples=150, derandomize=True, database=None, deadline=None)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "file"


def with_other_tokens(data, text):
    tokens = TOKEN.findall(text)
    for _ in range(data.draw(st.integers(1, 2))):
        place = data.draw(st.sampled_from([i for i, x in enumerate(tokens) if x.strip()]))
        tokens[place] = data.draw(st.sampled_from(ODD_TOKENS) | st.sampled_from(tokens))
    return "".join(tokens)


def with_each_odd_value(text):
    """In each field in turn, and also without that field. A list's first item stands for all."""

    def places(node):
        for key in list(node) if isinstance(node, dict) else range(min(len(node), 1)):
            yield node, key
            yield from places(node[key]) if isinstance(node[key], dict | list) else ()

    content = json.loads(text)
    for node, key in list(places(content)):
        usual = node.copy()
        for node[key] in ODD_VALUES:
            yield json.dumps(content)
        del node[key]
        yield json.dumps(content)
        node.clear()
        (node.update if isinstance(node, dict) else node.extend)(usual)


def bundle_with_manifest(change):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(BUNDLE)) as old, zipfile.ZipFile(result, "w") as new:
        for name in old.namelist():
            new.writestr(
                name, change(old.read(name)) if name == "manifest.json" else old.read(name)
            )
    return result.getvalue()


def content_of(path):
    bundle = Bundle(path)
    return [
        (
            str(Signature(x.inputs, (graph := stored_graph(bundle, x)).input_types)),
            x.outputs.fill([0] * len(graph.outputs)),
            graph.text(weights=True),
            x.binary,
        )
        for x in bundle.specializations()
    ]


@seeded
@given(st.data())
def test_mlir(data):
    with suppress(ofi.Error):
        for program in parse_graphs(with_other_tokens(data, MLIR), "f.mlir"):
            assert parse_graphs(program.text(), "again.mlir")[0].text() == program.text()


@pytest.mark.parametrize("sample", JSON_READERS)
def test_json(file, sample):
    for text in with_each_odd_value((TESTS / sample).read_text()):
        file.write_text(text)
        with suppress(ofi.Error):
            JSON_READERS[sample](file)


@seeded
@given(data=st.data())
def test_devices(file, data):
    file.write_text(with_other_tokens(data, DEVICES))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONEFLOW_IREE_DEVICES", str(file))
        for name in re.findall(r"\[devices\.(.*)\]", DEVICES):
            with suppress(ofi.Error):
                assert find_device(name).name == name


@seeded
@given(data=st.data())
def test_expected_failures(file, data):
    file.touch()
    file.with_name("expected_failures.toml").write_text(with_other_tokens(data, FAILURES))
    with suppress(ofi.Error):
        listed = ListedFailures(file)
        listed.check_names(["one"])
        assert listed.failure_of("one", features=[]) is None


@seeded
@given(data=st.data())
def test_a_saved_graph(file, data):
    (folder := file.with_name("saved")).joinpath("w").mkdir(parents=True, exist_ok=True)
    (folder / "model.mlir").write_text(with_other_tokens(data, SAVED))
    (folder / "w/out").write_bytes(bytes(data.draw(st.sampled_from([12, 12, 12, 0, 13]))))
    with suppress(ofi.Error):
        assert all(x.nbytes for x in read_stored(folder).weights.values())


@pytest.mark.parametrize("family", FAMILIES)
def test_a_transformers_config(file, family):
    config = {"model_type": family, "architectures": [], **FAMILIES[family].defaults}
    file.write_bytes(b"\xef\xbb\xbf" + json.dumps(config, indent=1).replace("\n", "\r\n").encode())
    assert parse_config(read_json(file)) == parse_config({"model_type": family})
    for text in with_each_odd_value(json.dumps(config)):
        with suppress(ofi.Error):
            assert parse_config(json.loads(text)).hidden_size > 0


def test_an_index_of_shards(tmp_path):
    save_file({"w": np.ones(2)}, tmp_path / "part")
    index = json.dumps({"weight_map": {"w": "part"}})
    for text in [*with_each_odd_value(index), index.replace("part", "../part"), index]:
        (tmp_path / "model.safetensors.index.json").write_text(text)
        with suppress(ofi.Error):
            weights = read_weights(str(tmp_path))
    assert weights["w"].tolist() == [1, 1]


@pytest.mark.parametrize("name", ['"w"', '"oneflow.broadcast_add"', "op_name", "main"])
def test_a_name_that_is_not_utf8(name):
    with pytest.raises(ofi.Error, match=r"f\.mlir:\d: a string's escapes are not UTF-8"):
        parse_graphs(ADD_WEIGHT.replace(name, r'"caf\E9"'), "f.mlir")


def test_escapes_that_are_utf8():
    (program,) = parse_graphs(ADD_WEIGHT.replace('"w"', r'"\C3\A9\\E9"'), "f.mlir")
    assert list(program.weights) == ["é\\E9"]


@seeded
@given(st.text("0123x,:if scalr-", max_size=6), st.text("ab01+-*/() .", max_size=10))
def test_shapes_and_formulas(shape, formula):
    with suppress(ofi.Error):
        assert isinstance(input_array(shape, np.random.default_rng(0)), np.ndarray)
    with suppress(ofi.Error):
        assert parse_extent(str(parse_extent(formula))) == parse_extent(formula)


def test_a_bundles_manifest(file):
    for text in with_each_odd_value(zipfile.ZipFile(io.BytesIO(BUNDLE)).read("manifest.json")):
        file.write_bytes(bundle_with_manifest(lambda _, text=text: text))
        with suppress(ofi.Error):
            assert content_of(file)


@seeded
@given(st.integers(0, len(BUNDLE) - 1) | st.integers(-500, -1), st.integers(1, 255))
def test_an_altered_bundle_is_refused_or_means_the_same(file, place, change):
    altered = bytearray(BUNDLE)
    altered[place] ^= change
    file.write_bytes(altered)
    with suppress(ofi.Error):
        assert content_of(file) == content_of(TESTS / "runtime/Inputs/format_1.ofi")


@seeded
@given(st.integers(0, len(BUNDLE) - 1))
def test_a_truncated_bundle_is_refused(file, length):
    file.write_bytes(BUNDLE[:length])
    with pytest.raises(ofi.Error, match="is not a bundle, or is damaged"):
        ofi.load(file)


def test_a_bundle_names_no_file_outside_itself(file):
    file.write_bytes(bundle_with_manifest(lambda text: text.replace(b'"weights/', b'"../')))
    with pytest.raises(ofi.Error, match=r"no item named '\.\./"):
        ofi.load(file)


@pytest.mark.parametrize("sample", JSON_READERS)
def test_json_as_an_editor_on_windows_saves_it_and_json_without_end(file, sample):
    file.write_bytes(b"\xef\xbb\xbf" + (TESTS / sample).read_bytes().replace(b"\n", b"\r\n"))
    JSON_READERS[sample](file)
    file.write_text("[" * 100_000)
    with pytest.raises(ofi.Error, match="recursion"):
        JSON_READERS[sample](file)


@pytest.mark.parametrize("opening", ["[", "{a = ", "tuple<"])
def test_mlir_that_would_overflow_the_parsers_stack(opening):
    with pytest.raises(ofi.Error, match=r"f\.mlir:2: brackets are nested more than 100 deep"):
        parse_graphs("// [[[\n#x = " + opening * 100_000, "f.mlir")


def test_a_value_that_no_memory_holds():
    text = re.sub(r"dense<.*?> : tensor<3x3", "dense<1.0> : tensor<9999999x9999999", MLIR)
    with pytest.raises(ofi.Error, match="too large for this machine's memory"):
        parse_graphs(text, "f.mlir")
