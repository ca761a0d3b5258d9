import datetime
import decimal
import io
import math
import pickle

import numpy as np
import pagelift
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def ids(table):
    return table["id"].to_pyarrow().to_pylist()


def test_a_table_equals_pyarrows(folder, device):
    table, expected = pagelift.read_table(folder, device=device), pq.read_table(folder)
    assert table.schema == expected.schema
    assert (table.num_rows, len(table), table.num_columns) == (3000, 3000, 13)
    # NaN is unequal to itself.
    assert table.to_pyarrow().drop_columns("float") == expected.drop_columns("float")
    assert str(table["float"].to_pyarrow().to_pylist()) == str(expected["float"].to_pylist())
    assert pa.table(table)["word"] == expected["word"]


def test_every_kind_of_source(folder, device):
    files = sorted(folder.iterdir())
    data = files[0].read_bytes()
    for source in [str(folder), files, iter(files), folder / "*.parquet", [data, *files[1:]]]:
        assert ids(pagelift.read_table(source, columns="id", device=device)) == list(range(3000))
    for source in [data, bytearray(data), memoryview(data), pa.py_buffer(data), io.BytesIO(data)]:
        assert ids(pagelift.read_table(source, columns=["id"], device=device)) == list(range(1000))
    assert pagelift.read_table(files[0].as_uri(), device=device).num_rows == 1000


@pytest.mark.parametrize(
    "filters",
    [
        [("id", "<", 10)],
        [("id", ">=", 5), ("maybe", "==", 3)],
        [[("id", "=", 5)], [("word", "in", {"wörd 1", "wörd 8"}), ("flag", "=", True)]],
        [("maybe", "not in", [1, 2])],
        [("maybe", "in", [1, None])],
        [("maybe", "not in", [1, None])],
        [("maybe", "!=", 4)],
        [("float", ">", 1)],
        [("float", "!=", 0.5)],
        [("float", "==", math.nan)],
        [("small", ">", 990.5)],
        [("day", ">", datetime.date(2027, 1, 1))],
        [("price", ">=", decimal.Decimal("29.5"))],
    ],
)
def test_tuples_mean_what_they_do_to_pyarrow(folder, rows, device, filters):
    expected = rows.filter(pq.filters_to_expression(filters))["id"].to_pylist()
    assert (
        ids(pagelift.read_table(folder, columns=["id"], filters=filters, device=device)) == expected
    )


@pytest.mark.parametrize("condition", [("==", 0.1), (">", 0.1), ("<=", 0.1), ("in", [0.1, 0.5])])
def test_tuples_on_float32_match_pyarrow(tmp_path, device, condition):
    table = pa.table({"id": range(3), "x": pa.array([0.1, 0.5, 0.05], pa.float32())})
    pq.write_table(table, tmp_path / "a.parquet")
    filters = [("x", *condition)]
    expected = pq.read_table(tmp_path / "a.parquet", filters=filters)["id"].to_pylist()
    assert ids(pagelift.read_table(tmp_path, filters=filters, device=device)) == expected


def test_a_naive_datetime_takes_the_columns_zone(tmp_path, device):
    times = pa.array([0, 5 * 3600], pa.timestamp("s", "America/New_York"))
    pq.write_table(pa.table({"id": range(2), "at": times}), tmp_path / "a.parquet")
    for zone, expected in [(None, [1]), (datetime.UTC, [0])]:
        filters = [("at", "==", datetime.datetime(1970, 1, 1, tzinfo=zone))]
        assert ids(pagelift.read_table(tmp_path, filters=filters, device=device)) == expected


def test_a_file_object_is_read_from_its_start(device):
    file = io.BytesIO()
    pq.write_table(pa.table({"id": [7]}), file)
    assert ids(pagelift.read_table(file, device=device)) == [7]


def test_without_pruning_statistics_are_not_read(device):
    file = io.BytesIO()
    table = pa.table({"id": [0x0101]})
    pq.write_table(table, file, compression="none", use_dictionary=False)
    value, other = (number.to_bytes(8, "little") for number in [0x0101, 0x0202])
    pages = 4 + pq.read_metadata(file).row_group(0).column(0).total_compressed_size
    lying = file.getvalue()[:pages] + file.getvalue()[pages:].replace(value, other)
    for pruning, expected in [(True, []), (False, [0x0101])]:
        found = pagelift.read_table(lying, filters="id = 257", pruning=pruning, device=device)
        assert ids(found) == expected


def test_sql_and_the_other_options(folder, device):
    def read(source=folder, **options):
        return pagelift.read_table(source, device=device, **options)

    assert ids(read(filters="id BETWEEN 7 AND 20", offset=2, limit=3)) == [9, 10, 11]
    assert ids(read(folder / "1.parquet", row_groups=[3])) == list(range(1900, 2000))
    assert ids(read(folder / "0.parquet", row_selection=[(1, 3), (700, 701)])) == [1, 2, 700]
    typed = read(
        columns=["word", "price", "pair"],
        strings="LARGE",
        narrow_decimals=True,
        large_lists=True,
        row_index="row",
        checksums="all",
        scratch="64mb",
        footers=pagelift.FooterCache(),
    )
    lists = pa.large_list(pa.field("element", pa.int64()))
    assert typed.schema.types == [pa.large_string(), pa.decimal32(9, 2), lists, pa.int64()]
    assert read(columns=[]).to_pyarrow().num_rows == 3000
    assert read(filters="id < 0").to_pyarrow() == pq.read_table(folder).slice(0, 0)


