"""An Iceberg table, or a scan of one, as a read of files. `pyiceberg` reads its manifests."""

import struct
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.conversions import from_bytes
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.expressions.visitors import bind
from pyiceberg.io import FileIO
from pyiceberg.io.pyarrow import expression_to_pyarrow, schema_to_pyarrow
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.schema import Schema
from pyiceberg.table import DataScan, Table
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import NestedField, PrimitiveType, StructType, UUIDType

from ._expressions import from_expression
from ._fields import FIELD_ID, map_fields, stored_as
from ._files import Input, Snapshot
from ._storage import FileSystem, Ranges

# The settings of S3 that pagelift's own client can take over. With any other, the table's reads.
_S3_OPTIONS = {
    "access-key-id": "access_key_id",
    "secret-access-key": "secret_access_key",
    "session-token": "session_token",
    "region": "region",
    "endpoint": "endpoint",
    "anonymous": "skip_signature",
    "force-virtual-addressing": "virtual_hosted_style_request",
}
_CONCURRENT_DELETE_FILES = 16


class _TableFiles(FileSystem):
    """Reads with the table's own `FileIO`."""

    def __init__(self, io: FileIO) -> None:
        self._io = io

    def _read(self, path: str, ranges: Ranges) -> Sequence[bytes]:
        with self._io.new_input(path).open() as file:
            return [(file.seek(start), file.read(stop - start))[1] for start, stop in ranges]


def _scan(source: Table | DataScan) -> DataScan:
    return source.scan() if isinstance(source, Table) else source


def storage(source: Table | DataScan) -> dict[str, Any]:
    scan = _scan(source)
    scheme, has_scheme, _ = scan.table_metadata.location.partition(":/")
    if scheme == "file" or not has_scheme:
        return {}
    settings = {
        name.removeprefix(prefix): value
        for prefix in ("client.", "s3.")
        for name, value in scan.io.properties.items()
        if name.startswith(prefix)
    }
    # Only the table's own client finds a bucket's region, and the keys in a profile.
    is_complete = settings.keys() & {"region", "endpoint"} and settings.keys() & {
        "access-key-id",
        "anonymous",
    }
    if scheme in ("s3", "s3a") and is_complete and settings.keys() <= _S3_OPTIONS.keys():
        return {"storage_options": {_S3_OPTIONS[name]: value for name, value in settings.items()}}
    return {"filesystem": _TableFiles(scan.io)}


def snapshot(source: Table | DataScan, tested: Collection[str]) -> Snapshot:
    """Only the `tested` columns are given bounds."""
    scan = _scan(source)
    schema, tasks = scan.update(selected_fields=("*",)).projection(), list(scan.plan_files())
    for file in (file for task in tasks for file in (task.file, *task.delete_files)):
        if file.content == DataFileContent.EQUALITY_DELETES:
            raise NotImplementedError(
                "the Iceberg table has equality deletes, which pagelift lacks"
            )
        if file.file_format not in (FileFormat.PARQUET, FileFormat.PUFFIN):
            raise NotImplementedError(f"the Iceberg table has {file.file_format.name} files")

    delete_files = {file.file_path: file for task in tasks for file in task.delete_files}
    with ThreadPoolExecutor(_CONCURRENT_DELETE_FILES) as pool:
        contents = pool.map(lambda file: _read_deletes(scan.io, file), delete_files.values())
        deletes = dict(zip(delete_files, contents, strict=True))
    columns = {
        field.field_id: (field, schema_to_pyarrow(field.field_type))
        for field in schema.fields
        if field.field_type.is_primitive and not isinstance(field.field_type, UUIDType)
    }
    tested_columns = [column for column in columns.values() if column[0].name in tested]
    specs, inputs = scan.table_metadata.specs(), []
    for task in tasks:
        file, constants = task.file, []
        for place, part in enumerate(specs[file.spec_id].fields):
            if isinstance(part.transform, IdentityTransform) and part.source_id in columns:
                field, own_type = columns[part.source_id]
                constants.append((field.name, pa.array([file.partition[place]], own_type)))
        own_deletes = (deletes[own.file_path].get(file.file_path) for own in task.delete_files)
        inputs.append(
            Input(
                file.file_path.removeprefix("file://").removeprefix("file:"),
                file.file_size_in_bytes,
                constants,
                [own for column in tested_columns if (own := _bounds(file, *column))],
                [rows for rows in own_deletes if rows is not None],
            )
        )

    table = Snapshot(inputs, _matching(scan, schema), limit=scan.limit)
    if scan.row_filter != AlwaysTrue():
        bound = bind(schema, scan.row_filter, scan.case_sensitive)
        table.filter = from_expression(expression_to_pyarrow(bound, schema))
    if "*" not in scan.selected_fields:
        table.columns = list(_leaf_names(scan.projection().fields))
    return table


def _leaf_names(fields: Iterable[NestedField], prefix: str = "") -> Iterator[str]:
    for field in fields:
        if isinstance(field.field_type, StructType):
            yield from _leaf_names(field.field_type.fields, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name


def _matching(scan: DataScan, schema: Schema) -> dict[str, Any]:
    """The read's schema, the names of its fields in files without ids, and their defaults."""
    arrow, names = schema_to_pyarrow(schema), {}
    mapped = list(scan.table_metadata.name_mapping() or ())
    for own in mapped:
        names[own.field_id] = own.names
        mapped.extend(own.fields)
    if names:
        arrow = map_fields(
            arrow, lambda own: stored_as(own, names.get(int(own.metadata[FIELD_ID]), []))
        )
    defaults = {
        # The reader leaves the items of lists out of a name.
        str(schema.find_column_name(field.field_id)).replace(".element.", "."): pa.scalar(
            field.initial_default, schema_to_pyarrow(field.field_type)
        )
        for field in map(schema.find_field, schema.field_ids)
        if field.initial_default is not None
    }
    return {"schema": arrow, "match_columns": "field_id", "defaults": defaults}


def _bounds(
    file: DataFile, field: NestedField, own_type: pa.DataType
) -> tuple[str, pa.Array, pa.Array] | None:
    stored = cast(PrimitiveType, field.field_type)
    ends = [(known or {}).get(field.field_id) for known in (file.lower_bounds, file.upper_bounds)]
    try:
        low, high = (pa.array([from_bytes(stored, end)], own_type) for end in ends if end)
    except (struct.error, ValueError):
        # The file has no bounds, or those of a narrower type that the column once had.
        return None
    return field.name, low, high


def _read_deletes(io: FileIO, file: DataFile) -> dict[str, bytes | pa.Array]:
    """By data file, the rows that a delete file names."""
    with io.new_input(file.file_path).open() as stream:
        contents = stream.read()
    if file.file_format == FileFormat.PARQUET:
        rows = pq.ParquetFile(pa.py_buffer(contents)).read(["file_path", "pos"])
        grouped = rows.group_by("file_path").aggregate([("pos", "list")])
        pairs = zip(grouped["file_path"].to_pylist(), grouped["pos_list"], strict=True)
        return {path: positions.values.cast(pa.uint64()) for path, positions in pairs}
    vectors: dict[str, bytes | pa.Array] = {}
    for blob in PuffinFile(contents).footer.blobs:
        if blob.type == "deletion-vector-v1":
            # The bitmap follows its length and a magic number. The checksum covers the latter too.
            stored = contents[blob.offset :][: blob.length]
            if zlib.crc32(stored[4:-4]) != int.from_bytes(stored[-4:], "big"):
                raise ValueError(f"{file.file_path}: a deletion vector does not match its checksum")
            vectors[blob.properties["referenced-data-file"]] = stored[8:-4]
    return vectors
