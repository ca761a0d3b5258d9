"""pyarrow's expressions as filters.

An expression shows its parts only when it is pickled. It is then an Arrow IPC file whose metadata
lists them in prefix order, and whose columns hold its literals and options.
"""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ._conditions import column_comparison, comparison, membership
from ._native import Filter

_OPERATORS = {
    "equal": ("=", "="),
    "not_equal": ("!=", "!="),
    "less": ("<", ">"),
    "less_equal": ("<=", ">="),
    "greater": (">", "<"),
    "greater_equal": (">=", "<="),
}
_MATCHES = ("starts_with", "ends_with", "match_substring", "match_like")
# The values of `null_matching_behavior`.
_MATCH_NULLS, _SKIP_NULLS = 0, 1

# A column's name, a literal, or a condition.
_Term = Any


@dataclass
class _Call:
    function: str
    arguments: list[_Term] = field(default_factory=list)
    options: Any = None


def from_expression(expression: pc.Expression) -> Filter:
    _, (serialized,) = expression.__reduce__()
    values = pa.ipc.open_file(serialized).get_batch(0)
    calls, entries = [_Call("")], iter(Filter.metadata_entries(serialized.to_pybytes()))
    for kind, text in entries:
        if kind == "call":
            calls.append(_Call(text))
        elif kind == "end":
            result = _apply(calls.pop())
            calls[-1].arguments.append(result)
        elif kind == "options":
            calls[-1].options = values.column(int(text))[0]
        elif kind == "literal":
            calls[-1].arguments.append(values.column(int(text)))
        elif kind == "nested_field_ref":
            calls[-1].arguments.append(".".join(next(entries)[1] for _ in range(int(text))))
        else:
            calls[-1].arguments.append(text)
    return _condition(calls[0].arguments[0])


def _condition(term: _Term) -> Filter:
    if isinstance(term, str):
        return Filter.compare(term, "=", pa.array([True]))
    if isinstance(term, pa.Array):
        if term.type not in (pa.bool_(), pa.null()):
            raise TypeError(f"the filter has {term[0]} where it needs a condition")
        return Filter.constant(term[0].as_py())
    assert isinstance(term, Filter)
    return term


def _apply(call: _Call) -> _Term:
    function, options = call.function, call.options
    match function, call.arguments:
        case "and_kleene", parts:
            return Filter.all([_condition(part) for part in parts])
        case "or_kleene", parts:
            return Filter.any([_condition(part) for part in parts])
        case "invert", [inner]:
            return ~_condition(inner)
        case _, [pa.Array(), pa.Array()] if options is None:
            return pc.call_function(function, call.arguments)
        case _, [str(column), pa.Array() as literal] if function in _OPERATORS:
            return comparison(column, _OPERATORS[function][0], literal)
        case _, [pa.Array() as literal, str(column)] if function in _OPERATORS:
            return comparison(column, _OPERATORS[function][1], literal)
        case _, [str(left), str(right)] if function in _OPERATORS:
            return column_comparison(left, _OPERATORS[function][0], right)
        case "is_null", [str(column)] if options is not None and options["nan_is_null"].as_py():
            return Filter.any([Filter.is_null(column), Filter.is_nan(column)])
        case "is_null", [str(column)]:
            return Filter.is_null(column)
        case "is_valid", [str(column)]:
            return ~Filter.is_null(column)
        case "is_nan", [str(column)]:
            return Filter.is_nan(column)
        case "is_in", [str(column)] if _null_matching(options) in (_MATCH_NULLS, _SKIP_NULLS):
            members = options["value_set"].values
            skips_nulls = _null_matching(options) == _SKIP_NULLS
            return membership(column, [members.drop_null() if skips_nulls else members])
        case _, [str(column)] if function in _MATCHES and not options["ignore_case"].as_py():
            return Filter.match(column, function, options["pattern"].as_buffer().to_pybytes())
    raise NotImplementedError(
        f"the filter calls {function!r} in a way that is not supported; an expression can have "
        f"&, |, ~, comparisons, isin, is_null, is_valid, is_nan, and {', '.join(_MATCHES)} with "
        "their case, each of a column itself"
    )


def _null_matching(options: pa.StructScalar) -> int:
    return int(options["null_matching_behavior"].as_py())
