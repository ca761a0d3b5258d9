"""SQL text, pyarrow's tuples and pyarrow's expressions, as a filter."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from ._conditions import comparison, membership
from ._expressions import from_expression
from ._native import Filter
from ._values import is_typed, one_value, to_array

Condition = tuple[str, str, Any]
Filters: TypeAlias = (
    str | pc.Expression | Sequence[Condition] | Sequence[Sequence[Condition]] | None
)


def _membership(column: str, values: Iterable[object]) -> Filter:
    is_collection = isinstance(values, Iterable) or hasattr(values, "__arrow_c_stream__")
    if isinstance(values, str | bytes) or not is_collection:
        raise TypeError(f"the filter on {column!r} needs a collection of values, not {values!r}")
    if is_typed(values):
        array = to_array(values)
        # pyarrow cannot drop the nulls of views, nor those among a dictionary's entries.
        plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
        array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
        return membership(column, [array.cast(plain.get(array.type, array.type))])
    by_type: dict[pa.DataType, list[pa.Array]] = {}
    for literal in map(one_value, values):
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
    return comparison(column, operator, one_value(value))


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
