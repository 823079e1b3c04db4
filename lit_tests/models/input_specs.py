# What --input and --expect accept, and the random values that fill a shape.
# RUN: %pytest %s

import numpy as np
import pytest

from oneflow_iree.models.inputs import input_array, one_for_each_array
from oneflow_iree.support.errors import Error


def array(spec, seed=0):
    return input_array(str(spec), np.random.default_rng(seed))


@pytest.mark.parametrize(
    ("spec", "shape", "dtype"),
    [
        ("1x3x4x5", (1, 3, 4, 5), "float32"),
        ("1,3,4,5", (1, 3, 4, 5), "float32"),
        ("1, 3", (1, 3), "float32"),
        ("7", (7,), "float32"),
        ("2x0x3", (2, 0, 3), "float32"),
        ("2x8xi64", (2, 8), "int64"),
        ("2x8:int64", (2, 8), "int64"),
        ("2,8:f16", (2, 8), "float16"),
        ("3xui8", (3,), "uint8"),
        ("3xi1", (3,), "bool"),
        ("scalar", (), "float32"),
        ("scalar:int32", (), "int32"),
        ("f64", (), "float64"),
        ("1X3X4X4", (1, 3, 4, 4), "float32"),
        ("(1, 3, 4, 4)", (1, 3, 4, 4), "float32"),
        ("[1,3,4,4]", (1, 3, 4, 4), "float32"),
        (" 1 x 3\r", (1, 3), "float32"),
        ("2\N{MULTIPLICATION SIGN}3", (2, 3), "float32"),
        ("(3,)", (3,), "float32"),
        ("()", (), "float32"),
        ("2x8:INT64", (2, 8), "int64"),
        ("[2, 8]: flow.long", (2, 8), "int64"),
        ("1,100xi32", (1, 100), "int32"),
        ("oneflow.Size([2, 0])", (2, 0), "float32"),
        ("tensor<2x3xf16>", (2, 3), "float16"),
    ],
)
def test_shapes(spec, shape, dtype):
    made = array(spec)
    assert (type(made), made.shape, made.dtype) == (np.ndarray, shape, dtype)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        *(
            (spec, "cannot understand the input")
            for spec in ("", "1x", "-1x3", "?x3", "1.5", "x.png")
        ),
        ("224 224", "cannot understand the input"),
        ("(1, 3]", "cannot understand the input"),
        *((spec, "sizes or thousands") for spec in ("1,000x3", "3x1,500", "1,024", "(2, 1,000)")),
        ("2x3xf33", "unknown dtype 'f33': choose from float32"),
        ("2:complex64", "unknown dtype 'complex64'"),
        ("99999x99999x99999", "too large for this machine's memory"),
        ("x".join("1" * 80), "cannot make the input"),
        ("absent.npy", "cannot read absent.npy: No such file"),
    ],
)
def test_bad_specs(spec, message):
    with pytest.raises(Error, match=message):
        array(spec)


def test_the_seed_decides_the_values():
    assert np.array_equal(array("4x4", seed=1), array("4x4", seed=1))
    assert not np.array_equal(array("4x4", seed=1), array("4x4", seed=2))


def test_floats_survive_pooling():
    means = [array("224x224", seed).mean() for seed in range(20)]
    assert np.std(means) > 0.1  # Noise alone gives 1 / 224.


def test_integers_are_small_indices():
    assert set(array("1000xi64")) == set(range(8))


@pytest.mark.parametrize(
    "saved",
    [
        np.arange(6, dtype=">f4").reshape(2, 3),
        np.asfortranarray(np.arange(6).reshape(2, 3)),
        np.array(True),
    ],
)
def test_npy_files_come_back_in_native_form(tmp_path, saved):
    np.save(tmp_path / "é x.npy", saved)
    read = array(tmp_path / "é x.npy")
    assert (read.tolist(), read.dtype.name) == (saved.tolist(), saved.dtype.name)
    assert read.dtype.isnative
    assert read.flags.c_contiguous


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (np.array([{}], object), "not a .npy file of numbers: Object arrays cannot be loaded"),
        (np.array([1j]), "holds complex128, which is not one of"),
    ],
)
def test_npy_files_of_other_things(tmp_path, saved, message):
    np.save(tmp_path / "x.npy", saved)
    with pytest.raises(Error, match=message):
        array(tmp_path / "x.npy")


def test_every_truncation_of_a_npy_file_is_refused(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.ones(3))
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(Error, match=r"not a \.npy file"):
            array(path)


@pytest.mark.parametrize(
    ("name", "save"), [("X.NPY", np.save), ("x.npz", np.savez), ("a:b.Npz", np.savez_compressed)]
)
def test_files_as_people_name_them(tmp_path, name, save):
    with (tmp_path / name).open("wb") as file:
        save(file, np.arange(3))
    assert array(f" {tmp_path / name}\r").tolist() == [0, 1, 2]


def test_the_arrays_of_a_npz_file_are_ordered_by_their_names_or_refused(tmp_path):
    path = tmp_path / "x.npz"

    def values(*parameters):
        return [array(spec).item() for spec in one_for_each_array([path], parameters)]

    np.savez(path, *range(12))
    assert values() == list(range(12))
    np.savez(path, mask=1, ids=0)
    assert values("ids", "mask", "types") == [0, 1]
    assert array(f"{path}:mask") == 1
    with pytest.raises(Error, match=r"holds mask, ids, in no known order: .*x\.npz:mask"):
        values("x", "mask")
    with pytest.raises(Error, match="holds mask, ids, but not types"):
        array(f"{path}:types")


def test_a_npz_file_that_is_pickled_or_cut_short(tmp_path):
    path = tmp_path / "x.npz"
    np.savez(path, np.array([{}], object))
    with pytest.raises(Error, match="Object arrays cannot be loaded"):
        array(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(Error, match=r"not a whole \.npz file"):
        array(path)
