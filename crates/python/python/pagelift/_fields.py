"""Tells the reader how the fields of a table's schema are found in its files."""

from collections.abc import Callable, Sequence

import pyarrow as pa

FIELD_ID = b"PARQUET:field_id"
_STORED_NAMES = b"pagelift:stored_names"


def with_metadata(field: pa.Field, key: bytes, value: bytes) -> pa.Field:
    return field.with_metadata({**(field.metadata or {}), key: value})


def stored_as(field: pa.Field, names: Sequence[str]) -> pa.Field:
    return with_metadata(field, _STORED_NAMES, "\n".join(names).encode())


def map_fields(schema: pa.Schema, change: Callable[[pa.Field], pa.Field]) -> pa.Schema:
    """Changes each column, and each field of a struct at any depth."""

    def inside(field: pa.Field) -> pa.Field:
        own = field.type
        if pa.types.is_struct(own):
            own = pa.struct([change(inside(child)) for child in own])
        elif pa.types.is_map(own):
            own = pa.map_(inside(own.key_field), inside(own.item_field), own.keys_sorted)
        elif pa.types.is_list(own) or pa.types.is_large_list(own):
            own = (pa.list_ if pa.types.is_list(own) else pa.large_list)(inside(own.value_field))
        return field.with_type(own)

    return pa.schema([change(inside(field)) for field in schema], schema.metadata)
