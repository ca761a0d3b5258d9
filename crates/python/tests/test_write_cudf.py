"""Writes of cuDF's frames and series, on a card."""

import datetime
from decimal import Decimal

import pagelift
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

if not pagelift._native.card_count():
    pytest.skip("there is no card", allow_module_level=True)
cudf = pytest.importorskip("cudf")

POINTS = [{"x": 1, "tags": ["a", None]}, None, {"x": None, "tags": []}]
COLUMNS = {
    "number": pa.array([1, None, -3], pa.int16()),
    "score": pa.array([0.5, 1.5, -2.0]),
    "flag": pa.array([True, None, False]),
    "word": pa.array(["wörd", None, "another one"]),
    "blank": pa.array(["", None, ""]),
    "price": pa.array([Decimal("-1.25"), None, Decimal("99.99")], pa.decimal128(9, 2)),
    "time": pa.array([datetime.datetime(2021, 11, 7), None, None], pa.timestamp("us")),
    "ragged": pa.array([[1, None], None, [2]]),
    "hollow": pa.array([[], None, []], pa.list_(pa.string())),
    "point": pa.array(POINTS),
}


@pytest.fixture
def expected():
    return pa.concat_tables([pa.table(COLUMNS)] * 500).combine_chunks()


@pytest.fixture
def frame(expected, monkeypatch):
    monkeypatch.delattr(cudf.DataFrame, "__arrow_c_stream__")
    return cudf.DataFrame.from_arrow(expected)


@pytest.mark.parametrize("part_bytes", [256 << 20, 20_000])
def test_a_slice_of_a_frame_keeps_its_values(tmp_path, frame, expected, part_bytes, monkeypatch):
    from pagelift import _write_cudf

    monkeypatch.setattr(_write_cudf, "_PART_BYTES", part_bytes)
    frame["narrow"] = frame["price"].astype(cudf.Decimal32Dtype(9, 2))
    written = pagelift.write_table(frame.iloc[5:1400], tmp_path / "x.parquet")
    assert written.host_pages == 0
    expected = expected.append_column("narrow", expected["price"])[5:1400]
    assert pq.read_table(tmp_path / "x.parquet").to_pylist() == expected.to_pylist()


def test_a_frame_keeps_its_categories_its_zones_and_its_index(tmp_path):
    import pandas as pd

    columns = {
        "kind": pd.Categorical(["low", None, "high"], ["low", "unused", "high"], ordered=True),
        "time": pd.to_datetime([0, None, 10**15], utc=True).tz_convert("Europe/Paris"),
    }
    for index in [pd.Index([7, 3, 5], name="key"), pd.RangeIndex(4, 10, 2)]:
        expected = pd.DataFrame(columns, index=index)
        pagelift.write_table(cudf.from_pandas(expected), tmp_path / "x.parquet")
        pd.testing.assert_frame_equal(pq.read_table(tmp_path / "x.parquet").to_pandas(), expected)


def test_a_writer_takes_frames_in_its_own_widths_and_they_can_change(tmp_path, frame, expected):
    types = {"word": pa.large_string(), "price": pa.decimal64(9, 2), "score": pa.float64()}
    own = frame[list(types)].copy()
    with pagelift.ParquetWriter(tmp_path / "x.parquet", pa.schema(types)) as writer:
        writer.write(own)
        own.loc[:, "score"] = 0.0
        writer.write(own.iloc[:0])
    found = pq.read_table(tmp_path / "x.parquet")
    assert found.to_pylist() == expected.select(list(types)).to_pylist()

    types["score"] = pa.float32()
    writer = pagelift.ParquetWriter(tmp_path / "y.parquet", pa.schema(types))
    with pytest.raises(ValueError, match="column 2 of the writer"):
        writer.write(own)


def test_a_dictionary_takes_series(tmp_path, frame, expected):
    pagelift.write_table(dict(frame.items()), tmp_path / "x.parquet")
    assert pq.read_table(tmp_path / "x.parquet").to_pylist() == expected.to_pylist()
