"""Iceberg tables give the rows that `pyiceberg` does."""

import datetime
import decimal
import json
import os
import struct
import uuid
import zlib

import pagelift
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table import DataScan, FileScanTask
from pyiceberg.transforms import BucketTransform, DayTransform
from pyiceberg.types import DoubleType, LongType, StringType
from pyroaring import BitMap64

pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")


def rows_from(first, count=40):
    numbers, start = range(first, first + count), datetime.datetime(2024, 1, 1)
    return pa.table(
        {
            "id": pa.array(numbers, pa.int32()),
            "part": [["a b", "50%/=", None][n % 3] for n in numbers],
            "at": [start + datetime.timedelta(minutes=10 * n) for n in numbers],
            "f": pa.array([n / 4 for n in numbers], pa.float32()),
            "price": pa.array([decimal.Decimal(n) / 10 for n in numbers], pa.decimal128(9, 2)),
            "s": [None if n % 7 == 0 else {"a": n, "b": [{"c": f"t{n}"}]} for n in numbers],
            "m": pa.array([{"k": n} for n in numbers], pa.map_(pa.string(), pa.int64())),
        }
    )


def create(tmp_path, warehouse=None, **properties):
    warehouse = warehouse or f"file://{tmp_path}/a warehouse"
    catalog = SqlCatalog("c", uri=f"sqlite:///{tmp_path}/c.db", warehouse=warehouse, **properties)
    catalog.create_namespace("n")
    return catalog.create_table("n.t", rows_from(0).schema)


def ours(source, device, **options):
    table = pagelift.read_table(source, device=device, **options).to_pyarrow()
    return sorted(table.to_pylist(), key=lambda row: row["id"])


def theirs(scan):
    return sorted(scan.to_arrow().to_pylist(), key=lambda row: row["id"])


@pytest.mark.parametrize("place", ["local", "s3", "s3 through its own client"])
def test_a_table_through_its_changes(place, request, tmp_path, device):
    warehouse, properties = None, {}
    if place != "local":
        options, warehouse = request.getfixturevalue("s3").options, f"s3://bucket/{tmp_path.name}"
        properties = {
            "s3.endpoint": options["aws_endpoint_url"],
            "s3.region": options["aws_region"],
            "s3.access-key-id": options["aws_access_key_id"],
            "s3.secret-access-key": options["aws_secret_access_key"],
        } | ({} if place == "s3" else {"s3.connect-timeout": "60"})
    table = create(tmp_path, warehouse, **properties)
    assert ours(table, device) == []
    table.append(rows_from(0))
    first = table.current_snapshot().snapshot_id
    with table.update_spec() as spec:
        spec.add_identity("part").add_field("at", DayTransform(), "day")
    table.append(rows_from(130))
    with table.update_spec() as spec:
        spec.remove_field("day").add_field("id", BucketTransform(2), "bucket")
    table.delete("id < 3 or id = 140")
    table.overwrite(rows_from(10, 2), "id >= 10 and id < 15")
    with table.update_schema() as schema:
        schema.update_column("id", LongType()).update_column("f", DoubleType())
        schema.rename_column("part", "kind").rename_column("s.a", "z").delete_column("price")
        schema.add_column(("s", "new"), StringType()).move_first("f")
    table.update_schema().add_column("price", StringType()).commit()

    assert ours(table, device) == theirs(table.scan()) != []
    for condition in ["id >= 135", "kind = '50%/='", "kind IS NULL AND f < 2.5", "s.z > 160"]:
        expected = theirs(table.scan(condition))
        assert ours(table, device, filters=condition) == expected != []
        assert ours(table.scan(condition), device) == expected
    narrow = table.scan("f > 5", selected_fields=("id", "s.z"))
    assert ours(narrow, device) == theirs(narrow)
    assert ours(table.scan(snapshot_id=first), device) == rows_from(0).to_pylist()
    assert len(ours(table.scan(limit=5), device)) == 5
    assert "secret" not in pagelift.splits(table, 1)[0].json


def test_a_filter_leaves_files_closed(tmp_path, device):
    table = create(tmp_path)
    table.append(rows_from(0))
    (task,) = table.scan().plan_files()
    table.append(rows_from(100))
    os.remove(task.file.file_path.removeprefix("file://"))
    for condition in ["id > 138", "price = 13.9", "at > '2024-01-01 23:05'"]:
        assert ours(table, device, filters=condition) == rows_from(139, 1).to_pylist()


