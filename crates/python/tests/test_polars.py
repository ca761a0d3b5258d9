"""The lazy scan, beside Polars' own."""

import datetime
import math
import operator
import os
import random
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pagelift.polars
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pagelift import _polars_gpu
from pagelift.polars import scan_parquet
from polars.testing import assert_frame_equal

ROWS = 600
START = datetime.datetime(2021, 11, 7)
NEW_YORK = ZoneInfo("America/New_York")
# The clocks of New York went back in these hours.
INSTANTS = [(START + datetime.timedelta(hours=n)).replace(tzinfo=datetime.UTC) for n in range(4, 8)]
TEXTS = ["", "a", "ab", "b'c", "''", "back\\", "\\'", "a%", "ü", 'q"', "z"]
FLOATS = [-math.inf, -1.5, -0.0, 0.0, 0.1, 1 / 3, 1e-40, 1e30, math.inf, math.nan]
# For each column: its type, its values, and further values to compare it with.
COLUMNS = {
    "small": (pa.int8(), [-128, -1, 0, 3, 127], [1000, 2.5, 1 << 40]),
    "other": (pa.int8(), [-1, 0, 3], []),
    "large": (pa.uint64(), [0, 7, (1 << 63) + 1, (1 << 64) - 1], [8]),
    "single": (pa.float32(), FLOATS, [1]),
    "double": (pa.float64(), FLOATS, [0]),
    "flag": (pa.bool_(), [False, True], []),
    'odd "name".x': (pa.string(), TEXTS, ["aa"]),
    "kind": (pa.dictionary(pa.int32(), pa.string()), TEXTS[:5], ["none"]),
    "price": (pa.decimal128(9, 2), [Decimal(n) / 20 for n in (-3, 0, 1, 20)], [1, 0.05]),
    "day": (pa.date32(), [datetime.date(year, 1, 1) for year in (1, 1969, 2021, 9999)], [START]),
    "time": (pa.timestamp("ns"), [START + datetime.timedelta(0, 0, n) for n in (0, 1, 999)], []),
    "zoned": (pa.timestamp("us", NEW_YORK.key), [own.astimezone(NEW_YORK) for own in INSTANTS], []),
}
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, draw = tmp_path_factory.mktemp("polars"), random.Random(0)
    columns = {"id": np.arange(ROWS), "items": [[n] * (n % 3) or None for n in range(ROWS)]}
    for name, (dtype, values, _) in COLUMNS.items():
        # Runs of few values give the statistics something to prune.
        runs = [draw.sample([*values, None], 2) for _ in range(ROWS // 50)]
        columns[name] = pa.array([draw.choice(runs[row // 50]) for row in range(ROWS)], dtype)
    for number in range(2):
        pq.write_table(
            pa.table(columns).slice(300 * number, 300), folder / f"{number}.parquet", 100
        )
    return folder


def random_test(draw):
    name = draw.choice(list(COLUMNS))
    column, (_, values, further) = pl.col(name), COLUMNS[name]
    compare, value = draw.choice(COMPARISONS), draw.choice(values + further)
    literal = pl.lit(value)
    tests = [
        lambda: compare(column, literal),
        lambda: compare(literal, column),
        lambda: column.is_in(draw.choices([*values, None], k=3), nulls_equal=draw.random() < 0.3),
        lambda: column.is_between(
            *map(pl.lit, draw.choices(values, k=2)), draw.choice(["both", "left", "right", "none"])
        ),
        lambda: draw.choice([column.is_null(), column.is_not_null(), pl.col("items").is_null()]),
        lambda: draw.choice([column.eq_missing(literal), pl.col("flag"), pl.col("id") % 3 == 0]),
        lambda: compare(pl.col("small"), pl.col(draw.choice(["other", "id"]))),
        lambda: pl.col('odd "name".x').str.starts_with(draw.choice(TEXTS)),
        lambda: compare(pl.col("id").cast(pl.Int8, strict=False), draw.randrange(127)),
    ]
    return draw.choices(tests, [5, 2, 3, 2, 1, 1, 1, 1, 0.5])[0]()


def random_predicate(draw, depth):
    if not depth or draw.random() < 0.4:
        predicate = random_test(draw)
    else:
        combine = draw.choice([operator.and_, operator.or_] * 4 + [operator.xor])
        predicate = combine(random_predicate(draw, depth - 1), random_predicate(draw, depth - 1))
    return ~predicate if draw.random() < 0.3 else predicate


def random_query(draw):
    """The calls that make a query of a lazy frame."""
    call = operator.methodcaller
    steps = [call("filter", random_predicate(draw, 2)) for _ in range(draw.choice([0, 1, 1, 1, 2]))]
    if draw.random() < 0.3:
        steps.append(call("slice", draw.choice([0, 0, 150, -70]), draw.choice([0, 5, 333])))
    draw.shuffle(steps)
    shown = draw.sample(["id", "items", *COLUMNS], draw.randint(1, 4))
    return [*steps, call("select", draw.choice([shown, shown, pl.all(), pl.len()]))]


def test_random_queries_give_what_polars_own_scan_gives(files, device):
    seed = os.environ.get("PAGELIFT_SEED", "0")
    theirs, ours = pl.scan_parquet(files), scan_parquet(files, device=device)
    assert ours.collect_schema() == theirs.collect_schema()
    compared = 0
    for case in range(400 if device == "cpu" else 100):
        frames = [theirs, ours]
        for step in random_query(random.Random(f"{seed} {device} {case}")):
            frames = [step(frame) for frame in frames]
        engine = "streaming" if case % 2 else "in-memory"
        try:
            frames[0].explain()
            # Pushed into Polars' own reader, a range that is empty can make it panic.
            plain = pl.QueryOptFlags(predicate_pushdown=False)
            expected = frames[0].collect(engine=engine, optimizations=plain)
        except pl.exceptions.PolarsError:
            continue
        found = frames[1].collect(engine=engine)
        assert found.schema == expected.schema and found.equals(expected), frames[1].explain()
        compared += 0 < len(expected) < ROWS
    assert compared > case // 2


@pytest.fixture
def decoded(monkeypatch):
    """The shape of each batch that has reached Polars."""
    shapes, to_polars = [], pagelift.Table.to_polars

    def spy(table):
        shapes.append((table.num_rows, table.column_names))
        return to_polars(table)

    monkeypatch.setattr(pagelift.Table, "to_polars", spy)
    return shapes


@pytest.mark.parametrize(
    "predicate",
    [
        pl.col("id").is_between(5, 9, "left") | (pl.col("id") > 590),
        ~((pl.col("small") < 3) | pl.col("flag")),
        pl.col("small").is_in([3, 127]) & pl.col("items").is_not_null(),
        pl.col("small") < pl.col("other"),
        pl.col("large") > 1 << 63,
        pl.col("single") == 0.1,
        pl.col("double") >= math.inf,
        pl.col("kind") == "b'c",
        pl.col('odd "name".x').str.starts_with("a"),
        pl.col("price") > Decimal("0.04"),
        pl.col("day") < datetime.date(2000, 1, 1),
        pl.col("time") > pl.lit(START, pl.Datetime("ns")),
        pl.col("zoned") == INSTANTS[2].astimezone(NEW_YORK),
    ],
    ids=range(13),
)
def test_only_the_rows_and_columns_of_a_query_reach_polars(files, decoded, predicate):
    found = scan_parquet(files).filter(predicate).select("id").collect()
    assert_frame_equal(found, pl.read_parquet(files).filter(predicate).select("id"))
    assert 0 < sum(rows for rows, _ in decoded) == len(found) < ROWS
    assert set(decoded[0][1]) == {"id", *predicate.meta.root_names()}


def test_the_part_of_a_predicate_that_pagelift_has_is_pushed_down(files, decoded):
    found = scan_parquet(files).filter((pl.col("id") < 10) & (pl.col("id") % 3 == 0)).collect()
    assert found["id"].to_list() == [0, 3, 6, 9] and sum(rows for rows, _ in decoded) == 10


def test_a_limit_counts_before_a_later_predicate(files, decoded):
    assert scan_parquet(files).head(10).filter(pl.col("id") > 7).collect()["id"].to_list() == [8, 9]
    assert sum(rows for rows, _ in decoded) == 10
    assert scan_parquet(files).filter(pl.col("id") > 7).head(2).collect()["id"].to_list() == [8, 9]


def test_long_predicates_and_python_functions(files):
    many = pl.any_horizontal(pl.col("id") == 2 * n for n in range(150))
    odd = pl.col("id").map_elements({1, 3, 5, 7, 9, 11}.__contains__, pl.Boolean)
    for predicate, rows in [(many, 150), (odd & (pl.col("id") < 10), 5)]:
        assert len(scan_parquet(files).filter(predicate).collect()) == rows


def test_columns_that_polars_converts_are_compared_as_polars_has_them(tmp_path):
    table = {
        "half": np.array([0.1, 0.2], np.float16),
        "seconds": pa.array([0, 1], pa.timestamp("s")),
        "millis": pa.array([0, 1500], pa.timestamp("ms")),
    }
    with pa.ipc.new_file(tmp_path / "a.arrow", pa.table(table).schema) as file:
        file.write_table(pa.table(table))
    lazy, between = scan_parquet(tmp_path), datetime.datetime(1970, 1, 1, 0, 0, 0, 500_000)
    whole, seconds = lazy.collect(), pl.col("seconds")
    for predicate in [pl.col("half") < 0.1, seconds < between, seconds < pl.col("millis")]:
        assert_frame_equal(lazy.filter(predicate).collect(), whole.filter(predicate))


def test_polars_own_files_and_partitions(tmp_path, device):
    frame = pl.DataFrame(
        {
            "level": pl.Series(["low", "high", "mid"] * 4, dtype=pl.Enum(["low", "mid", "high"])),
            "kind": pl.Series(list("abcd") * 3, dtype=pl.Categorical),
            "point": [{"x": n, "tags": ["a"] * n} for n in range(12)],
            "wait": [datetime.timedelta(n) for n in range(12)],
            "clock": [datetime.time(n) for n in range(12)],
        }
    )
    for city, year in [("Oslo", 2020), ("Rome", 2021)]:
        (folder := tmp_path / f"city={city}" / f"year={year}").mkdir(parents=True)
        frame.write_parquet(folder / "0.parquet", row_group_size=5)
    ours, theirs = scan_parquet(tmp_path, device=device), pl.scan_parquet(tmp_path)
    tests = [pl.col("level") > "low", pl.col("level") == "mid", pl.col("kind").is_in(["a"])]
    for predicate in [pl.lit(True), pl.col("city") > "P", pl.col("year") == 2020, *tests]:
        assert_frame_equal(ours.filter(predicate).collect(), theirs.filter(predicate).collect())


@pytest.mark.parametrize(
    "query",
    [
        lambda scan: scan.with_row_index().select("index"),
        lambda scan: scan.head(2).with_row_index().select("index"),
        lambda scan: scan.select(pl.int_range(pl.len())),
        lambda scan: pl.LazyFrame({"a": [1]}).join(scan, how="cross").select("a"),
    ],
)
def test_a_query_can_need_rows_but_no_column(tmp_path, query):
    pq.write_table(pa.table({"x": range(5)}), tmp_path / "a.parquet")
    expected = query(pl.scan_parquet(tmp_path / "a.parquet")).collect()
    assert len(expected) >= 2
    assert_frame_equal(query(scan_parquet(tmp_path, device="cpu")).collect(), expected)


def test_odd_names_wide_decimals_and_the_files_name(tmp_path):
    path, price = tmp_path / "a.parquet", [Decimal("1.25")]
    columns = {"": [1], "*": [2], "^a.*$": [3], "a": pa.array(price, pa.decimal256(20, 2))}
    pq.write_table(pa.table(columns), path)
    found = scan_parquet(path, device="cpu", file_name="file").collect()
    assert found.columns == [*columns, "file"]
    assert found.rows() == [(1, 2, 3, *price, str(path))]
    pq.write_table(pa.table({"a": pa.array(price, pa.decimal256(50, 2))}), path)
    with pytest.raises(TypeError, match="'a' has the type decimal256"):
        scan_parquet(path, device="cpu")


def test_options_and_sources(files):
    first = (files / "0.parquet").read_bytes()
    numbered = scan_parquet(iter([first, files / "1.parquet"]), row_index="row")
    assert numbered.filter(pl.col("row") == 7).select("id").collect()["id"].to_list() == [7, 307]
    assert numbered.select("row").collect()["row"].to_list() == [*range(300)] * 2
    with pytest.raises(TypeError, match=r"call \.head\(\)"):
        scan_parquet(files, limit=5)
    with pytest.raises(FileNotFoundError):
        scan_parquet(files / "no such.parquet")


@pytest.mark.parametrize("frame_bytes", [1 << 30, 1000, 100])
def test_the_gpu_engine_gets_as_many_frames_as_it_was_told(files, device, frame_bytes, monkeypatch):
    monkeypatch.setattr(_polars_gpu, "_frame", lambda table, schema: table.to_polars())
    batches = pagelift.iter_batches(files, columns=["id"], batch_size=70, device=device)
    frames = _polars_gpu.DeviceFrames(batches, ROWS, {"id": pl.Int64()}, frame_bytes)
    count, taken = len(frames), list(frames)
    assert len(taken) == count >= 8 * ROWS / frame_bytes
    assert max(map(len, taken)) < frame_bytes / 8 + 70
    assert pl.concat(taken)["id"].to_list() == list(range(ROWS))


@pytest.mark.parametrize(("column", "count"), [("number", 2), ("text", 48)])
def test_a_frame_has_no_more_rows_or_text_than_cudf_counts(tmp_path, column, count, monkeypatch):
    monkeypatch.setattr(_polars_gpu, "_MAX_ITEMS", 500)
    pq.write_table(pa.table({"number": range(1000), "text": ["x" * 20] * 1000}), tmp_path / "a")
    batches = pagelift.iter_batches(tmp_path / "a", columns=[column], batch_size=100, device="cpu")
    assert count <= len(_polars_gpu.DeviceFrames(batches, 1000, {}, 1 << 30)) <= count + 1
