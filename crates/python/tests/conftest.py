"""The tests run against the installed wheel, on the devices in PAGELIFT_DEVICES."""

import datetime
import decimal
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 3000


@pytest.fixture(params=os.environ.get("PAGELIFT_DEVICES", "cpu,emulator").split(","))
def device(request):
    return request.param


@pytest.fixture(scope="session")
def rows():
    random = np.random.default_rng(0)
    numbers = range(ROWS)
    gaps = random.random(ROWS) < 0.1
    floats = random.standard_normal(ROWS)
    floats[::97] = np.nan
    vectors = random.random((ROWS, 4), np.float32)
    return pa.table(
        {
            "id": np.arange(ROWS),
            "small": random.integers(0, 1000, ROWS).astype(np.uint16),
            "maybe": pa.array(random.integers(0, 9, ROWS, np.int32), mask=gaps),
            "float": floats,
            "flag": random.random(ROWS) < 0.5,
            "word": pa.array([f"wörd {n % 7 + n // 1000}" for n in numbers], mask=gaps[::-1]),
            "day": [datetime.date(2020, 1, 1) + datetime.timedelta(n) for n in numbers],
            "price": pa.array([decimal.Decimal(n) / 100 for n in numbers], pa.decimal128(9, 2)),
            "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), 4),
            "pair": [[n, -n] for n in numbers],
            "holes": [None if n % 5 == 0 else [n, None if n % 3 == 0 else 1] for n in numbers],
            "ragged": [list(range(n % 4)) for n in numbers],
            "point": [None if n % 11 == 0 else {"x": n, "y": n / 2} for n in numbers],
        }
    )


@pytest.fixture(scope="session")
def folder(rows, tmp_path_factory):
    """Three files of four row groups each."""
    folder = tmp_path_factory.mktemp("a folder")
    for number, codec in enumerate(["snappy", "zstd", "gzip"]):
        part = rows.slice(1000 * number, 1000)
        pq.write_table(part, folder / f"{number}.parquet", 300, compression=codec)
    return folder
