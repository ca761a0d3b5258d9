"""Batches for Polars' GPU engine, cudf-polars, as its own frames on the card."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from ._batches import BatchReader
from ._table import Table

# The engine works on one frame at a time, and pays for each. Batches are joined up to this size.
_FRAME_BYTES = 1 << 30


def is_called_by_gpu_engine() -> bool:
    """Polars tells a plugin nothing of the engine, and its others cannot take frames on a card.

    The same lazy frame may be collected by either, or be handed back by the GPU engine for an
    operation that it lacks. So each call of the source looks at who makes it.
    """
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] != "cudf_polars":
        frame = frame.f_back
    return frame is not None


class DeviceFrames(Iterator[Any]):
    """The streaming executor first takes all frames of a source, unless it is told their number.

    That number is chosen by the size of the first batch's rows. Each frame then ends at the first
    batch that reaches its share of the rows, and the last has all that are left.
    """

    def __init__(self, batches: BatchReader, rows: int, schema: Mapping[str, pl.DataType]) -> None:
        self._batches, self._rows, self._schema = batches, rows, schema
        self._held = [first for first in [next(batches, None)] if first is not None]
        total_bytes = sum(own.nbytes * rows // max(len(own), 1) for own in self._held)
        self._count = max(-(-total_bytes // _FRAME_BYTES), len(self._held))
        self._frames_given, self._rows_read = 0, sum(map(len, self._held))

    def __len__(self) -> int:
        return self._count

    def __next__(self) -> Any:
        if self._frames_given == self._count:
            raise StopIteration
        self._frames_given += 1
        is_last, goal = self._frames_given == self._count, self._rows * self._frames_given
        tables, self._held = self._held, []
        while is_last or self._rows_read * self._count < goal:
            if (batch := next(self._batches, None)) is None:
                break
            tables.append(batch)
            self._rows_read += len(batch)
        if not tables:
            return pl.DataFrame(schema=self._schema)
        first, *others = (own._native for own in tables)
        return _frame(Table(first.followed_by(others)), self._schema)


def _frame(table: Table, schema: Mapping[str, pl.DataType]) -> Any:
    import pylibcudf as plc
    from cudf_polars.containers import Column, DataFrame, DataType

    stream = plc.utils.CUDF_DEFAULT_STREAM
    converted = dict(zip(table.column_names, table.to_pylibcudf().columns(), strict=True))
    types = {name: DataType(own) for name, own in schema.items()}
    columns = [Column(_cast(converted[name], own), own, name=name) for name, own in types.items()]
    return DataFrame(columns, stream, len(table))


def _cast(column: Any, to: Any) -> Any:
    """Polars has only decimals of 128 bits and no unit of seconds, but it has a type of nulls."""
    import pylibcudf as plc

    rows, children = column.size(), list(column.children())
    if to.id() == plc.TypeId.EMPTY:
        return plc.Column(to.plc_type, rows, None, None, rows, 0, [])
    if to.id() not in (plc.TypeId.LIST, plc.TypeId.STRUCT):
        return column if column.type() == to.plc_type else plc.unary.cast(column, to.plc_type)
    # A list's first child is its offsets.
    first = len(children) - len(to.children)
    children[first:] = map(_cast, children[first:], to.children)
    mask, nulls = column.null_mask(), column.null_count()
    return plc.Column(to.plc_type, rows, None, mask, nulls, column.offset(), children)
