"""Delta tables give the rows that `deltalake` does."""

import datetime
import json
import struct
import zlib
from pathlib import Path
from urllib.parse import unquote

import pagelift
import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from pagelift.polars import scan_parquet
from pagelift.torch import ParquetDataset
from pyroaring import BitMap64

DAY = datetime.date(2024, 1, 5)


def rows_from(first, count=60):
    numbers = range(first, first + count)
    start = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
    return pa.table(
        {
            "id": numbers,
            "part": [["a b", "50%/=", None][n % 3] for n in numbers],
            "day": [DAY + datetime.timedelta(n // 100) for n in numbers],
            "at": [start + datetime.timedelta(microseconds=7 * n) for n in numbers],
            "s": [None if n % 7 == 0 else {"a": n, "b": [f"t{n}"]} for n in numbers],
        }
    )


def ours(source, device, **options):
    table = pagelift.read_table(source, device=device, **options).to_pyarrow()
    return table.sort_by("id").to_pylist()


def theirs(table, condition="true"):
    query = QueryBuilder().register("t", table).execute(f"SELECT * FROM t WHERE {condition}")
    return sorted(pa.table(query.read_all()).to_pylist(), key=lambda row: row["id"])


def assert_same(table, device):
    assert ours(table, device) == theirs(table) != []
    for condition in ["id >= 110", "part = '50%/='", "part IS NULL AND s.a < 30"]:
        assert ours(table, device, filters=condition) == theirs(table, condition)


def commit(folder, *actions):
    log = folder / "_delta_log"
    version = len(list(log.glob("*.json")))
    (log / f"{version:020}.json").write_text("".join(f"{json.dumps(own)}\n" for own in actions))


def logged(folder, kind):
    lines = (folder / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    return [action[kind] for action in map(json.loads, lines) if kind in action]


@pytest.mark.parametrize("place", ["local", "s3"])
def test_a_table_through_its_changes(place, request, tmp_path, device):
    uri, options = str(tmp_path / "a table"), None
    if place == "s3":
        uri, options = f"s3://bucket/delta {device}", request.getfixturevalue("s3").options
    write_deltalake(uri, rows_from(0), partition_by=["part", "day"], storage_options=options)
    table = DeltaTable(uri, storage_options=options)
    write_deltalake(table, rows_from(100), mode="append")
    table.delete("id % 5 = 0")
    table.update({"id": "id + 1000"}, predicate="id % 7 = 1")
    grown = rows_from(200, 5).append_column("added", pa.array([1.5] * 5))
    write_deltalake(table, grown, mode="append", schema_mode="merge")
    assert_same(table, device)
    assert ours(uri, device, storage_options=options) == theirs(table)
    assert pagelift.read_schema(table) == pa.schema(table.schema().to_arrow())
    parts = pagelift.splits(table, 3)
    assert "secret" not in "".join(part.json for part in parts)
    rows = [row for part in parts for row in ours(part, device, storage_options=options)]
    assert sorted(rows, key=lambda row: row["id"]) == theirs(table)

    table.load_as_version(0)
    assert ours(table, device) == rows_from(0).to_pylist()
    table = DeltaTable(uri, storage_options=options)
    table.delete()
    assert ours(table, device) == []


def test_a_filter_leaves_files_closed(tmp_path, device):
    write_deltalake(tmp_path, rows_from(0))
    (first,) = DeltaTable(tmp_path).file_uris()
    write_deltalake(tmp_path, rows_from(1000), mode="append")
    Path(first).unlink()
    last = rows_from(1059, 1)
    for condition in [("id", ">", 1058), ("at", ">=", last["at"][0].as_py())]:
        assert ours(tmp_path, device, filters=[condition]) == last.to_pylist()
    with pytest.raises(FileNotFoundError):
        ours(tmp_path, device)


@pytest.mark.parametrize("mode", ["name", "id"])
def test_column_mapping_follows_renames(tmp_path, device, mode):
    settings = {"delta.columnMapping.mode": mode}
    write_deltalake(tmp_path, rows_from(0), partition_by=["part"], configuration=settings)
    (metadata,) = logged(tmp_path, "metaData")
    schema = json.loads(metadata["schemaString"])
    fields = {field["name"]: field for field in schema["fields"]}
    fields["day"]["name"], fields["at"]["name"], fields["part"]["name"] = "at", "day", "kind"
    fields["s"]["type"]["fields"][1]["name"] = "tags"
    renamed = {"schemaString": json.dumps(schema), "partitionColumns": ["kind"]}
    commit(tmp_path, {"metaData": metadata | renamed})
    table = DeltaTable(tmp_path)
    assert ours(table, device) == theirs(table)
    (row,) = ours(table, device, filters="s.a = 1 AND id < 2 AND kind LIKE '5%'")
    assert (row["at"], row["s"], row["kind"]) == (DAY, {"a": 1, "tags": ["t1"]}, "50%/=")


def test_deletion_vectors(tmp_path, device):
    """The vector is written as the protocol's "Deletion Vector Format" has it."""
    folder = tmp_path / "a table"
    settings = {"delta.enableDeletionVectors": "true"}
    write_deltalake(folder, rows_from(0), partition_by=["part"], configuration=settings)
    bitmap = struct.pack("<I", 1681511377) + BitMap64([0, 3, 4]).serialize()
    framed = struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (folder / "vector.bin").write_bytes(framed)
    vector = {"storageType": "p", "pathOrInlineDv": (folder / "vector.bin").as_uri(), "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": 3}
    (add,) = [add for add in logged(folder, "add") if "50" in unquote(add["path"]).split("/")[0]]
    removal = {"path": add["path"], "dataChange": True, "deletionTimestamp": 0}
    commit(folder, {"remove": removal}, {"add": add | {"deletionVector": vector}})
    assert_same(DeltaTable(folder), device)
    assert set(range(60)) - {row["id"] for row in ours(folder, device)} == {1, 10, 13}
    assert sum(part.num_rows for part in pagelift.splits(folder, 2)) == 57


def test_a_table_is_a_source_for_datasets_and_frames(s3):
    uri = "s3://bucket/delta for others"
    write_deltalake(uri, rows_from(0), partition_by=["part"], storage_options=s3.options)
    table = DeltaTable(uri, storage_options=s3.options)
    table.delete("id < 10")
    dataset = ParquetDataset(table, 8, columns=["id"], shuffle=True, device="cpu")
    assert sorted(own for batch in dataset for own in batch["id"].tolist()) == list(range(10, 60))
    frame = scan_parquet(table, device="cpu").filter(part="a b").select("id").collect()
    assert sorted(frame["id"]) == list(range(12, 60, 3))


def test_what_is_lacking_or_mistaken_is_named(tmp_path):
    write_deltalake(tmp_path, rows_from(0), partition_by=["day"])
    with pytest.raises(OSError, match="by its own folder"):
        ours(tmp_path / f"day={DAY}", "cpu")
    with pytest.raises(TypeError, match="schema="):
        ours(tmp_path, "cpu", schema=rows_from(0).schema)
    features = {"readerFeatures": ["futureFeature"], "writerFeatures": ["futureFeature"]}
    commit(tmp_path, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(Exception, match="futureFeature"):
        ours(tmp_path, "cpu")
