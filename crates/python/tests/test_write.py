"""Writing, which pyarrow, DuckDB and Polars read back."""

import gc
import io
import os
from types import SimpleNamespace

import duckdb
import numpy as np
import pagelift
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from pagelift._write_sources import Columns, Data


def plain(table):
    """NaN equals nothing, and its text does."""
    return repr(pa.table(table).to_pylist())


def chunks(path):
    group = pq.read_metadata(path).row_group(0)
    return {own.path_in_schema: own for own in map(group.column, range(group.num_columns))}


@pytest.mark.parametrize("codec", ["zstd", "snappy", "LZ4", "gzip", "brotli", None])
def test_other_readers_read_what_was_written(device, rows, folder, tmp_path, codec):
    path = tmp_path / "a b.parquet"
    table = pagelift.read_table(folder, device=device)
    written = pagelift.write_table(table, path, compression=codec, row_group_size=2000)
    assert written.files == [(str(path), rows.num_rows, path.stat().st_size)]
    assert written.host_pages == (written.pages if device == "cpu" or codec == "brotli" else 0)
    assert pq.read_metadata(path).num_row_groups == 2
    assert plain(pq.read_table(path, page_checksum_verification=True)) == plain(rows)
    assert repr(pl.read_parquet(path).to_dicts()) == plain(rows)
    assert plain(duckdb.read_parquet(str(path)).to_arrow_table()) == plain(rows)


def test_other_readers_prune_without_losing_rows(device, rows, tmp_path):
    path = tmp_path / "t.parquet"
    options = {"row_group_size": 1000, "max_rows_per_page": 300, "device": device}
    pagelift.write_table(
        rows, path, bloom_filter_options={"word": True, "id": {"fpp": 0.01}}, **options
    )
    assert chunks(path)["id"].statistics.max == 999 and chunks(path)["id"].has_column_index
    for column, value in [
        ("id", 1234),
        ("word", "wörd 8"),
        ("small", 7),
        ("float", rows["float"][5].as_py()),
    ]:
        expected = rows[column].to_pylist().count(value)
        assert pq.read_table(path, filters=[(column, "=", value)]).num_rows == expected > 0
        assert pl.scan_parquet(path).filter(pl.col(column) == value).collect().height == expected
        query = f'select count(*) from read_parquet(?) where "{column}" = ?'
        assert duckdb.execute(query, [str(path), value]).fetchall() == [(expected,)]
    probe = "select bool_and(bloom_filter_excludes) from parquet_bloom_probe(?, 'word', 'wörd 1x')"
    assert duckdb.execute(probe, [str(path)]).fetchall() == [(True,)]


def test_options_have_pyarrows_names(device, rows, tmp_path):
    path = tmp_path / "t.parquet"
    pagelift.write_table(
        rows,
        path,
        device=device,
        compression={"id": "gzip", "word": "snappy"},
        compression_level={"float": 5},
        use_dictionary=["word"],
        write_statistics=["id"],
        column_encoding={"id": "delta_binary_packed"},
        use_byte_stream_split=True,
        data_page_size="4kb",
        write_page_index=False,
    )
    own = chunks(path)
    assert [own[name].compression for name in ("id", "word", "float")] == ["GZIP", "SNAPPY", "ZSTD"]
    assert [name for name in own if own[name].has_dictionary_page] == ["word"]
    assert [name for name in own if own[name].is_stats_set] == ["id"]
    assert "DELTA_BINARY_PACKED" in own["id"].encodings and not own["id"].has_offset_index
    assert [name for name in own if "BYTE_STREAM_SPLIT" in own[name].encodings] == [
        "float",
        "vector.list.element",
    ]
    assert plain(pq.read_table(path)) == plain(rows)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"compresion": "zstd"}, TypeError, "compression"),
        ({"compression": "lzo"}, ValueError, "expected zstd"),
        ({"compression_level": 99}, ValueError, "compression_level=99"),
        ({"row_group_size": -1}, ValueError, "row_group_size"),
        ({"use_dictionary": ["wort"]}, ValueError, "word"),
        ({"column_encoding": "delta"}, ValueError, "DELTA_BINARY_PACKED"),
        ({"compression": 5}, TypeError, "compression=5"),
        ({"bloom_filter_options": ["id"]}, TypeError, "column: True"),
        ({"bloom_filter_options": {"id": {"fp": 0.1}}}, ValueError, "fpp"),
        ({"bloom_filter_options": {"id": 0.1}}, ValueError, "fpp"),
        ({"partition_cols": ["vector"]}, ValueError, "cannot name a folder"),
    ],
)
def test_a_wrong_option_is_named(rows, tmp_path, options, error, words):
    with pytest.raises(error, match=words):
        pagelift.write_table(rows, tmp_path / "t.parquet", device="cpu", **options)
    assert not os.listdir(tmp_path)