def test_files_without_ids_are_read_by_the_name_mapping(tmp_path, device):
    table = create(tmp_path)
    pq.write_table(rows_from(0), tmp_path / "plain.parquet")
    table.add_files([str(tmp_path / "plain.parquet")])
    table.update_schema().rename_column("f", "g").rename_column("s.b.element.c", "d").commit()
    assert ours(table, device) == theirs(table.scan())
    assert ours(table, device)[1]["s"] == {"a": 1, "b": [{"d": "t1"}]}


def delete_file(path, content, file_format=FileFormat.PARQUET):
    file = DataFile.from_args(
        content=content,
        file_path=str(path),
        file_format=file_format,
        partition=(),
        record_count=1,
        file_size_in_bytes=path.stat().st_size,
        equality_ids=[1],
    )
    file.spec_id = 0
    return file


def add_deletes(table, file, folder):
    """Adds a manifest of deletes to the current snapshot's list, which pyiceberg cannot do."""

    class DeleteWriter(ManifestWriterV2):
        def content(self):
            return ManifestContent.DELETES

        @property
        def _meta(self):
            return super()._meta | {"content": "deletes"}

    snapshot = table.current_snapshot()
    identity, number = snapshot.snapshot_id, snapshot.sequence_number
    output = table.io.new_output(f"{folder}/{uuid.uuid4()}.avro")
    with DeleteWriter(table.spec(), table.schema(), output, identity, "null") as writer:
        status = ManifestEntryStatus.ADDED
        writer.add(ManifestEntry.from_args(status=status, snapshot_id=identity, data_file=file))
    manifests = [*snapshot.manifests(table.io), writer.to_manifest_file()]
    path = f"{folder}/{uuid.uuid4()}.avro"
    with write_manifest_list(2, table.io.new_output(path), identity, None, number, "null") as both:
        both.add_manifests(manifests)
    changed = snapshot.model_copy(update={"manifest_list": path})
    return DataScan(table.metadata.model_copy(update={"snapshots": [changed]}), table.io)


def test_position_deletes_and_equality_deletes(tmp_path, device):
    table = create(tmp_path)
    table.append(rows_from(0))
    (task,) = table.scan().plan_files()
    table.append(rows_from(100))
    positions = {"file_path": [task.file.file_path] * 3 + ["another"], "pos": [0, 7, 39, 1]}
    pq.write_table(pa.table(positions), path := tmp_path / "deletes.parquet")
    scan = add_deletes(table, delete_file(path, DataFileContent.POSITION_DELETES), tmp_path)
    assert ours(scan, device) == theirs(scan)
    assert [row["id"] for row in ours(scan, device, filters="id < 9")] == [1, 2, 3, 4, 5, 6, 8]
    scan = add_deletes(table, delete_file(path, DataFileContent.EQUALITY_DELETES), tmp_path)
    with pytest.raises(ValueError, match="equality deletes"):
        ours(scan, device)


def test_deletion_vectors(tmp_path, device):
    """The vector is written as the Puffin specification has it."""
    table = create(tmp_path)
    table.append(rows_from(0))
    (task,) = table.scan().plan_files()
    vector = bytes.fromhex("d1d33964") + BitMap64(range(2, 39)).serialize()
    blob = struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
    described = {"type": "deletion-vector-v1", "fields": [], "offset": 4, "length": len(blob)}
    described |= {"snapshot-id": -1, "sequence-number": -1}
    described["properties"] = {"referenced-data-file": task.file.file_path, "cardinality": "37"}
    footer = json.dumps({"blobs": [described]}).encode()
    path = tmp_path / "vector.puffin"
    path.write_bytes(
        b"PFA1" + blob + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1"
    )

    class WithVector(DataScan):
        def plan_files(self):
            vectors = {delete_file(path, DataFileContent.POSITION_DELETES, FileFormat.PUFFIN)}
            return [FileScanTask(task.file, vectors)]

    scan = WithVector(table.metadata, table.io)
    assert [row["id"] for row in ours(scan, device)] == [0, 1, 39]
    assert ours(scan, device) == theirs(scan)
    path.write_bytes(path.read_bytes().replace(blob, blob[:-1] + bytes([blob[-1] ^ 1])))
    with pytest.raises(ValueError, match="checksum"):
        ours(scan, device)
