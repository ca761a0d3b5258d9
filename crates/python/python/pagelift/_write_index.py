"""The `RangeIndex` of pandas and cuDF, which a schema keeps in its metadata and in no column.

That metadata is true only of one file that has all of a frame's rows, in their order.
"""

import json
from collections.abc import Iterator, Sized
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from ._write_sources import Columns, Data

UNNAMED = "__index_level_0__"


class RangeIndex(NamedTuple):
    name: Any
    labels: range

    @property
    def only_counts(self) -> bool:
        """Whether it is the index that a frame gets if it is given none."""
        return self.name is None and self.labels == range(len(self.labels))

    def column_name(self, schema: pa.Schema) -> str:
        """As pyarrow names the column of any other index."""
        return UNNAMED if self.name is None or str(self.name) in schema.names else str(self.name)


def stored_range(schema: pa.Schema) -> RangeIndex | None:
    match (schema.pandas_metadata or {}).get("index_columns"):
        case [{"kind": "range", "name": name, "start": start, "stop": stop, "step": step}]:
            return RangeIndex(name, range(start, stop, step))
    return None


def range_of(table: object, schema: pa.Schema) -> RangeIndex | None:
    """A part of a table keeps the metadata of the whole, which then says nothing of its rows."""
    index = stored_range(schema)
    is_true = index and isinstance(table, Sized) and len(table) == len(index.labels)
    return index if is_true else None


def _with_pandas_metadata(schema: pa.Schema, **changes: object) -> pa.Schema:
    changed = json.dumps(schema.pandas_metadata | changes)
    return schema.with_metadata(schema.metadata | {b"pandas": changed})


def without_range(schema: pa.Schema) -> pa.Schema:
    return _with_pandas_metadata(schema, index_columns=[]) if stored_range(schema) else schema


def with_column(data: Data, index: RangeIndex) -> Data:
    """The data with the labels of its index as a last column."""
    import numpy as np

    name = index.column_name(data.schema)
    described = {"name": index.name, "field_name": name, "metadata": None}
    described |= dict.fromkeys(["pandas_type", "numpy_type"], "int64")
    columns = [*data.schema.pandas_metadata["columns"], described]
    schema = data.schema.append(pa.field(name, pa.int64()))
    schema = _with_pandas_metadata(schema, index_columns=[name], columns=columns)

    def parts() -> Iterator[Columns | pa.RecordBatch]:
        left = index.labels
        for part in data.parts:
            own, left = left[: part.num_rows], left[part.num_rows :]
            labels = pa.array(np.arange(own.start, own.stop, own.step, dtype=np.int64))
            if isinstance(part, Columns):
                yield replace(part, schema=schema, natives=[*part.natives, labels])
            else:
                yield part.append_column(name, labels)

    return Data(schema, parts(), data.device)
