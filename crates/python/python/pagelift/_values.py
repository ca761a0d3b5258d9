"""A caller's values as Arrow arrays, with nothing lost on the way."""

from decimal import Decimal
from typing import Any

import pyarrow as pa

_INT64 = range(-(1 << 63), 1 << 63)


def _has_nanoseconds(value: object) -> bool:
    """Only pandas' `Timestamp` and `Timedelta` can."""
    return any(getattr(value, name, 0) > 0 for name in ("nanosecond", "nanoseconds"))


def to_array(values: Any) -> pa.Array:
    """`pa.array` alone cuts times to microseconds, and guesses the type of a Polars series."""
    if hasattr(values, "__arrow_c_stream__"):
        return pa.chunked_array(values).combine_chunks()
    array = pa.array(values)
    is_timestamp = pa.types.is_timestamp(array.type)
    if (
        (is_timestamp or pa.types.is_duration(array.type))
        and isinstance(values, list | tuple)
        and any(map(_has_nanoseconds, values))
    ):
        exact = pa.timestamp("ns", array.type.tz) if is_timestamp else pa.duration("ns")
        return pa.array(values, exact)
    return array


def one_value(value: object) -> pa.Array:
    if isinstance(value, pa.Scalar):
        return pa.repeat(value, 1)
    return to_array([Decimal(value) if type(value) is int and value not in _INT64 else value])
