"""A caller's values as Arrow arrays, with nothing lost on the way."""

import sys
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import pyarrow as pa

_INT64 = range(-(1 << 63), 1 << 63)
# The types of NumPy, pandas and Polars whose values have to be taken one by one.
_NOT_IN_ARROW = ("object", "Object", "Int128", "UInt128")
_UNITS_IN_ARROW = ("[s]", "[ms]", "[us]", "[ns]", "datetime64[D]")


def is_of(value: object, library: str, kind: str) -> bool:
    """Whoever has one of a library's objects has imported it."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def is_typed(values: Any) -> bool:
    """Whether they are an array or a series whose type Arrow has."""
    if hasattr(values, "dtype"):
        return str(values.dtype) not in _NOT_IN_ARROW
    return hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__")


def _has_nanoseconds(value: Any) -> bool:
    """Only pandas' `Timestamp` and `Timedelta` can, at any depth."""
    if isinstance(value, Mapping | list | tuple):
        return any(map(_has_nanoseconds, value.values() if isinstance(value, Mapping) else value))
    return any(getattr(value, name, 0) > 0 for name in ("nanosecond", "nanoseconds"))


def _in_nanoseconds(own: pa.DataType) -> pa.DataType:
    if pa.types.is_list(own):
        return pa.list_(_in_nanoseconds(own.value_type))
    if pa.types.is_struct(own):
        return pa.struct([(child.name, _in_nanoseconds(child.type)) for child in own])
    if pa.types.is_timestamp(own):
        return pa.timestamp("ns", own.tz)
    return pa.duration("ns") if pa.types.is_duration(own) else own


def to_array(values: Any) -> pa.Array:
    """`pa.array` alone cuts times to microseconds, and guesses the type of a Polars series."""
    if not is_typed(values):
        values = values if hasattr(values, "ndim") else list(values)
        array = pa.array(values)
        exact = _in_nanoseconds(array.type)
        is_cut = exact != array.type and any(map(_has_nanoseconds, values))
        return pa.array(values, exact) if is_cut else array
    if is_of(values, "polars", "Series"):
        return values.to_arrow()
    if hasattr(values, "__arrow_c_stream__"):
        return pa.chunked_array(values).combine_chunks()
    is_time = is_of(values, "numpy", "ndarray") and values.dtype.kind in "mM"
    if is_time and not str(values.dtype).endswith(_UNITS_IN_ARROW):
        values = values.astype(f"{values.dtype.kind}8[s]", casting="safe")
    array = pa.array(values)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def one_value(value: Any) -> pa.Array:
    # A filter may list very many of these, and they need none of the checks below.
    if type(value) in (int, float, str):
        return pa.array([Decimal(value) if type(value) is int and value not in _INT64 else value])
    if isinstance(value, pa.Scalar):
        return pa.repeat(value, 1)
    if is_of(value, "numpy", "datetime64") or is_of(value, "numpy", "timedelta64"):
        return to_array(value.reshape(1))
    if type(value).__name__ in ("NAType", "NaTType"):
        return pa.nulls(1)
    return to_array([value])


def without_columns(num_rows: int) -> pa.Table:
    """pyarrow has no constructor for rows without columns, but keeps them in a selection."""
    return pa.table([pa.nulls(num_rows)], [""]).select([])
