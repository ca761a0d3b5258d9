"""The `RangeIndex` of pandas and cuDF, which a schema keeps in its metadata and in no column.

pandas makes one of any index whose values happen to be evenly spaced. So one that has a name is
data, and becomes a column as any other index does. One without a name only numbers the rows.
"""

import json
from collections.abc import Iterator, Sized
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa

from ._write_sources import Columns, Data

_UNNAMED = "__index_level_0__"


class _RangeIndex(NamedTuple):
    name: Any
    labels: range
    # What pyarrow would call its column.
    column: str


def _has(schema: pa.Schema, name: str) -> bool:
    return bool(schema.get_all_field_indices(name))


@lru_cache(maxsize=1)
def _index_columns(pandas_metadata: bytes) -> object:
    """Each batch of a table brings the same text, which describes every column."""
    return (json.loads(pandas_metadata) or {}).get("index_columns")


def _range_of(schema: pa.Schema) -> _RangeIndex | None:
    match _index_columns((schema.metadata or {}).get(b"pandas", b"{}")):
        case [{"kind": "range", "name": name, "start": start, "stop": stop, "step": step}]:
            column = _UNNAMED if name is None or _has(schema, str(name)) else str(name)
            return _RangeIndex(name, range(start, stop, step), column)
    return None


def _with_pandas_metadata(schema: pa.Schema, **changes: object) -> pa.Schema:
    changed = json.dumps(schema.pandas_metadata | changes)
    return schema.with_metadata(schema.metadata | {b"pandas": changed})


def without_stale_range(data: Data, table: object) -> Data:
    """A filtered table keeps the metadata of the whole, which says nothing of its own rows."""
    index = _range_of(data.schema)
    if index and isinstance(table, Sized) and len(table) != len(index.labels):
        return data._replace(schema=_with_pandas_metadata(data.schema, index_columns=[]))
    return data


class IndexColumn:
    """Gives a write's schema a column for a named range, and fills it from each table's own."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema, index = schema, _range_of(schema)
        # The batches of a table all have its range. This is the latest, and its unused labels.
        self._index, self._left = index, range(0)
        if index and index.name is not None:
            described = {"name": index.name, "field_name": index.column, "metadata": None}
            described |= dict.fromkeys(["pandas_type", "numpy_type"], "int64")
            self.schema = _with_pandas_metadata(
                schema.append(pa.field(index.column, pa.int64())),
                index_columns=[index.column],
                columns=[*schema.pandas_metadata["columns"], described],
            )

    def fill(self, data: Data) -> Iterator[Columns | pa.RecordBatch]:
        index = _range_of(data.schema)
        has_stray_index = _has(data.schema, _UNNAMED) and not _has(self.schema, _UNNAMED)
        if index and _has(self.schema, index.column):
            yield from (self._labelled(part, index) for part in data.parts)
        elif (index and index.name is not None) or has_stray_index:
            raise ValueError(
                "the writer's schema has no column for the frame's index; make it with "
                "pyarrow.Schema.from_pandas(frame, preserve_index=True), or write "
                "frame.reset_index(drop=True)"
            )
        else:
            yield from data.parts

    def _labelled(
        self, part: Columns | pa.RecordBatch, index: _RangeIndex
    ) -> Columns | pa.RecordBatch:
        import numpy as np

        if index != self._index:
            self.check_end()
        left = self._left or index.labels
        own, self._index = left[: part.num_rows], index
        if len(own) < part.num_rows:
            raise self._mismatch()
        self._left = left[part.num_rows :] if own else self._left
        labels = pa.array(np.arange(own.start, own.stop, own.step, dtype=np.int64))
        if isinstance(part, Columns):
            schema = part.schema.append(pa.field(index.column, labels.type))
            return replace(part, schema=schema, natives=[*part.natives, labels])
        return part.append_column(index.column, labels)

    def check_end(self) -> None:
        """Fails if the batches were only some of a table's rows, and so got others' labels."""
        if self._left:
            raise self._mismatch()

    @staticmethod
    def _mismatch() -> ValueError:
        return ValueError(
            "the RangeIndex in the pandas metadata is not that of the written rows; make it a "
            "column with pyarrow.Table.from_pandas(frame, preserve_index=True), or drop it from "
            "the writer's schema and the tables with replace_schema_metadata()"
        )