def test_one_table_can_have_row_groups_of_its_own(device, rows, tmp_path):
    path = tmp_path / "t.parquet"
    with pagelift.ParquetWriter(path, rows.schema, device=device, row_group_size=50) as writer:
        writer.write_table(rows[:70])
        with pytest.raises(ValueError, match="row_group_size=0"):
            writer.write_table(rows, row_group_size=0)
        writer.write_table(rows[70:300], row_group_size=100)
        writer.write_table(rows[300:330])
        writer.write_table(rows[330:360])
    footer = pq.read_metadata(path)
    sizes = [footer.row_group(number).num_rows for number in range(footer.num_row_groups)]
    assert sizes == [50, 20, 100, 100, 30, 50, 10]
    assert plain(pq.read_table(path)) == plain(rows[:360])


def test_a_missing_folder_is_named_by_the_callers_path(rows, tmp_path):
    path = tmp_path / "absent" / "t.parquet"
    with pytest.raises(FileNotFoundError) as raised:
        pagelift.write_table(rows, path, device="cpu")
    assert str(raised.value).count("absent") == 1 and str(path) in str(raised.value)


def test_tensors_columns_and_arrays_make_one_table(device, rows, folder, tmp_path):
    table, path = pagelift.read_table(folder, device=device), tmp_path / "t.parquet"
    cube = torch.arange(6.0 * rows.num_rows, requires_grad=True).reshape(-1, 2, 3)
    data = {
        "word": table["word"],
        "vector": table["vector"].to_tensor(),
        "flag": table["flag"].to_tensor(),
        "cube": cube,
        "id": np.arange(rows.num_rows),
        "day": rows["day"],
    }
    pagelift.write_table(data, path)
    read = pq.read_table(path)
    assert read["cube"].to_pylist() == cube.tolist()
    names = [name for name in data if name != "cube"]
    assert plain(read.select(names)) == plain(rows.select(names))
    with pytest.raises(ValueError, match="rows|length"):
        pagelift.write_table({"id": table["id"], "short": [1]}, path)


def test_another_librarys_buffers_are_copied_on_the_device(device, rows, folder, tmp_path):
    """cuDF's columns come this way, and test_write_cudf.py needs a card."""

    def span(tensor):
        return None if tensor is None else SimpleNamespace(ptr=tensor.address, size=tensor.nbytes)

    def described(column, own):
        buffers = [span(buffer) for buffer in column.buffers()]
        children = [described(child, own.field(0).type) for child in column.children()]
        validity = span(column.validity())
        return pa.nulls(0, own), column.num_rows, column.null_count, validity, buffers, children

    names, path = ["maybe", "word", "ragged"], tmp_path / "t.parquet"
    table = pagelift.read_table(folder, columns=names, device=device)
    natives = [described(column._native, column.type) for column in table.columns]
    with pagelift.ParquetWriter(path, table.schema, device=device) as writer:
        part = Columns(table.schema, {table.device}, len(table), natives, table)
        writer._add(Data(table.schema, [part], table.device))
    assert plain(pq.read_table(path)) == plain(rows.select(names))


