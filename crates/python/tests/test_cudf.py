"""With pylibcudf on a card, and with cuDF and its engine for Polars where they are installed."""

import datetime
import gc
from decimal import Decimal

import numpy as np
import pagelift
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

if not pagelift._native.card_count():
    pytest.skip("there is no card", allow_module_level=True)
plc = pytest.importorskip("pylibcudf")

TEXTS = ["", "short", None, "twelve bytes", "thirteen byte", "wörds " * 9, None]
BYTES = [None if own is None else b"\xff" + own.encode() for own in TEXTS]
LISTS = [[1, None], None, [], [2, 3, 4]]
INSTANTS = [datetime.datetime(2021, 11, 7, 5, 30), None, datetime.datetime(1969, 1, 1)]
PRICES = [Decimal("-1.25"), None, Decimal("99.99")]
POINT = pa.struct({"x": pa.int32(), "tags": pa.list_(pa.string()), "raw": pa.binary()})
POINTS = [{"x": 1, "tags": ["a", None], "raw": b"\x00"}, None, dict.fromkeys(POINT.names)]
CASES = [
    *((own, [0, None, 127]) for own in (pa.int8(), pa.uint16(), pa.int32(), pa.uint64())),
    *((own, [0.5, None, -np.inf]) for own in (pa.float16(), pa.float32(), pa.float64())),
    (pa.bool_(), [True, None, False, False]),
    (pa.null(), [None]),
    *((own, TEXTS) for own in (pa.string(), pa.large_string(), pa.string_view())),
    *((own, BYTES) for own in (pa.binary(), pa.large_binary(), pa.binary_view())),
    (pa.binary(3), [b"abc", None, b"\xff\x00\x01"]),
    *((own(9, 2), PRICES) for own in (pa.decimal32, pa.decimal64, pa.decimal128)),
    (pa.date32(), [datetime.date(1969, 1, 1), None]),
    *((own, INSTANTS) for own in (pa.timestamp("ms"), pa.timestamp("ns", "Europe/Paris"))),
    *((own, [datetime.time(23, 59, 1), None]) for own in (pa.time32("ms"), pa.time64("ns"))),
    (pa.duration("us"), [datetime.timedelta(-3), None]),
    *((own(pa.int64()), LISTS) for own in (pa.list_, pa.large_list)),
    *((own(pa.int64()), LISTS) for own in (pa.list_view, pa.large_list_view)),
    (pa.list_(pa.float32(), 2), [[1, 2], [3, None]]),
    (pa.list_(pa.int16(), 2), [[1, 2], None, [3, None]]),
    (pa.list_(pa.large_list(pa.string_view())), [[TEXTS, None], None, []]),
    (pa.map_(pa.string(), pa.int32()), [[("a", 1), ("b", None)], None, []]),
    (POINT, POINTS),
    (pa.list_(POINT), [POINTS, None]),
    (pa.struct([pa.field("x", pa.string(), False)]), [{"x": "a"}, None]),
    (pa.dictionary(pa.int8(), pa.string()), TEXTS),
    (pa.dictionary(pa.int32(), pa.string()), [None]),
    (pa.list_(pa.dictionary(pa.int32(), pa.binary())), [BYTES, None]),
]


def plain(value):
    """A value in the terms that Arrow and cuDF have in common."""
    if isinstance(value, dict):
        return [plain(own) for own in value.values()]
    if isinstance(value, list | tuple | bytes):
        return [plain(own) for own in value]
    if isinstance(value, datetime.time):
        return datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return value.astimezone(datetime.UTC).replace(tzinfo=None)
    return value


def named(column, name=""):
    children = [named(own, str(place)) for place, own in enumerate(column.children())]
    is_text = column.type().id() == plc.TypeId.STRING
    return plc.interop.ColumnMetadata(name, children_meta=[] if is_text else children)


def assert_tidy(array):
    """cuDF wants no items in a null, and a struct's nulls in each of its fields."""
    is_null = array.is_null().to_numpy(zero_copy_only=False)
    if pa.types.is_struct(array.type):
        for field in map(array.field, range(array.type.num_fields)):
            assert field.filter(is_null).null_count == is_null.sum()
            assert_tidy(field)
    elif pa.types.is_list(array.type) or pa.types.is_string(array.type):
        offsets = np.frombuffer(array.buffers()[1], np.int32, len(array) + 1)
        assert offsets[0] == 0 and not np.diff(offsets)[is_null].any()


def assert_converts(table, expected):
    (column,) = table.to_pylibcudf().columns()
    found = column.to_arrow(named(column))
    assert plain(found.to_pylist()) == plain(expected.to_pylist())
    if len(found):
        assert_tidy(found)


def ipc(array, rows=None):
    sink, table = pa.BufferOutputStream(), pa.table({"x": array})
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, rows)
    return sink.getvalue()


@pytest.mark.parametrize(("dtype", "values"), CASES, ids=[str(own) for own, _ in CASES])
def test_each_type_keeps_its_values(tmp_path, dtype, values):
    array = pa.array(values * 70, dtype)
    assert_converts(pagelift.read_table(ipc(array, 33), device="cuda"), array)
    pq.write_table(pa.table({"x": array}), tmp_path / "x.parquet", 50)
    for options in [{}, {"batch_rows": 40}, {"limit": 0}]:
        table = pagelift.read_table(tmp_path, device="cuda", **options)
        assert_converts(table, array[: options.get("limit")])


