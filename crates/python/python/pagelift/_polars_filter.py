"""A predicate of Polars as a filter in SQL, which keeps at least the rows that it keeps.

The two agree on nulls and on NaN. Polars shows an expression's kind only in its serialised form,
which changes between versions, so a part that is not recognised is left to Polars.
"""

import json
import math
from collections.abc import Iterable
from typing import Any

import polars as pl
import pyarrow as pa

_COMPARISONS = {"Eq": "=", "NotEq": "<>", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_BOUNDS = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}
_CONJUNCTIONS = {"And": True, "LogicalAnd": True, "Or": False, "LogicalOr": False}
# Each level of an expression is serialised by itself, and parsers limit their depth.
_MAX_DEPTH = 32


def comparable_types(stored: pa.Schema, schema: pl.Schema) -> pl.Schema:
    """The frame's schema, with `Object` for each column that Polars holds as another type.

    pagelift would read a value as the stored type, and so round it for a float16 column.
    """
    return pl.Schema(
        {own.name: schema[own.name] if _is_comparable(own.type) else pl.Object() for own in stored}
    )


def _is_comparable(stored: pa.DataType) -> bool:
    texts = (pa.string(), pa.large_string(), pa.string_view())
    if pa.types.is_dictionary(stored):
        return stored.value_type in texts
    if pa.types.is_timestamp(stored):
        return bool(stored.unit != "s")
    plain = (pa.bool_(), pa.float32(), pa.float64(), pa.date32(), *texts)
    return stored in plain or bool(pa.types.is_integer(stored) or pa.types.is_decimal(stored))


def to_sql(predicate: pl.Expr, schema: pl.Schema) -> str | None:
    """`None` if no part of the predicate can be expressed."""
    try:
        return _Node(predicate, schema).condition(is_negated=False, depth=0)
    except (pl.exceptions.PolarsError, LookupError, RecursionError):
        # A predicate with a Python function in it cannot be serialised.
        return None


def _combined(parts: Iterable[str | None], needs_all: bool) -> str | None:
    """A part that is not known could be true of any row."""
    parts = list(parts)
    known = [f"({part})" for part in parts if part is not None]
    if not known or not needs_all and len(known) < len(parts):
        return None
    return (" AND " if needs_all else " OR ").join(known)


class _Node:
    """An expression, and its serialised form."""

    def __init__(self, expression: pl.Expr, schema: pl.Schema) -> None:
        self._expression, self._schema = expression, schema
        self._form = json.loads(expression.meta.serialize(format="json"))
        is_tagged = isinstance(self._form, dict) and len(self._form) == 1
        tagged: tuple[str, Any] = next(iter(self._form.items())) if is_tagged else ("", None)
        self._kind, self._fields = tagged

    def _inputs(self, forms: list[Any]) -> list["_Node"]:
        """Values come from the expressions themselves, since JSON has no NaN and no infinity.

        The forms show that those are in the order that is expected.
        """
        inputs = [_Node(own, self._schema) for own in reversed(self._expression.meta.pop())]
        if [own._form for own in inputs] != forms:
            raise LookupError(
                "this version of Polars gives an expression's inputs in another order"
            )
        return inputs

    def condition(self, is_negated: bool, depth: int) -> str | None:
        """Negation is moved down to the single tests, since that of a superset is no superset."""
        if depth > _MAX_DEPTH:
            return None
        test = None
        match self._kind, self._fields:
            case "BinaryExpr", {"op": str(operator), "left": left, "right": right}:
                inputs = self._inputs([left, right])
                if operator in _CONJUNCTIONS:
                    parts = (own.condition(is_negated, depth + 1) for own in inputs)
                    return _combined(parts, _CONJUNCTIONS[operator] != is_negated)
                if operator in _COMPARISONS:
                    test = inputs[0]._comparison(_COMPARISONS[operator], inputs[1])
            case "Function", {"function": {"Boolean": "Not"}, "input": [only]}:
                return self._inputs([only])[0].condition(not is_negated, depth + 1)
            case "Function", {"function": function, "input": [_, *_] as forms}:
                first, *arguments = self._inputs(forms)
                test = first._function(function, arguments)
            case "Column", str(name) if self._schema[name] == pl.Boolean:
                test = _quoted(name, '"')
        return f"NOT ({test})" if test and is_negated else test

    def _comparison(self, operator: str, other: "_Node") -> str | None:
        if (own := self._column()) is None:
            return other._comparison(_MIRRORED[operator], self) if other._column() else None
        (name, dtype), value = own, other._value()
        if (column := other._column()) and self._kind == other._kind == "Column":
            is_alike = dtype == column[1] and (dtype.is_numeric() or dtype.is_temporal())
            return f"{name} {operator} {column[0]}" if is_alike else None
        # Categories may have an order of their own.
        if value is None or _is_category(dtype) and operator not in ("=", "<>"):
            return None
        literals = _literals(value, dtype)
        return f"{name} {operator} {literals[0]}" if literals else None

    def _function(self, function: object, arguments: list["_Node"]) -> str | None:
        column, values = self._column(), [own._value() for own in arguments]
        if column is None:
            return None
        name, dtype = column
        match function, values:
            case {"Boolean": "IsNull"}, []:
                return f"{name} IS NULL"
            case {"Boolean": "IsNotNull"}, []:
                return f"{name} IS NOT NULL"
            case {"Boolean": {"IsBetween": {"closed": str(closed)}}}, [_, _]:
                sides = list(map(self._comparison, _BOUNDS[closed], arguments))
                return None if None in sides else _combined(sides, needs_all=True)
            case {"Boolean": {"IsIn": {"nulls_equal": False}}}, [pl.Series(dtype=pl.List()) as own]:
                if own.has_nulls():
                    return None
                # To Polars a null among the values matches nothing, and makes nothing unknown.
                literals = _literals(own[0].drop_nulls(), dtype)
                return f"{name} IN ({', '.join(literals)})" if literals else None
            case {"StringExpr": "StartsWith"}, [pl.Series() as prefix] if dtype == pl.String:
                literals = _literals(prefix, dtype)
                return f"starts_with({name}, {literals[0]})" if literals else None
        return None

    def _column(self) -> tuple[str, pl.DataType] | None:
        """The quoted name and the type of a column, also under a cast that changes no value."""
        match self._kind, self._fields:
            case "Column", str(name):
                return _quoted(name, '"'), self._schema[name]
            case "Cast", {"expr": {"Column": str(name)}, "dtype": {"Literal": target}}:
                if _keeps_values(self._schema[name], target):
                    return _quoted(name, '"'), self._schema[name]
        return None

    def _value(self) -> pl.Series | None:
        """A constant as a series of one value."""
        return pl.select(self._expression).to_series() if _is_constant(self._form) else None


