"""Values of NumPy, pandas and Polars stay exact, wherever a caller gives one."""

import numpy as np
import pagelift
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

NANOS = 1_700_000_000_123_456_789
TIME, ZONED, SPAN = pd.Timestamp(NANOS), pd.Timestamp(NANOS, tz="Europe/Paris"), pd.Timedelta(NANOS)
TYPES = {
    "time": pa.timestamp("ns"),
    "zoned": pa.timestamp("ns", "Europe/Paris"),
    "span": pa.duration("ns"),
}


@pytest.fixture
def path(tmp_path):
    """Its first row has the second's time, cut to microseconds."""
    times = {name: pa.array([NANOS - 789, NANOS], own) for name, own in TYPES.items()}
    pq.write_table(pa.table(times | {"row": [0, 1]}), tmp_path / "t.parquet")
    return tmp_path / "t.parquet"


@pytest.mark.parametrize(
    "condition",
    [
        ("time", "=", TIME),
        ("zoned", ">=", ZONED),
        ("span", "in", [SPAN, None]),
        ("time", "in", pd.Series([TIME])),
        ("time", "in", pl.Series([NANOS], dtype=pl.Datetime("ns"))),
    ],
)
def test_in_a_filter(path, condition):
    table = pagelift.read_table(path, filters=[condition], device="cpu")
    assert table.to_pyarrow()["row"].to_pylist() == [1]


@pytest.mark.parametrize(
    ("stored", "operator", "value", "rows"),
    [
        (["a", "b", None], "in", pd.Series(["b", None]).unique(), [1, 2]),
        (["a", "b", None], "in", pl.Series(["b"], dtype=pl.Categorical), [1]),
        (["a", "b", None], "not in", pa.array(["b", None], pa.string_view()), [0]),
        (["a", "b", None], "in", np.array(["b"]), [1]),
        ([1, 2, None], "in", pd.Series([2, None], dtype="Int64"), [1, 2]),
        ([1, 2, None], "in", [2, pd.NA], [1, 2]),
        ([1, 2, None], "in", pd.Index([2]), [1]),
        ([1, 2, None], "in", pl.Series([2], dtype=pl.Int128), [1]),
        ([1, 2, None], "in", np.array([]), []),
        ([2**60, 2**60 + 24], "=", 2.0**60, [0]),
        (pa.array([0, 1], pa.time64("ns")), "in", pl.Series([1]).cast(pl.Time), [1]),
        (pa.array([0, 1], pa.date32()), "in", np.array(["1970-01-02"], "M8[D]"), [1]),
        (pa.array([0, 60], pa.timestamp("s")), "=", np.datetime64("1970-01-01T00:01"), [1]),
        (pa.array([0, 86400], pa.duration("s")), "=", np.timedelta64(1, "D"), [1]),
    ],
)
def test_other_values_in_a_filter(path, stored, operator, value, rows):
    pq.write_table(pa.table({"x": stored, "row": range(len(stored))}), path)
    table = pagelift.read_table(path, filters=[("x", operator, value)], device="cpu")
    assert table.to_pyarrow()["row"].to_pylist() == rows


def test_a_column_is_a_set_of_values(path):
    later = pagelift.read_table(path, offset=1, device="cpu")["time"]
    table = pagelift.read_table(path, filters=[("time", "in", later)], device="cpu")
    assert table.to_pyarrow()["row"].to_pylist() == [1]


def test_in_a_default(path):
    options = {"schema": pa.schema({"added": TYPES["time"]}), "defaults": {"added": TIME}}
    table = pagelift.read_table(path, device="cpu", **options)
    assert table.to_pyarrow()["added"].to_pylist() == [TIME, TIME]


def test_in_a_written_list(path):
    columns = {"time": [TIME, None], "zoned": [ZONED, None], "span": [SPAN, None]}
    pagelift.write_table(columns, path, device="cpu")
    assert pq.read_table(path) == pa.table(
        {n: pa.array([NANOS, None], t) for n, t in TYPES.items()}
    )
    pagelift.write_table({"x": [[{"time": TIME}]], "y": np.array([TIME])}, path, device="cpu")
    assert pq.read_table(path).to_pylist() == [{"x": [{"time": TIME}], "y": TIME}]


def test_a_writer_takes_times_in_any_unit_that_loses_nothing(path):
    whole = TIME.floor("s")
    with pagelift.ParquetWriter(path, pa.schema({"x": TYPES["time"]}), device="cpu") as writer:
        writer.write({"x": [whole]})
    assert pq.read_table(path)["x"].to_pylist() == [whole]
    writer = pagelift.ParquetWriter(path, pa.schema({"x": pa.timestamp("us")}), device="cpu")
    with pytest.raises(ValueError, match="would lose data"):
        writer.write({"x": [TIME]})
