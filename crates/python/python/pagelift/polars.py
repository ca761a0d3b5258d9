"""A lazy frame of Polars whose rows pagelift reads."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from ._batches import BatchReader
from ._engine import Size
from ._native import FooterCache
from ._polars_filter import comparable_types, to_sql
from ._polars_frame import to_polars
from ._polars_gpu import DeviceFrames, frame_bytes, is_called_by_gpu_engine
from ._read import Options, Source, Split, iter_batches, partition_values, read_schema, read_table
from ._values import without_columns

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["scan_parquet"]

# Polars has methods for these, and could not push its own down past them.
_METHODS = {"columns": "select", "filters": "filter", "offset": "slice", "limit": "head"}


def scan_parquet(
    source: Source, *, device: object = "auto", scratch: Size = None, **options: "Unpack[Options]"
) -> pl.LazyFrame:
    """Like `polars.scan_parquet`. Batches are decoded and filtered on the device, and then copied.

    The query's columns, its limit and what pagelift can express of its predicate are pushed down.
    Polars' GPU engine is given the batches on the card, and filters them itself.

    The arguments are those of `read_table`, but for `columns`, `filters`, `offset` and `limit`.
    """
    for name in _METHODS.keys() & options.keys():
        raise TypeError(
            f"scan_parquet has no option {name!r}; call .{_METHODS[name]}() on its result"
        )
    if isinstance(source, Split):
        raise TypeError(
            "a Split has fixed its columns and rows; give the files that it was cut from"
        )
    # Each query goes through the files again.
    files = list(source) if isinstance(source, Iterator) and not hasattr(source, "read") else source
    options["footers"] = options.get("footers") or FooterCache()
    stored = read_schema(files, **options)
    texts = dict.fromkeys(_text_partitions(files, stored, options), pl.String())
    schema = pl.Schema({**to_polars(pa.Table.from_batches([], stored)).schema, **texts})
    types = comparable_types(stored, schema)

    def start(names: list[str], filters: str | None, limit: int | None) -> BatchReader:
        added = options.get("row_index"), options.get("file_name")
        columns = [name for name in names if name not in added]
        own: Options = {**options, "limit": limit}
        return iter_batches(
            files, columns=columns, filters=filters, device=device, scratch=scratch, **own
        )

    def frames(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        shown = schema.names() if columns is None else columns
        if predicate is not None or limit is not None or not is_called_by_gpu_engine():
            return host_frames(shown, predicate, limit)
        # A read of no columns counts the rows from the footers.
        counting: Options = {**options, "row_index": None, "file_name": None}
        rows = read_table(files, columns=[], device=device, scratch=scratch, **counting)
        if not rows.device.startswith("cuda"):
            return host_frames(shown, None, None)
        own = {name: schema[name] for name in shown}
        return DeviceFrames(start(shown, None, None), len(rows), own, frame_bytes())

    def host_frames(
        shown: list[str], predicate: pl.Expr | None, limit: int | None
    ) -> Iterator[pl.DataFrame]:
        tested = [] if predicate is None else predicate.meta.root_names()
        # A frame without columns would lose its number of rows.
        names = list(dict.fromkeys([*shown, *tested])) or schema.names()[:1]
        # Polars counts its limit before the predicate, and pagelift after its filter.
        filters = to_sql(predicate, types) if predicate is not None and limit is None else None
        is_empty = True
        with start(names, filters, limit) as batches:
            for batch in batches:
                frame = batch.to_polars().cast({own: texts[own] for own in texts.keys() & names})
                # The filter may have let more rows pass than the predicate does.
                frame = frame if predicate is None else frame.filter(predicate)
                yield _only(frame, shown)
                is_empty = False
        if is_empty:
            yield _only(pl.DataFrame(schema=schema), shown)

    return register_io_source(frames, schema=schema, validate_schema=True)


def _only(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """`select` would take some names for patterns, and without any it would lose the rows."""
    return frame[names] if names else to_polars(without_columns(len(frame)))


def _text_partitions(source: Source, schema: pa.Schema, options: Options) -> list[str]:
    """The partition keys that pagelift reads as dictionaries, and Polars as strings."""
    names = [own.name for own in schema if own.type == pa.dictionary(pa.int32(), pa.string())]
    try:
        keys = partition_values(source, options) if names else {}
    except ValueError:
        # Bytes and signed URLs cannot be split, and lie in no folder of partitions.
        return []
    return [name for name in names if name in keys]
