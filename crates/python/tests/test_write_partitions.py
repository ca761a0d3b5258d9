"""Hive partitions, whose names and values other readers have to understand."""

from datetime import UTC, date, datetime, timedelta

import duckdb
import pagelift
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest


def test_batches_stream_into_partitions(device, rows, folder, tmp_path):
    batches = pagelift.iter_batches(folder, columns=["id", "flag"], device=device)
    written = pagelift.write_table(
        batches, tmp_path / "out", partition_cols="flag", max_rows_per_file=1000
    )
    assert len(written.files) == 4
    query = (
        "select id, flag::boolean as flag from read_parquet(?, hive_partitioning=true) order by id"
    )
    read = duckdb.sql(query, params=[f"{tmp_path}/out/*/*"]).to_arrow_table()
    assert read.to_pylist() == rows.select(["id", "flag"]).to_pylist()


def partitioned(folder, name, keys):
    table = pa.table({"v": range(len(keys)), name: keys})
    pagelift.write_table(table, folder, partition_cols=[name], device="cpu")
    return table


def test_times_compare_as_text_as_they_do_in_sql(tmp_path):
    hours = [datetime(2020, 1, 2, 3), datetime(2020, 1, 2, 3, 0, 0, 500), datetime(2020, 1, 2, 15)]
    partitioned(tmp_path, "k", pa.array(hours))
    for condition, expected in [
        ("= '2020-01-02 03:00:00'", [0]),
        ("> '2020-01-02 03:00:00'", [1, 2]),
        ("< '2020-01-02 12:00:00'", [0, 1]),
    ]:
        query = f"select list(v order by v) from read_parquet(?) where k {condition}"
        assert duckdb.execute(query, [f"{tmp_path}/*/*"]).fetchall() == [(expected,)]


@pytest.mark.parametrize(
    ("value", "kind", "text"),
    [
        (datetime(2020, 1, 2, 3), pa.timestamp("s"), "2020-01-02%2003%3A00%3A00"),
        (
            datetime(2020, 1, 2, 3, tzinfo=UTC),
            pa.timestamp("us", "America/New_York"),
            "2020-01-02%2003%3A00%3A00%2B00%3A00",
        ),
        (date(2020, 1, 2), pa.date64(), "2020-01-02"),
        (timedelta(days=1), pa.duration("s"), "86400"),
    ],
)
def test_a_key_reads_back_as_its_type(tmp_path, value, kind, text):
    table = partitioned(tmp_path, "k", pa.array([value], kind))
    assert [own.name for own in tmp_path.iterdir()] == [f"k={text}"]
    partitioning = ds.partitioning(table.select(["k"]).schema, flavor="hive")
    assert pq.read_table(tmp_path, partitioning=partitioning) == table
    assert pagelift.read_table(tmp_path, schema=table.schema, device="cpu").to_pyarrow() == table


@pytest.mark.parametrize("name", ["order date", "a.b", "größe"])
def test_readers_that_decode_no_names_get_the_usual_ones(tmp_path, name):
    partitioned(tmp_path, name, ["x"])
    assert pl.read_parquet(tmp_path).columns == ["v", name]
    assert duckdb.read_parquet(f"{tmp_path}/*/*", hive_partitioning=True).columns == ["v", name]


@pytest.mark.parametrize("name", ["_date", ".date", "a/b=%41"])
def test_no_name_hides_or_splits_its_folder(tmp_path, name):
    expected = partitioned(tmp_path, name, ["x"]).to_pylist()
    assert pq.ParquetDataset(tmp_path).read().to_pylist() == expected
    assert pagelift.read_table(tmp_path, device="cpu").to_pyarrow().to_pylist() == expected


def test_a_key_needs_a_name(tmp_path):
    with pytest.raises(ValueError, match="needs a name"):
        partitioned(tmp_path, "", ["x"])


def test_a_key_with_nanoseconds_can_be_filtered(tmp_path):
    keys = pa.array([1000, 1001, 1002], pa.timestamp("ns"))
    partitioned(tmp_path, "k", keys)
    read = pagelift.read_table(tmp_path, filters=[("k", ">", keys[1])], device="cpu")
    assert read.to_pyarrow()["v"].to_pylist() == [2]
