"""The tests run against the installed wheel, on the devices in PAGELIFT_DEVICES."""

import datetime
import decimal
import os
import socket
import subprocess
import time
from types import SimpleNamespace
from urllib.request import urlopen

import numpy as np
import pyarrow as pa
import pyarrow.fs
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


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """MinIO on loopback, with a bucket called `bucket`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    key, secret = "tester", "a-secret-of-the-tests"
    settings = {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret}
    server = subprocess.Popen(
        ["minio", "server", "--quiet", "--address", address, tmp_path_factory.mktemp("minio")],
        env={**os.environ, **settings, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"},
        stdout=subprocess.DEVNULL,
    )
    try:
        while server.poll() is None and not is_ready(f"http://{address}/minio/health/cluster"):
            time.sleep(0.1)
        filesystem = pa.fs.S3FileSystem(
            access_key=key,
            secret_key=secret,
            endpoint_override=f"http://{address}",
            region="us-east-1",
            allow_bucket_creation=True,
        )
        filesystem.create_dir("bucket")
        options = {
            "aws_access_key_id": key,
            "aws_secret_access_key": secret,
            "aws_endpoint_url": f"http://{address}",
            "aws_region": "us-east-1",
            "aws_allow_http": "true",
        }
        yield SimpleNamespace(filesystem=filesystem, options=options)
    finally:
        server.kill()
        server.wait()


def is_ready(url):
    try:
        return urlopen(url).status == 200
    except OSError:
        return False