def test_one_level_is_for_the_codecs_that_have_levels(rows, tmp_path):
    path, codecs = tmp_path / "t.parquet", {"id": "snappy", "word": "gzip"}
    options = {"compression": codecs, "compression_level": 3, "use_dictionary": np.False_}
    pagelift.write_table(rows, path, device="cpu", **options)
    assert [chunks(path)[name].compression for name in codecs] == ["SNAPPY", "GZIP"]
    assert not chunks(path)["word"].has_dictionary_page


def test_a_masked_array_keeps_its_nulls(device, tmp_path):
    values = np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]])
    pagelift.write_table({"x": values, "y": values[:, 1]}, tmp_path / "t.parquet", device=device)
    expected = {"x": [[1, None], [3, 4]], "y": [None, 4]}
    assert pq.read_table(tmp_path / "t.parquet").to_pydict() == expected


@pytest.mark.parametrize(
    ("data", "error", "words"),
    [
        ({"x": "abc"}, ValueError, "'x' is one value"),
        ({"x": np.array(1)}, ValueError, "'x' is one value"),
        ({1: [1]}, TypeError, "has to be a string"),
        (pa.table({"x": [1]}, metadata={b"key": b"\xff"}), ValueError, "b'key' is not UTF-8"),
        (
            pa.schema(
                [("x", pa.list_(pa.field("y", pa.int8(), metadata={"key": b"\xff"})))]
            ).empty_table(),
            ValueError,
            "field 'y'",
        ),
    ],
)
def test_what_is_no_table_is_named(tmp_path, data, error, words):
    with pytest.raises(error, match=words):
        pagelift.write_table(data, tmp_path / "t.parquet", device="cpu")
    assert not os.listdir(tmp_path)


def test_a_tensor_may_be_reused_once_it_has_been_handed_over(device, tmp_path):
    path, values = tmp_path / "t.parquet", np.zeros(3, np.int64)
    with pagelift.ParquetWriter(path, pa.schema([("x", pa.int64())]), device=device) as writer:
        for number in range(3):
            values[:] = number
            writer.write({"x": values})
    assert pq.read_table(path)["x"].to_pylist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert pq.read_metadata(path).num_row_groups == 1


def test_bfloat16_is_stored_as_float32(device, tmp_path):
    values = torch.tensor([[1.5, -3e38]], dtype=torch.bfloat16)
    placed = values.to(device if device.startswith("cuda") else "cpu")
    pagelift.write_table({"x": placed}, tmp_path / "t.parquet", device=device)
    read = pq.read_table(tmp_path / "t.parquet")["x"]
    assert (read.type.value_type, read.to_pylist()) == (pa.float32(), values.tolist())


def test_a_null_struct_may_hide_a_key_without_an_entry(device, tmp_path):
    schema = pa.schema([("a", pa.struct([("y", pa.dictionary(pa.int16(), pa.string()))]))])
    table = pa.Table.from_pylist([{"a": None}], schema)
    pagelift.write_table(table, tmp_path / "t.parquet", device=device)
    assert pq.read_table(tmp_path / "t.parquet").to_pylist() == [{"a": None}]


def test_options_take_paths_in_the_file_and_partition_keys(tmp_path):
    pairs = pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8()))
    codecs = {"l.list.element": "GZIP", "m.key_value.key": "SNAPPY", "m.key_value.value": "LZ4"}
    options = {"compression": codecs, "partition_cols": "k", "use_dictionary": ["k"]}
    table = pa.table({"k": [1], "l": [[1]], "m": pairs})
    (file,) = pagelift.write_table(table, tmp_path, device="cpu", **options).files
    assert {name: own.compression for name, own in chunks(file.path).items()} == codecs


