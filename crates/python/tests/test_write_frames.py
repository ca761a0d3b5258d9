"""Frames and series of pandas and Polars, which keep their index, types and categories."""

import pagelift
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal


def labelled(start, name="id"):
    """Each row has its label as a value too."""
    index = pd.RangeIndex(start, start + 4, name=name)
    return pd.DataFrame({"v": index, "k": list("abab")}, index)


def test_frames_keep_their_index_and_categories(device, tmp_path):
    sizes = pd.Categorical(["m", "s", None], ["s", "m", "l"], ordered=True)
    frame = pd.DataFrame({"size": sizes}, pd.Index([7, 3, 5], name="key"))
    pagelift.write_table(frame, tmp_path / "t.parquet", device=device)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t.parquet"), frame)


def test_many_unordered_categories_keep_their_codes(device, tmp_path):
    names = [f"{number:0600}" for number in reversed(range(2000))]
    frame, path = pd.DataFrame({"c": pd.Categorical.from_codes([5, 1], names)}), tmp_path / "t"
    pagelift.write_table(frame, path, device=device, compression=None)
    assert list(pd.read_parquet(path)["c"].cat.codes) == [5, 1]
    pagelift.write_table(frame, path, device=device, dictionary_pagesize_limit="1MiB")
    assert list(pd.read_parquet(path)["c"].cat.categories) == [names[5], names[1]]


@pytest.mark.parametrize(("start", "name"), [(0, "id"), (10, None), (10, "v")])
def test_a_range_index_follows_its_rows_into_partitions(device, tmp_path, start, name):
    frame, path = labelled(start, name), tmp_path / "t.parquet"
    pagelift.write_table(frame, path, device=device)
    assert pq.read_schema(path).names == ["v", "k"]
    chunked = pa.Table.from_batches(pa.table(frame).to_batches(3))
    for number, data in enumerate([frame, chunked, pagelift.read_table(path, device=device)]):
        pagelift.write_table(data, tmp_path / str(number), partition_cols="k", device=device)
        read = pd.read_parquet(tmp_path / str(number))
        assert read.index.name == name
        assert list(read.index) == list(read["v"]) == [start + row for row in (0, 2, 1, 3)]


def test_a_folder_has_no_range_that_its_rows_do_not_follow(tmp_path):
    table = pa.table(labelled(10))
    pagelift.write_table(table.to_reader(), tmp_path / "a", partition_cols="k", device="cpu")
    pagelift.write_table(labelled(0, None), tmp_path / "b", partition_cols="k", device="cpu")
    for name in "ab":
        read = pd.read_parquet(tmp_path / name)
        assert (list(read.columns), list(read.index)) == (["v", "k"], [0, 1, 2, 3])


def test_a_writer_stores_the_index_of_each_frame_or_refuses_it(tmp_path):
    def write(frames, schema):
        with pagelift.ParquetWriter(tmp_path / "t", schema, device="cpu") as writer:
            for frame in frames:
                writer.write(frame)
        return pd.read_parquet(tmp_path / "t")

    named, unnamed = ([labelled(10, name), labelled(50, name)] for name in ("id", None))
    for frames in [named, [unnamed[0], unnamed[1].iloc[[0, 1, 3]]]]:
        read = write(frames, pa.Schema.from_pandas(frames[0], preserve_index=True))
        pd.testing.assert_frame_equal(read, pd.concat(frames))
        with pytest.raises(ValueError, match="preserve_index=True"):
            write(frames, pa.Schema.from_pandas(frames[0]))
    assert list(write(unnamed, pa.Schema.from_pandas(unnamed[0])).index) == list(range(8))
    table = pa.table(named[0])
    for parts in [[table], table.to_batches(3)]:
        pd.testing.assert_frame_equal(write(parts, table.schema), named[0])


def test_polars_series_and_frames_keep_their_types(device, tmp_path):
    path = tmp_path / "t.parquet"
    columns = {
        "time": pl.Series([1_700_000_000_123_456_789], dtype=pl.Datetime("ns")),
        "large": pl.Series([1 << 63], dtype=pl.UInt64),
        "absent": pl.Series([None], dtype=pl.String),
        "size": pl.Series(["m"], dtype=pl.Enum(["s", "m", "l"])),
        "nested": pl.Series([[{"word": "a", "bytes": b"b"}]]),
    }
    pagelift.write_table(columns, path, device=device)
    read, frame = pq.read_table(path), pl.DataFrame(columns)
    assert read["size"].chunk(0).dictionary.to_pylist() == ["s", "m", "l"]
    assert_frame_equal(pl.read_parquet(path).drop("size"), frame.drop("size"))

    with pagelift.ParquetWriter(path, frame.to_arrow().schema, device=device) as writer:
        writer.write(frame)
        writer.write(columns)
    assert_frame_equal(pl.read_parquet(path), pl.concat([frame, frame]))
