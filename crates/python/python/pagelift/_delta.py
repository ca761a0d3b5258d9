"""A Delta Lake table as a read of files. The `deltalake` package reads its log."""

import datetime
from collections.abc import Collection
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable

from ._fields import FIELD_ID, map_fields, stored_as, with_metadata
from ._files import Input, Snapshot

_READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}
_MAX_READER_VERSION = 3
_PHYSICAL_NAME, _COLUMN_ID = b"delta.columnMapping.physicalName", b"delta.columnMapping.id"


def open_folder(folder: str, storage_options: dict[str, str] | None) -> DeltaTable | None:
    is_table = DeltaTable.is_deltatable(folder, storage_options)
    return DeltaTable(folder, storage_options=storage_options) if is_table else None


def storage(table: DeltaTable) -> dict[str, Any]:
    return {"storage_options": table._storage_options}


def snapshot(table: DeltaTable, tested: Collection[str]) -> Snapshot:
    """Only the `tested` columns are given bounds."""
    protocol = table.protocol()
    lacking = sorted(set(protocol.reader_features or ()) - _READER_FEATURES)
    if protocol.min_reader_version > _MAX_READER_VERSION:
        lacking.append(f"reader version {protocol.min_reader_version}")
    if lacking:
        raise NotImplementedError(
            f"the Delta table needs {', '.join(lacking)}, which pagelift lacks"
        )

    schema, settings = pa.schema(table.schema().to_arrow()), table.metadata()
    mode = settings.configuration.get("delta.columnMapping.mode", "none").lower()
    actions = pa.table(table.get_add_actions()).combine_chunks()
    partitions = [(name, _part(actions, "partition", name)) for name in settings.partition_columns]
    tested_fields = [field for field in schema if field.name in tested]
    bounds = [own for field in tested_fields if (own := _bounds(actions, field, mode != "none"))]
    deleted = {
        _location(batch["filepath"][row].as_py()): _unset(batch["selection_vector"][row].values)
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors())
        for row in range(batch.num_rows)
    }
    root, inputs = table.table_uri.rstrip("/"), []
    listed = actions.select(["path", "size_bytes"]).to_pylist() if len(actions) else []
    for row, (path, size) in enumerate(file.values() for file in listed):
        location = _location(path if ":/" in path else f"{root}/{path}")
        inputs.append(
            Input(
                location,
                size,
                [(name, values.slice(row, 1)) for name, values in partitions],
                [(name, low.slice(row, 1), high.slice(row, 1)) for name, low, high in bounds],
                [deleted.pop(location)] if location in deleted else [],
            )
        )
    if deleted:
        raise ValueError(f"the Delta table deletes rows of {min(deleted)}, which it does not list")
    if mode != "none":
        schema = map_fields(schema, _mapped)
    options = {"schema": schema, "match_columns": "field_id" if mode == "id" else "name"}
    return Snapshot(inputs, options)


def _location(uri: str) -> str:
    return unquote(uri.removeprefix("file://").removeprefix("file:"))


def _unset(is_kept: pa.Array) -> pa.Array:
    return pc.indices_nonzero(pc.invert(is_kept))


def _mapped(field: pa.Field) -> pa.Field:
    metadata = field.metadata or {}
    if _PHYSICAL_NAME not in metadata:
        return field
    field = stored_as(field, [metadata[_PHYSICAL_NAME].decode()])
    return with_metadata(field, FIELD_ID, metadata[_COLUMN_ID])


def _part(actions: pa.Table, struct: str, name: str) -> pa.Array:
    """A field of a column of structs, with a row for each file."""
    if len(actions) == 0:
        return pa.nulls(0)
    return pc.struct_field(actions[struct].chunk(0), [actions[struct].type.get_field_index(name)])


def _bounds(
    actions: pa.Table, field: pa.Field, is_mapped: bool
) -> tuple[str, pa.Array, pa.Array] | None:
    """The log writes floats and decimals as JSON numbers, maybe rounded, so those get none."""
    name = field.metadata[_PHYSICAL_NAME].decode() if is_mapped else field.name
    kinds = (pa.types.is_integer, pa.types.is_date, pa.types.is_timestamp, pa.types.is_string)
    if not any(is_kind(field.type) for is_kind in kinds) or not all(
        end in actions.column_names and name in actions[end].type.names for end in ("min", "max")
    ):
        return None
    low, high = _part(actions, "min", name), _part(actions, "max", name)
    if pa.types.is_timestamp(high.type):
        # The log keeps only milliseconds.
        margin = datetime.timedelta(milliseconds=1)
        low, high = pc.subtract(low, margin), pc.add(high, margin)
    return field.name, low, high