def test_what_only_ipc_holds_keeps_its_values():
    hides = pa.array([False, True, False, False])
    texts, ends = pa.array(["a", "bb", None, "d"]), pa.array([0, 1, 3, 4, 4], pa.int32())
    for array in [
        pa.ListArray.from_arrays(ends, texts, mask=hides),
        pa.StructArray.from_arrays([texts, pa.array([[1], [2], [], None])], ["a", "b"], mask=hides),
        pa.ListViewArray.from_arrays([2, 0, 1], [2, 3, 0], texts),
        pa.RunEndEncodedArray.from_arrays([2, 3, 7, 8], texts),
        pa.DictionaryArray.from_arrays(pa.array([3, None, 2, 0], pa.uint8()), texts),
    ]:
        assert_converts(pagelift.read_table(ipc(array), device="cuda"), array)


def test_a_type_that_cudf_lacks_is_refused_by_name():
    table = pagelift.read_table(ipc(pa.array(PRICES, pa.decimal256(50, 2))), device="cuda")
    with pytest.raises(TypeError, match="'x' has the type decimal256"):
        table.to_pylibcudf()


def test_memory_is_shared_and_outlives_the_table(folder, rows):
    names = ["maybe", "price", "word", "ragged", "vector"]
    table = pagelift.read_table(folder, columns=names, device="cuda")
    maybe, price, word, ragged, vector = table.to_pylibcudf().columns()
    assert maybe.null_mask().ptr == table["maybe"].validity.address
    for theirs, ours in [
        (maybe, table["maybe"].data),
        (price, table["price"].data),
        (word, table["word"].data),
        (word.child(0), table["word"].offsets),
        (ragged.child(0), table["ragged"].offsets),
        (vector.child(1), table["vector"].values.data),
    ]:
        assert theirs.data().ptr == ours.address
    del table, ours
    gc.collect()
    pagelift.trim()
    pagelift.read_table(folder, filters="id > 5", device="cuda")
    assert word.to_arrow().to_pylist() == rows["word"].to_pylist()


def test_a_dataframe_has_names_zones_categories_and_its_index(tmp_path):
    cudf, pd = pytest.importorskip("cudf"), pytest.importorskip("pandas")
    columns = {
        "kind": pd.Categorical(["low", None, "high"], ["low", "high"], ordered=True),
        "time": pd.to_datetime(INSTANTS, utc=True).tz_convert("Europe/Paris"),
        "point": [{"x": 1, "tags": [{"k": "a"}], "raw": b"\xff"}, None, {"x": 3, "tags": []}],
        "score": [0.5, 1.5, 2.5],
    }
    expected = pd.DataFrame(columns, index=[7, 3, 5])
    expected.to_parquet(tmp_path / "x.parquet")
    table = pagelift.read_table(tmp_path, device="cuda")
    frame = table.to_cudf()
    assert isinstance(frame, cudf.DataFrame) and list(frame.columns) == list(columns)
    assert (frame.index.name, frame.index.to_pandas().tolist()) == (None, [7, 3, 5])
    for name in ["kind", "time", "score"]:
        pd.testing.assert_series_equal(frame[name].to_pandas(), expected[name])
    point = frame["point"].to_arrow().to_pylist()
    assert point[:2] == [{"x": 1, "tags": [{"k": "a"}], "raw": [255]}, None]
    assert frame["score"].to_pylibcudf()[0].data().ptr == table["score"].data.address


def test_a_dataframe_of_every_kind_of_column_can_be_queried(folder, rows):
    pytest.importorskip("cudf")
    frame = pagelift.read_table(folder, device="cuda").to_cudf()
    assert list(frame.columns) == rows.column_names
    even = frame[frame["id"] % 2 == 0]
    for name in ["word", "price", "flag", "vector", "holes", "point"]:
        assert even[name].to_arrow().to_pylist() == rows[name].to_pylist()[::2]


@pytest.mark.parametrize("executor", ["in-memory", "streaming"])
def test_polars_gpu_engine_takes_batches_on_the_card(folder, executor, monkeypatch):
    pytest.importorskip("cudf_polars")
    import polars as pl
    import rmm
    from pagelift import _polars_gpu
    from pagelift.polars import scan_parquet
    from polars.testing import assert_frame_equal

    pool = rmm.mr.CudaAsyncMemoryResource() if executor == "in-memory" else None
    engine = pl.GPUEngine(executor=executor, memory_resource=pool, raise_on_fail=True)
    options = {"batch_rows": 200, "narrow_decimals": True, "strings": "views", "row_index": "row"}
    scan = scan_parquet(folder, device="cuda", **options)
    queries = [
        scan.select("id", "flag", "word", "day", "price", "holes", "point", "row"),
        scan.filter(pl.col("maybe") > 4).group_by("word").agg(pl.col("price").sum()),
        scan.filter(pl.col("id") < 0).select("word"),
        scan.select(pl.len()),
    ]
    expected = [query.collect() for query in queries]
    # The engine has no limit on a plugin's scan, and hands this query back to the CPU.
    assert scan.select("id").head(2).collect(engine="gpu")["id"].to_list() == [0, 1]
    monkeypatch.setattr(_polars_gpu, "_CARD_DIVISOR", _polars_gpu.frame_bytes() // 2000)
    monkeypatch.delattr(pagelift.Column, "to_pyarrow")
    for query, rows in zip(queries, expected, strict=True):
        assert_frame_equal(query.collect(engine=engine), rows, check_row_order=False)