def test_batches_have_their_size(folder, device):
    batches = pagelift.iter_batches(folder, batch_size=700, device=device)
    assert batches.schema == pagelift.read_schema(folder)
    batches = list(batches)
    assert [len(batch) for batch in batches] == [700, 700, 700, 700, 200]
    joined = pa.concat_tables(batch.to_pyarrow() for batch in batches)
    assert joined.drop_columns("float") == pq.read_table(folder).drop_columns("float")
    with pagelift.iter_batches(folder, batch_size=1, device=device) as reader:
        assert ids(next(reader)) == [0]
    assert list(reader) == []


def test_splits_travel(folder, device):
    splits = pickle.loads(pickle.dumps(pagelift.splits(folder, 5, filters="id >= 10")))
    assert len(splits) == 5
    found = [row for split in splits for row in ids(pagelift.read_table(split, device=device))]
    assert found == list(range(10, 3000))


def test_reprs_say_what_and_where(folder):
    table = pagelift.read_table(folder, columns=["id", "maybe"], device="CPU")
    assert repr(table) == "pagelift.Table: 3,000 rows on cpu\nid: int64\nmaybe: int32"
    assert repr(table["id"]) == "<pagelift.Column 'id': int64, 3,000 rows, 0 null, on cpu>"
    assert repr(table[0].to_tensor()) == "<pagelift.Tensor int64 (3000,) on cpu>"
    with pytest.raises(KeyError, match="no column 'mabye'; 'maybe' is one"):
        table["mabye"]
    with pytest.raises(TypeError, match="to_pyarrow"):
        pickle.dumps(table)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"source": "no such.parquet"}, FileNotFoundError, "no such.parquet"),
        ({"source": b"PAR1 not really PAR1"}, ValueError, "<bytes>"),
        ({"source": 7}, TypeError, "a source is"),
        ({"columns": ["nope"]}, ValueError, "nope"),
        ({"filters": "id <"}, ValueError, "filter"),
        ({"filters": [("id", "~", 1)]}, ValueError, "unknown operator"),
        ({"filters": ("id", "<", 1)}, ValueError, "list of conditions"),
        ({"filters": [("word", "in", "abc")]}, TypeError, "collection"),
        ({"device": "tpu"}, ValueError, "unknown device"),
        ({"device": "cuda:99"}, RuntimeError, "cuda:99|CUDA"),
        ({"scratch": "lots"}, ValueError, "256MiB"),
        ({"limit": -1}, ValueError, "limit=-1"),
        ({"strings": "short"}, ValueError, "offsets, large, views"),
        ({"colums": ["id"]}, TypeError, "colums"),
    ],
)
def test_errors_are_pythons_own(folder, options, error, message):
    with pytest.raises(error, match=message):
        pagelift.read_table(**{"source": folder, **options})


def test_the_device_interface_gives_the_same_rows(folder):
    table = pagelift.read_table(folder, columns=["id", "word", "holes"], device="cpu")
    assert pa.table(pa.record_batch(table)) == table.to_pyarrow()
    assert pa.array(table["word"]) == table["word"].to_pyarrow().combine_chunks()
    with pytest.raises(NotImplementedError):
        table.__arrow_c_device_array__(unknown=1)


def test_a_stream_is_exported_once(folder, device):
    batches = pagelift.iter_batches(folder, device=device)
    assert "arrow_device_array_stream" in repr(batches.__arrow_c_device_stream__())
    with pytest.raises(ValueError, match="exported"):
        batches.__arrow_c_device_stream__()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("snappy", "snappy"),
        ("LZ4_RAW", "lz4_raw"),
        ("lz4_frame", "lz4"),
        ("ZSTD", "zstd"),
        ("gzip", "gzip"),
    ],
)
def test_decompress(device, ours, theirs):
    texts = [b"pagelift " * 1000, b"x", bytes(range(256)) * 9]
    buffers = [pa.compress(text, theirs) for text in texts]
    sizes = [len(text) + 5 for text in texts]
    assert [bytes(own) for own in pagelift.decompress(buffers, ours, sizes, device=device)] == texts
    assert pagelift.decompress([], ours, [], device=device) == []
    with pytest.raises(ValueError, match="buffer 2"):
        pagelift.decompress([*buffers[:2], buffers[2][:-9]], ours, sizes, device=device)


def test_buffers_are_read_where_they_lie(device):
    def encode(first):
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table({"x": range(first, first + 9)}), sink, compression="none")
        return bytes(sink.getvalue())

    contents = bytearray(encode(1000))
    batches = pagelift.iter_batches(contents, device=device)
    contents[:] = encode(2000)
    assert next(batches)["x"].to_pyarrow()[0].as_py() == 2000
    strided = memoryview(np.frombuffer(contents, np.uint8).repeat(2))[::2]
    assert pagelift.read_table(strided, device=device).num_rows == 9


def test_splits_and_batches_hold_only_their_own_partitions(tmp_path, device):
    def sizes(count):
        folder = tmp_path / str(count)
        rows = pa.table({"x": range(count), "key": ["a"] + [f"{n:03}" for n in range(count - 1)]})
        pq.write_to_dataset(rows, folder, partition_cols=["key"])
        last = pagelift.splits(folder, count)[-1]
        keys = pagelift.read_table(last, device=device)["key"]
        batch = next(pagelift.iter_batches(folder, device=device, limit=1))
        return len(last.json), len(keys.dictionary), len(batch["key"].dictionary)

    few, many = sizes(10), sizes(100)
    assert many[0] < few[0] + 20 and many[1:] == (1, 1)
