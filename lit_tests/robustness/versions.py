# RUN: %pytest %s
"""Each stored format says what is wrong with a version that it cannot read."""

import json
import zipfile
from pathlib import Path

import pytest

import oneflow_iree as ofi
from oneflow_iree.bench.results import read_results
from oneflow_iree.support.files import read_toml
from oneflow_iree.toolchain.pins import read_pins

TESTS = Path(__file__).parents[1]


def bundle(path, version):
    with zipfile.ZipFile(TESTS / "runtime/Inputs/format_1.ofi") as sample:
        manifest = json.loads(sample.read("manifest.json"))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest | {"version": version}))
    ofi.load(path)


def toml(path, version):
    path.write_text(f"format_version = {json.dumps(version)}")
    read_toml(path, 1)


def edited(sample, key, read):
    def attempt(path, version):
        path.write_text(json.dumps(json.loads((TESTS / sample).read_text()) | {key: version}))
        read(path)

    return attempt


@pytest.mark.parametrize(
    "attempt",
    [
        bundle,
        toml,
        edited("quantization/Inputs/table_format_1.json", "version", ofi.CalibrationTable.load),
        edited("bench/Inputs/results_format_1.json", "format_version", read_results),
        edited("toolchain/Inputs/pins_format_1.json", "format_version", read_pins),
    ],
)
@pytest.mark.parametrize(
    ("version", "message"),
    [
        ("1", r"as '1'; it must be a whole number such as \d, without quotes"),
        (0, "as 0; it must be a whole number"),
        (True, "as True; it must be a whole number"),
        (99, "has format version 99, .*; upgrade oneflow-iree"),
    ],
)
def test_a_version_that_cannot_be_read(attempt, version, message, tmp_path):
    with pytest.raises(ofi.Error, match=message):
        attempt(tmp_path / "stored", version)
