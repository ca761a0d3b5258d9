"""pandas, Polars, DuckDB and pyarrow as consumers of tables, columns and batches."""

import duckdb
import numpy as np
import pagelift
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

INDEXES = {
    "named": pd.Index(list("fedcba"), name="key"),
    "unnamed": pd.Index([5, 3, 9, 1, 1, 0]),
    "range": pd.RangeIndex(10, 22, 2, name="step"),
    "multi": pd.MultiIndex.from_arrays([list("aabbcc"), range(6)], names=["a.b", None]),
}


def frame(index):
    values = {"x": range(6), "y": [0.5, np.nan] * 3, "kind": pd.Categorical(list("uvuvuv"))}
    return pd.DataFrame(values, index)


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("columns", [None, ["y"], ["kind", "x"]])
@pytest.mark.parametrize("filters", [None, [("x", ">", 2)]])
def test_to_pandas_keeps_the_index(tmp_path, device, index, columns, filters):
    frame(INDEXES[index]).to_parquet(tmp_path / "a.parquet", row_group_size=4)
    options = {"columns": columns, "filters": filters}
    table = pagelift.read_table(tmp_path / "a.parquet", device=device, **options)
    assert columns is None or table.column_names == columns
    expected = pd.read_parquet(tmp_path / "a.parquet", **options)
    pd.testing.assert_frame_equal(table.to_pandas(), expected)


def test_to_pandas_takes_no_index_from_a_changed_file(tmp_path):
    path, first = tmp_path / "a.parquet", frame(INDEXES["named"])
    # pandas itself would store each NaN as a null.
    floats = pa.array(first["y"], from_pandas=False)
    pq.write_table(pa.Table.from_pandas(first).set_column(1, "y", floats), path)
    table = pagelift.read_table(path, columns=["x", "y"], limit=5, row_index="row")
    assert list(table.to_pandas().index) == list("fedcb")
    first[::-1].to_parquet(path)
    with pytest.raises(ValueError, match="changed"):
        table.to_pandas()
    assert table.to_pandas(ignore_metadata=True)["x"].tolist() == list(range(5))


def test_a_nan_in_a_struct_is_no_change_of_the_file(tmp_path):
    points = pa.array([{"x": np.nan}] * 6)
    table = pa.Table.from_pandas(frame(INDEXES["named"])).set_column(0, "x", points)
    pq.write_table(table, tmp_path / "a.parquet")
    assert list(pagelift.read_table(tmp_path, columns=["x"]).to_pandas().index) == list("fedcba")


def test_a_column_with_nulls_refuses_a_request_for_none(folder, rows, device):
    table = pagelift.read_table(folder, device=device)
    for export in ["__arrow_c_device_array__", "__arrow_c_array__", "__arrow_c_stream__"]:
        with pytest.raises(ValueError, match="allows no nulls"):
            getattr(table["maybe"], export)(pa.field("", pa.int32(), False).__arrow_c_schema__())
    _, array = table["id"].__arrow_c_array__(pa.field("", pa.int32(), False).__arrow_c_schema__())
    found = pa.Array._import_from_c_capsule(pa.int32().__arrow_c_schema__(), array)
    assert found.to_pylist() == rows["id"].to_pylist()


def test_polars_takes_tables_batches_and_columns(folder, device):
    expected, table = pl.read_parquet(folder), pagelift.read_table(folder, device=device)
    batches = pagelift.iter_batches(folder, batch_size=700, device=device)
    for found in [table.to_polars(), pl.DataFrame(table), pl.DataFrame(batches)]:
        polars.testing.assert_frame_equal(found, expected, check_exact=True)
    for name in expected.columns:
        polars.testing.assert_series_equal(pl.Series(table[name]), expected[name])
    nothing = pagelift.read_table(folder, filters="id < 0", device=device)
    polars.testing.assert_frame_equal(nothing.to_polars(), expected.clear())


def test_pyarrow_takes_them(folder, rows, device):
    options = {"columns": ["id", "word", "holes"], "batch_rows": 700, "device": device}
    table = pagelift.read_table(folder, **options)
    expected = pq.read_table(folder, columns=options["columns"])
    assert pa.table(pagelift.iter_batches(folder, **options)) == expected
    assert pa.schema(table) == pa.schema(pagelift.iter_batches(folder, **options)) == table.schema
    for name in table.column_names:
        assert pa.chunked_array(table[name]) == expected[name]
        assert pa.array(table[name]) == expected[name].combine_chunks()
        assert pa.field(table[name]) == expected.field(name)
    assert pa.array(table["id"], pa.int16()) == pa.array(range(3000), pa.int16())


def test_duckdb_queries_a_stream(folder, device):
    query = "SELECT word, count(*), sum(price), sum(point.x), sum(len(ragged)) FROM {} "
    query += "WHERE maybe < 7 GROUP BY word ORDER BY word"
    with duckdb.connect() as database:
        expected = database.execute(query.format("read_parquet(?)"), [f"{folder}/*"]).fetchall()
        database.register("whole", pagelift.read_table(folder, device=device))
        database.register("stream", pagelift.iter_batches(folder, batch_size=128, device=device))
        for name in ["whole", "whole", "stream"]:
            assert database.sql(query.format(name)).fetchall() == expected != []
        with pytest.raises(duckdb.Error, match="iter_batches again"):
            database.sql(query.format("stream")).fetchall()


def test_a_stream_is_lazy_and_has_one_consumer(folder, device):
    batches = pagelift.iter_batches(folder, columns=["id"], batch_size=1000, device=device)
    first, second = (pa.RecordBatchReader.from_stream(batches) for _ in range(2))
    assert len(next(batches)) == 1000
    assert second.read_next_batch()["id"][0].as_py() == 1000
    with pytest.raises(ValueError, match="have been read"):
        first.read_all()
    batches.close()
    with pytest.raises(ValueError, match="closed before"):
        second.read_all()


def test_an_error_reaches_a_streams_consumer(tmp_path, device):
    pq.write_table(pa.table({"x": range(9999)}), tmp_path / "a.parquet", write_page_checksum=True)
    contents = bytearray((tmp_path / "a.parquet").read_bytes())
    contents[999] ^= 1
    with pytest.raises(ValueError, match="checksum|CRC"):
        pa.table(pagelift.iter_batches(contents, device=device))


def test_a_requested_schema_is_met_or_refused(folder, device):
    def read(function):
        return function(folder, columns=["id"], device=device)

    own, wider, narrow = (pa.schema({"id": own}) for own in (pa.int64(), pa.float64(), pa.int8()))
    for function in [pagelift.read_table, pagelift.iter_batches]:
        found = pa.RecordBatchReader.from_stream(read(function), wider).read_all()
        assert found == pa.table({"id": range(3000)}, wider)
        for impossible in [narrow, pa.schema({"other": pa.int64()})]:
            with pytest.raises(ValueError):
                pa.RecordBatchReader.from_stream(read(function), impossible).read_all()

    table = read(pagelift.read_table)
    for export, met, other in [
        (table.__arrow_c_device_array__, own, wider),
        (table["id"].__arrow_c_device_array__, pa.int64(), pa.int32()),
        (read(pagelift.iter_batches).__arrow_c_device_stream__, own, wider),
    ]:
        with pytest.raises(NotImplementedError, match="requested schema"):
            export(other.__arrow_c_schema__())
        assert "arrow_device_array" in repr(export(met.__arrow_c_schema__()))
    for export in [table["id"].__arrow_c_array__, table["id"].__arrow_c_stream__]:
        with pytest.raises(ValueError):
            export(pa.int8().__arrow_c_schema__())
