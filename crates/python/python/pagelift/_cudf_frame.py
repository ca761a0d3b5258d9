"""A table as cuDF's dataframe, with what pylibcudf's columns do not keep of its schema."""

from typing import Any

import cudf
import pyarrow as pa
import pylibcudf as plc

from . import _native
from ._cudf import check_device, convert, storage_type


def to_cudf(table: _native.Table) -> cudf.DataFrame:
    check_device(table.device)
    schema = pa.schema(table.schema)
    if len(set(schema.names)) < len(schema):
        raise ValueError("cuDF needs columns of different names; to_pylibcudf() has no names")
    columns = {name: table.column(place) for place, name in enumerate(schema.names)}
    categories = {name: own for name, own in columns.items() if _is_category(own)}
    plain = {
        name: convert(own.indices() if name in categories else own) for name, own in columns.items()
    }
    metadata = {
        "columns": schema.names,
        "child_names": {field.name: _child_names(field.type) for field in schema},
        "index": cudf.RangeIndex(table.num_rows),
    }
    frame = cudf.DataFrame.from_pylibcudf(plc.Table(list(plain.values()), table.num_rows), metadata)
    for name, own in columns.items():
        if name in categories:
            frame[name] = _categorical(frame[name], own)
        elif zone := getattr(storage_type(own), "tz", None):
            frame[name] = frame[name].dt.tz_localize("UTC").dt.tz_convert(zone)
    return _with_index(frame, schema.pandas_metadata or {})


def _is_category(column: _native.Column) -> bool:
    """cuDF's categories cannot be lists, and so not binary values; nor can one be null."""
    own = storage_type(column)
    if not pa.types.is_dictionary(own):
        return False
    entries = own.value_type
    is_text = entries in (pa.string(), pa.large_string(), pa.string_view())
    is_number = pa.types.is_integer(entries) or pa.types.is_floating(entries)
    return (is_text or is_number) and not column.dictionary().null_count


def _categorical(codes: cudf.Series, column: _native.Column) -> cudf.Series:
    entries = cudf.Series.from_pylibcudf(convert(column.dictionary()))
    is_ordered = storage_type(column).ordered
    return cudf.Series(cudf.CategoricalIndex.from_codes(codes, entries, is_ordered))


def _child_names(own: pa.DataType) -> dict[str, Any]:
    """The names below a column, as cuDF nests them. A list has its offsets, and then its items."""
    own = getattr(own, "storage_type", own)
    if pa.types.is_dictionary(own) or pa.types.is_run_end_encoded(own):
        return _child_names(own.value_type)
    if pa.types.is_struct(own):
        return {field.name: _child_names(field.type) for field in own}
    # A binary value is a list too, and cuDF looks at these names only in lists.
    return {"offsets": {}, "items": _child_names(own.field(0).type) if own.num_fields else {}}


def _with_index(frame: cudf.DataFrame, pandas_metadata: dict[str, Any]) -> cudf.DataFrame:
    """The index that pandas stored, if all of its columns have been read."""
    stored = pandas_metadata.get("index_columns", [])
    if not stored or not all(isinstance(own, str) and own in frame.columns for own in stored):
        return frame
    names = {own.get("field_name"): own["name"] for own in pandas_metadata["columns"]}
    frame = frame.set_index(stored)
    frame.index.names = [names.get(own, own) for own in stored]
    return frame
