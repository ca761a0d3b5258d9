"""Comparisons as pyarrow means them: NaN is unequal to everything, and not the greatest number."""

import math
from collections.abc import Sequence

import pyarrow as pa

from ._native import Filter


def _with_nans(compared: Filter, operator: str, has_nan: Filter) -> Filter:
    """A comparison whose result is pyarrow's where there is a NaN, and still unknown for a null."""
    if operator == "!=":
        return ~_with_nans(~compared, "=", has_nan)
    return Filter.all([compared, Filter.any([~has_nan, ~compared])])


def comparison(column: str, operator: str, literal: pa.Array) -> Filter:
    compared = Filter.compare(column, operator, literal)
    if pa.types.is_floating(literal.type) and math.isnan(literal[0].as_py() or 0):
        return _with_nans(compared, operator, Filter.all([]))
    return _with_nans(compared, operator, Filter.is_nan(column))


def column_comparison(left: str, operator: str, right: str) -> Filter:
    has_nan = Filter.any([Filter.is_nan(left), Filter.is_nan(right)])
    return _with_nans(Filter.compare_columns(left, operator, right), operator, has_nan)


def membership(column: str, values: Sequence[pa.Array]) -> Filter:
    """It is never unknown: a null is in a set that has one, and not in any other."""
    present = [own.drop_null() for own in values if own.null_count < len(own)]
    found = [Filter.is_in(column, own) for own in present]
    if any(own.null_count for own in values):
        return Filter.any([Filter.is_null(column), *found])
    return Filter.all([~Filter.is_null(column), Filter.any(found)])
