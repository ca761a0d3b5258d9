"""SQL text and pyarrow's tuples, as a filter."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from ._native import Filter

Condition = tuple[str, str, Any]
Filters = str | Sequence[Condition] | Sequence[Sequence[Condition]] | None

_INT64 = range(-(1 << 63), 1 << 63)


def _literal(value: object) -> pa.Array:
    return pa.array([Decimal(value) if type(value) is int and value not in _INT64 else value])


def _membership(column: str, values: Iterable[object]) -> Filter:
    """Never unknown: to pyarrow, a null is in a set that has one, and not in any other."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"the filter on {column!r} needs a collection of values, not {values!r}")
    literals = [_literal(value) for value in values]
    present = [literal for literal in literals if literal.null_count == 0]
    by_type: dict[pa.DataType, list[pa.Array]] = {}
    for literal in present:
        by_type.setdefault(literal.type, []).append(literal)
    found = [Filter.is_in(column, pa.concat_arrays(group)) for group in by_type.values()]
    if len(present) < len(literals):
        return Filter.any([Filter.is_null(column), *found])
    return Filter.all([~Filter.is_null(column), Filter.any(found)])


def _condition(condition: Condition) -> Filter:
    if not _is_condition(condition) or len(condition) != 3:
        raise ValueError(f"a condition is (column, operator, value), not {condition!r}")
    column, operator, value = condition
    operator = " ".join(str(operator).lower().split())
    if operator in ("in", "not in"):
        member = _membership(column, value)
        return member if operator == "in" else ~member
    literal = _literal(value)
    compared = Filter.compare(column, operator, literal)
    # To pyarrow, NaN is unequal to everything. In SQL it is the greatest number.
    if pa.types.is_floating(literal.type) and math.isnan(literal[0].as_py()):
        return ~Filter.is_null(column) if operator == "!=" else Filter.any([])
    if operator in (">", ">=") and (
        pa.types.is_floating(literal.type)
        or pa.types.is_integer(literal.type)
        or pa.types.is_decimal(literal.type)
    ):
        return Filter.all([compared, Filter.compare(column, "<=", _literal(math.inf))])
    return compared


def _is_condition(item: object) -> bool:
    return isinstance(item, tuple | list) and len(item) > 0 and isinstance(item[0], str)


def to_filter(filters: Filters) -> Filter | None:
    """A list of conditions means all of them, and a list of such lists any of those."""
    if filters is None:
        return None
    if isinstance(filters, str):
        return Filter.parse(filters)
    if not isinstance(filters, list | tuple):
        raise TypeError(f"filters takes SQL text or lists of tuples, not {type(filters).__name__}")
    if _is_condition(filters):
        raise ValueError(f"filters takes a list of conditions; write [{filters!r}]")
    groups: Sequence[Any] = [filters] if not filters or _is_condition(filters[0]) else filters
    return Filter.any([Filter.all([_condition(own) for own in group]) for group in groups])
