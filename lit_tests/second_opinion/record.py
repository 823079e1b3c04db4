# An entry of the record is strict in both directions.
# RUN: %pytest %s


import pytest
from msgspec.structs import replace

from oneflow_iree import Error
from oneflow_iree.testing.second_opinion.disagreements import (
    Cause,
    Disagreement,
    problems,
    read_record,
)

CAUSE = Cause("Division", "It truncates.", ["values"], "OneFlow", {"integers": ["div/*"]})
VALUES = Disagreement("values", "OneFlow", "")


@pytest.mark.parametrize(
    ("findings", "verdicts"),
    [
        ({"div/int8": [VALUES], "add": []}, []),
        ({"div/int8": [VALUES], "add": [VALUES]}, ["UNRECORDED"]),
        ({"div/int8": [VALUES], "div/uint8": []}, ["STALE"]),
        ({"add": []}, ["STALE"]),
        ({"div/int8": [VALUES, Disagreement("dtype", "OneFlow", "")]}, ["UNRECORDED"]),
        ({"div/int8": [Disagreement("values", "PyTorch", "")]}, ["STALE", "UNRECORDED"]),
    ],
)
def test_findings_against_the_record(findings, verdicts):
    by_key = {("integers", name): found for name, found in findings.items()}
    assert [line.split(":")[0] for line in problems([CAUSE], by_key, ["integers"])] == verdicts


@pytest.mark.parametrize(
    ("found", "count"), [([], 0), ([VALUES], 0), ([Disagreement("shape", "OneFlow", "")], 1)]
)
def test_undefined_values_may_agree_but_excuse_nothing_else(found, count):
    cause = replace(CAUSE, follows="neither", is_undefined=True)
    assert len(list(problems([cause], {("integers", "div/0"): found}, ["integers"]))) == count


@pytest.mark.parametrize(
    "text",
    [
        "not toml",
        '[a]\ndiffers = ["values"]\nfollows = "OneFlow"\ncases = {}',
        '[a]\nreason = "b"\ndiffers = ["colour"]\nfollows = "OneFlow"\ncases = {}',
    ],
)
def test_a_bad_record_is_an_error(tmp_path, text):
    (tmp_path / "record.toml").write_text(text)
    with pytest.raises(Error, match=r"record\.toml"):
        read_record(tmp_path / "record.toml")