def _is_constant(form: object) -> bool:
    match form:
        case {"Literal": {"Scalar": _} | {"Dyn": _}}:
            return True
        case {"Cast": {"expr": inner}}:
            return _is_constant(inner)
        case {"Function": {"function": {"TemporalExpr": {"ReplaceTimeZone": _}}, "input": [*own]}}:
            return all(map(_is_constant, own))
    return False


def _is_category(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Categorical | pl.Enum)


def _keeps_values(dtype: pl.DataType, target: object) -> bool:
    """Polars widens a column to the type of what it is compared with."""
    match dtype, target:
        case pl.Decimal(precision=int(precision), scale=scale), {
            "Decimal": [int(digits), int(own)]
        }:
            return own >= scale and digits - own >= precision - scale
        case _, "Int64":
            return dtype in (pl.Int8, pl.Int16, pl.Int32, pl.UInt8, pl.UInt16, pl.UInt32)
        case _, "Int32":
            return dtype in (pl.Int8, pl.Int16, pl.UInt8, pl.UInt16)
    return False


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, 2 * mark) + mark


def _literals(values: pl.Series, dtype: pl.DataType) -> list[str] | None:
    """The values in SQL, if they mean the same there when compared with a column of this type."""
    own = values.dtype
    if values.has_nulls():
        return None
    if dtype.is_integer() and own.is_integer():
        return [str(value) for value in values]
    if dtype.is_decimal() and own.is_decimal():
        return values.cast(pl.String).to_list()
    if dtype in (pl.Float32, pl.Float64) and own == dtype:
        return [repr(value) if math.isfinite(value) else f"'{value}'" for value in values]
    if dtype == own == pl.Boolean:
        return [str(value).upper() for value in values]
    if (dtype == pl.String or _is_category(dtype)) and (own == pl.String or _is_category(own)):
        return [_quoted(value, "'") for value in values]
    if dtype == own and isinstance(own, pl.Date | pl.Datetime):
        return _times(values)
    return None


def _times(values: pl.Series) -> list[str] | None:
    """Instants are given in UTC, since a zone's own time can be ambiguous."""
    form = "%Y-%m-%d" if values.dtype == pl.Date else "%Y-%m-%d %H:%M:%S%.f"
    if getattr(values.dtype, "time_zone", None):
        values, form = values.dt.convert_time_zone("UTC"), f"{form}+00:00"
    # SQL's years have four digits.
    years = values.dt.year()
    if years.has_nulls() or not years.is_between(1, 9999).all():
        return None
    return [f"'{text}'" for text in values.dt.to_string(form)]
