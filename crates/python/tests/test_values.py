"""Times of pandas and Polars keep their nanoseconds, wherever a caller gives one."""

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
