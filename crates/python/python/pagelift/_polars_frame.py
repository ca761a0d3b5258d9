"""Rows on the host as a frame of Polars."""

import polars as pl
import pyarrow as pa

_MAX_DIGITS = 38


def to_polars(rows: pa.Table) -> pl.DataFrame:
    for place, field in enumerate(rows.schema):
        if pa.types.is_decimal256(field.type):
            narrow = _narrowed(field)
            rows = rows.set_column(place, narrow, rows.column(place).cast(narrow.type))
    frame = pl.DataFrame(pl.from_arrow(rows, rechunk=False))
    # Polars has made up a name for a column whose own is empty.
    frame.columns = rows.column_names
    return frame


def _narrowed(field: pa.Field) -> pa.Field:
    """Polars panics on decimals of 256 bits."""
    if field.type.precision > _MAX_DIGITS:
        raise TypeError(
            f"column {field.name!r} has the type {field.type}, but Polars' decimals have at most "
            f"{_MAX_DIGITS} digits; leave it out, or give it another type with schema="
        )
    return field.with_type(pa.decimal128(field.type.precision, field.type.scale))
