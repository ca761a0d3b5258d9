"""Batches for Polars' GPU engine, cudf-polars, as its own frames on the card."""

import inspect
import math
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
import pyarrow as pa

from ._batches import BatchReader
from ._table import Column, Table

# The engine works on one frame at a time, and pays for each, so batches are joined. A query's
# intermediate columns take several times its frame, which may have this fraction of the card.
_CARD_DIVISOR = 16
# Rows, and the offsets of strings and lists, are counted in 31 bits. This is half of that, since
# the size of a frame is only estimated.
_MAX_ITEMS = 1 << 30


def is_called_by_gpu_engine() -> bool:
    """Polars tells a plugin nothing of the engine, and its others cannot take frames on a card.

    The same lazy frame may be collected by either, or be handed back by the GPU engine for an
    operation that it lacks. So each call of the source looks at who makes it.
    """
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] != "cudf_polars":
        frame = frame.f_back
    return frame is not None


def frame_bytes() -> int:
    """The size of a frame on the engine's card."""
    import rmm

    _, total_bytes = rmm.mr.available_device_memory()
    return int(total_bytes) // _CARD_DIVISOR


def _frame_count(first: Table, rows: int, frame_bytes: int) -> int:
    """The frames for so many rows, if all are like those of the first batch."""
    items = max([len(first), *(own.nbytes for own in first.columns if _has_offsets(own))])
    share = max(first.nbytes / frame_bytes, items / _MAX_ITEMS)
    return max(math.ceil(share * rows / max(len(first), 1)), 1)


def _has_offsets(column: Column) -> bool:
    return not (pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type))


class DeviceFrames(Iterator[Any]):
    """The streaming executor first takes all frames of a source, unless it is told their number.

    That number is chosen by the size of the first batch's rows. Each frame then ends at the first
    batch that reaches its share of the rows, and the last has all that are left.
    """

    def __init__(
        self, batches: BatchReader, rows: int, schema: Mapping[str, pl.DataType], frame_bytes: int
    ) -> None:
        self._batches, self._rows, self._schema = batches, rows, schema
        self._held = [first for first in [next(batches, None)] if first is not None]
        self._count = sum(_frame_count(first, rows, frame_bytes) for first in self._held)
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
    from cudf_polars import containers

    stream = plc.utils.CUDF_DEFAULT_STREAM
    converted = dict(zip(table.column_names, table.to_pylibcudf().columns(), strict=True))
    types = {name: containers.DataType(own) for name, own in schema.items()}
    columns = [
        containers.Column(_cast(converted[name], own), own, name=name)
        for name, own in types.items()
    ]
    return containers.DataFrame(columns, stream, len(table))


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
