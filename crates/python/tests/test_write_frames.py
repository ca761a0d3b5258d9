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


@pytest.mark.parametrize("name", ["id", "v"])
def test_a_named_range_follows_its_rows_into_partitions(device, tmp_path, name):
    frame, path = labelled(10, name), tmp_path / "t.parquet"
    frame.to_parquet(path)
    chunked = pa.Table.from_batches(pa.table(frame).to_batches(3))
    table = pagelift.read_table(path, device=device)
    batches = pagelift.iter_batches(path, batch_size=3, device=device)
    for number, data in enumerate([frame, chunked, table, batches]):
        pagelift.write_table(data, tmp_path / str(number), partition_cols="k", device=device)
        read = pd.read_parquet(tmp_path / str(number))
        assert read.index.name == name
        assert list(read.index) == list(read["v"]) == [10, 12, 11, 13]


def test_ranges_without_a_name_add_no_column_and_no_false_label(tmp_path):
    for start in [10, 0]:
        pagelift.write_table(labelled(start, None), tmp_path, partition_cols="k", device="cpu")
        read = pd.read_parquet(tmp_path)
        assert (list(read.columns), list(read.index)) == (["v", "k"], list(range(len(read))))
    assert pl.read_parquet(tmp_path).shape == (8, 2)


def test_a_range_goes_only_with_all_rows_of_its_file(tmp_path):
    for start in [10, 14]:
        labelled(start).to_parquet(tmp_path / f"{start}.parquet")
    first, options = tmp_path / "10.parquet", {"device": "cpu"}
    pd.testing.assert_frame_equal(pagelift.read_table(first, **options).to_pandas(), labelled(10))
    second = pagelift.read_table(tmp_path, filters="v >= 14", **options).to_pandas()
    assert (second.index.name, list(second.index)) == (None, [0, 1, 2, 3])
    for part in [pagelift.iter_batches(first, offset=1, **options), pq.read_table(first)[1:]]:
        pagelift.write_table(part, tmp_path / "_part", **options)
        assert pq.read_table(tmp_path / "_part").to_pydict() == {"v": [11, 12, 13], "k": [*"bab"]}


def test_a_writer_stores_the_index_of_each_frame_or_refuses_it(tmp_path):
    def write(frames, schema):
        with pagelift.ParquetWriter(tmp_path / "t", schema, device="cpu") as writer:
            for frame in frames:
                writer.write(frame)
        return pd.read_parquet(tmp_path / "t")

    named, unnamed = (
        [labelled(10, name), labelled(50, name), labelled(70, name).iloc[[0, 1, 3]]]
        for name in ("id", None)
    )
    for frames, keeps in [(named, None), (named, True), (unnamed, True)]:
        read = write(frames, pa.Schema.from_pandas(frames[0], preserve_index=keeps))
        pd.testing.assert_frame_equal(read, pd.concat(frames))
    plain = pa.Schema.from_pandas(unnamed[0])
    assert list(write(unnamed[:2], plain).index) == list(range(8))
    for frames in [named, unnamed]:
        with pytest.raises(ValueError, match="no column for the frame's index"):
            write(frames, plain)

    table = pa.table(named[0])
    pd.testing.assert_frame_equal(write([table[:0], *table.to_batches(3)], table.schema), named[0])
    for parts in [[table[1:]], [table[1:], table], [table[1:], named[1]]]:
        with pytest.raises(ValueError, match="not that of the written rows"):
            write(parts, table.schema)


def test_polars_series_and_frames_keep_their_types(device, tmp_path):
    path = tmp_path / "t.parquet"
    columns = {
        "time": pl.Series([1_700_000_000_123_456_789], dtype=pl.Datetime("ns")),
        "large": pl.Series([1 << 63], dtype=pl.UInt64),
        "absent": pl.Series([None], dtype=pl.String),
        "size": pl.Series(["m"], dtype=pl.Enum(["s", "m", "l"])),
        "pair": pl.Series([["a", "b"]], dtype=pl.Array(pl.String, 2)),
        "nested": pl.Series([[{"word": "a", "bytes": b"b"}]]),
    }
    pagelift.write_table(columns, path, device=device)
    read, frame = pq.read_table(path), pl.DataFrame(columns)
    assert read["size"].chunk(0).dictionary.to_pylist() == ["s", "m", "l"]
    assert_frame_equal(pl.read_parquet(path).drop("size"), frame.drop("size"))

    assert read.schema.field("absent").type == pa.large_string()

    with pagelift.ParquetWriter(path, pa.table(frame).schema, device=device) as writer:
        writer.write(frame)
        writer.write(columns)
    assert_frame_equal(pl.read_parquet(path), pl.concat([frame, frame]))


@pytest.mark.parametrize(("value", "dtype"), [("a", pl.Object), (1, pl.Int128)])
def test_what_only_polars_has_is_converted_or_named(tmp_path, value, dtype):
    columns = {"x": pl.Series([value], dtype=dtype)}
    pagelift.write_table(columns, tmp_path / "t", device="cpu")
    assert pq.read_table(tmp_path / "t").to_pydict() == {"x": [value]}
    with pytest.raises(TypeError, match="column 'x'"):
        pagelift.write_table(pl.DataFrame(columns), tmp_path / "t", device="cpu")