def test_a_relative_folder_stays_where_the_write_began(rows, tmp_path, monkeypatch):
    (tmp_path / "later").mkdir()
    monkeypatch.chdir(tmp_path)
    with pagelift.ParquetWriter("out/", rows.schema, device="cpu") as writer:
        monkeypatch.chdir("later")
        writer.write(rows)
    assert pq.read_table(tmp_path / "out").num_rows == rows.num_rows and not os.listdir()


@pytest.mark.parametrize("is_ordered", [False, True])
def test_a_dictionary_may_have_repeats_and_nulls(device, tmp_path, is_ordered):
    keys, entries = pa.array([1, 2, 3, None, 4, 0, 5]), ["a", "a", None, "", "b", "c"]
    values = pa.DictionaryArray.from_arrays(keys, entries, ordered=is_ordered)
    table = pa.table({"x": values, "y": pa.ListArray.from_arrays(range(8), values)})
    (file,) = pagelift.write_table(table, tmp_path, device=device).files
    read = pq.read_table(file.path)
    assert read.to_pylist() == table.to_pylist()
    assert read["x"].chunk(0).dictionary.to_pylist() == ["a", "", "b", "c"]


def test_an_open_file_gets_the_bytes_and_its_error_is_raised(rows):
    class Full:
        def write(self, _):
            raise OSError("no space is left")

    file = io.BytesIO()
    pagelift.write_table(rows, file, device="cpu")
    assert plain(pq.read_table(file)) == plain(rows)
    with pytest.raises(OSError, match="no space is left"):
        pagelift.write_table(rows, Full(), device="cpu")


def test_a_write_that_does_not_end_leaves_the_old_file(rows, tmp_path):
    path = tmp_path / "t.parquet"
    path.write_text("old")

    def interrupted():
        yield from rows.to_batches()
        raise KeyboardInterrupt

    with (
        pytest.raises(KeyboardInterrupt),
        pagelift.ParquetWriter(path, rows.schema, device="cpu") as writer,
    ):
        for batch in interrupted():
            writer.write_batch(batch)

    writer = pagelift.ParquetWriter(path, rows.schema, device="cpu")
    with pytest.raises(ValueError, match="column 0"):
        writer.write({"other": [1]})
    with pytest.raises(ValueError, match="given up"):
        writer.close()

    with pytest.warns(RuntimeWarning, match="without close"):
        pagelift.ParquetWriter(path, rows.schema, device="cpu").write(rows)
        gc.collect()
    assert os.listdir(tmp_path) == ["t.parquet"] and path.read_text() == "old"


def test_a_store_takes_an_object_in_parts_and_refuses_a_wrong_secret(s3):
    table = pa.table({"x": np.arange(2_500_000)})
    options = {"device": "cpu", "compression": None, "use_dictionary": False}
    url = "s3://bucket/written/a b.parquet"
    (file,) = pagelift.write_table(table, url, storage_options=s3.options, **options).files
    assert file.path == url and file.size > 16 << 20
    wrong = s3.options | {"aws_secret_access_key": "not-the-secret"}
    with pytest.raises(OSError) as raised:
        pagelift.write_table(table.slice(0, 1), url, storage_options=wrong, **options)
    assert "not-the-secret" not in str(raised.value)
    assert pq.read_table(url.removeprefix("s3://"), filesystem=s3.filesystem) == table


def test_an_object_never_hides_a_folder_of_a_store(s3):
    def write(url):
        return pagelift.write_table({"x": [1]}, url, storage_options=s3.options, device="cpu")

    write("s3://bucket/added/")
    with pytest.raises(OSError, match="end the URL with a slash"):
        write("s3://bucket/added")
    assert write("s3://bucket/add").files[0].path == "s3://bucket/add"
    s3.filesystem.create_dir("empty")
    assert write("s3://empty").files[0].path.startswith("s3://empty/part-")
