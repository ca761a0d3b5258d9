import gc

import numpy as np
import pagelift
import pytest


@pytest.fixture
def table(folder, device):
    """In several batches, which a tensor has to join."""
    return pagelift.read_table(folder, device=device, batch_rows=700, dictionaries=["word"])


def test_numbers_booleans_and_lists(table, rows):
    for name in ["id", "small", "float", "flag"]:
        np.testing.assert_array_equal(table[name], rows[name].to_numpy(), strict=True)
    for name, dtype in [("vector", np.float32), ("pair", np.int64)]:
        np.testing.assert_array_equal(
            table[name], np.array(rows[name].to_pylist(), dtype), strict=True
        )
    assert np.asarray(table["day"])[0] == 18262


def test_a_tensor_shares_memory_and_outlives_its_table(folder):
    table = pagelift.read_table(folder, device="cpu")
    array = np.from_dlpack(table["id"])
    assert array.ctypes.data == table["id"].data.address == np.from_dlpack(table["id"]).ctypes.data
    assert np.from_dlpack(table["id"], copy=True).ctypes.data != array.ctypes.data
    assert not hasattr(table["id"], "__cuda_array_interface__")
    del table
    gc.collect()
    assert array.tolist() == list(range(3000))


def test_nulls_need_a_fill_value(table, rows):
    with pytest.raises(ValueError, match='"maybe" has nulls'):
        np.asarray(table["maybe"])
    np.testing.assert_array_equal(table["maybe"].to_tensor(-1), rows["maybe"].fill_null(-1))
    expected = [[7, 7] if n % 5 == 0 else [n, 7 if n % 3 == 0 else 1] for n in range(3000)]
    assert np.asarray(table["holes"].to_tensor(7)).tolist() == expected
    assert np.isnan(np.asarray(table["point"]["y"].to_tensor(np.nan))).sum() == 273
    for wrong in [0.5, 1 << 40]:
        with pytest.raises(ValueError):
            table["maybe"].to_tensor(wrong)


def test_each_part_is_a_tensor(table, rows):
    is_valid = rows["maybe"].is_valid().to_numpy()
    np.testing.assert_array_equal(table["maybe"].is_valid(), is_valid)
    bits = np.unpackbits(np.asarray(table["maybe"].validity), bitorder="little")
    np.testing.assert_array_equal(bits[:3000], is_valid)
    assert table["id"].validity is None and np.asarray(table["id"].is_valid()).all()

    words = table["word"].dictionary
    text, offsets = bytes(words.data), np.asarray(words.offsets)
    places = np.asarray(table["word"].indices.to_tensor(-1))
    found = [None if n < 0 else text[offsets[n] : offsets[n + 1]].decode() for n in places]
    assert found == rows["word"].to_pylist()

    ragged = rows["ragged"].combine_chunks()
    np.testing.assert_array_equal(table["ragged"].offsets, ragged.offsets)
    np.testing.assert_array_equal(table["ragged"].values, ragged.values)
    assert np.asarray(table["price"].data)[5].tolist() == [5, 0]


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("ragged", ValueError, "different lengths"),
        ("word", TypeError, "indices"),
        ("price", TypeError, "narrow_decimals"),
        ("point", TypeError, "fields"),
    ],
)
def test_what_is_no_tensor_says_so(table, name, error, message):
    with pytest.raises(error, match=message):
        table[name].to_tensor()


def test_views_name_the_layout_that_has_tensors(folder):
    column = pagelift.read_table(folder, columns=["word"], strings="views", device="cpu")["word"]
    for part in ["offsets", "data"]:
        with pytest.raises(TypeError, match='strings="offsets"'):
            getattr(column, part)


def test_copy_false_never_copies(table, device):
    if device == "cuda":
        pytest.skip("NumPy only shares host memory")
    for name, values in [("id", table["id"]), ("pair", table["pair"].values)]:
        for array in [np.from_dlpack(table[name], copy=False), np.asarray(table[name], copy=False)]:
            assert array.ctypes.data == values.data.address
    with pytest.raises(BufferError, match="copy=False"):
        np.from_dlpack(table["flag"], copy=False)
    with pytest.raises(ValueError, match="copy=False"):
        np.asarray(table["flag"], copy=False)
    for own in [table["id"], table["id"].to_tensor()]:
        with pytest.raises(ValueError, match="copy=False"):
            own.__array__(np.float32, copy=False)


def test_what_is_no_tensor_has_no_cuda_array_interface(table, monkeypatch):
    monkeypatch.setattr(pagelift.Column, "__dlpack_device__", lambda column: (2, 0))
    for name in ["maybe", "ragged", "word", "price", "point"]:
        with pytest.raises(AttributeError, match=name):
            _ = table[name].__cuda_array_interface__
