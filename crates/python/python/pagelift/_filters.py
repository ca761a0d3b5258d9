"""SQL text, pyarrow's tuples and pyarrow's expressions, as a filter."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from ._conditions import comparison, membership
from ._expressions import from_expression
from ._native import Filter

Condition = tuple[str, str, Any]
Filters: TypeAlias = (
    str | pc.Expression | Sequence[Condition] | Sequence[Sequence[Condition]] | None
)

_INT64 = range(-(1 << 63), 1 << 63)


def _literal(value: object) -> pa.Array:
    return pa.array([Decimal(value) if type(value) is int and value not in _INT64 else value])


def _membership(column: str, values: Iterable[object]) -> Filter:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"the filter on {column!r} needs a collection of values, not {values!r}")
    by_type: dict[pa.DataType, list[pa.Array]] = {}
    for literal in map(_literal, values):
        by_type.setdefault(literal.type, []).append(literal)
    return membership(column, [pa.concat_arrays(group) for group in by_type.values()])


def _condition(condition: Condition) -> Filter:
    if not _is_condition(condition) or len(condition) != 3:
        raise ValueError(f"a condition is (column, operator, value), not {condition!r}")
    column, operator, value = condition
    operator = " ".join(str(operator).lower().split())
    if operator in ("in", "not in"):
        member = _membership(column, value)
        return member if operator == "in" else ~member
    return comparison(column, operator, _literal(value))


def _is_condition(item: object) -> bool:
    return isinstance(item, tuple | list) and len(item) > 0 and isinstance(item[0], str)


def to_filter(filters: Filters) -> Filter | None:
    """A list of conditions means all of them, and a list of such lists any of those."""
    if filters is None:
        return None
    if isinstance(filters, str):
        return Filter.parse(filters)
    if isinstance(filters, pc.Expression):
        return from_expression(filters)
    if not isinstance(filters, list | tuple):
        raise TypeError(
            "filters takes SQL text, a pyarrow expression or lists of tuples, "
            f"not {type(filters).__name__}"
        )
    if _is_condition(filters):
        raise ValueError(f"filters takes a list of conditions; write [{filters!r}]")
    groups: Sequence[Any] = [filters] if not filters or _is_condition(filters[0]) else filters
    return Filter.any([Filter.all([_condition(own) for own in group]) for group in groups])
