"""Arrow arrays on a card as pylibcudf's columns.

A column shares the buffers that cuDF lays out as Arrow does. cuDF's own kernels make the others, on
its default stream. Shared buffers are held as tensors, so they outlive the work that cuDF queues.
"""

from functools import cache
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pylibcudf as plc
from cuda.bindings import runtime

from . import _native

# cuDF counts the rows of a column, and the items of its lists, in 32 bits.
_MAX_ROWS = (1 << 31) - 1
# A view has its length, and then either its bytes, or a prefix, a buffer's number and an offset.
_VIEW_BYTES, _LENGTH_BYTES, _INLINE_BYTES = 16, 4, 12

_INT32, _INT64 = plc.DataType(plc.TypeId.INT32), plc.DataType(plc.TypeId.INT64)
_UINT8, _BOOL8 = plc.DataType(plc.TypeId.UINT8), plc.DataType(plc.TypeId.BOOL8)
_STRING, _LIST = plc.DataType(plc.TypeId.STRING), plc.DataType(plc.TypeId.LIST)

_VIEWS = (pa.string_view(), pa.binary_view())
_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_WITH_BYTES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_LARGE = (pa.types.is_large_string, pa.types.is_large_binary, pa.types.is_large_list)


def to_pylibcudf(table: _native.Table) -> plc.Table:
    """All work on the result has finished, so any stream may use it."""
    check_device(table.device)
    columns = [convert(table.column(place)) for place in range(table.num_columns)]
    plc.utils.CUDF_DEFAULT_STREAM.synchronize()
    return plc.Table(columns, table.num_rows)


def check_device(device: str) -> None:
    """cuDF works on CUDA's current card, whatever memory it is given."""
    if not device.startswith("cuda:"):
        raise ValueError(f"cuDF needs a table on a card, and this one is on {device!r}")
    _, current = runtime.cudaGetDevice()
    if device != f"cuda:{current}":
        raise ValueError(f"cuDF works on the current card, cuda:{current}, and not on {device}")
    # This gives the thread the card's context, which cuDF's wait for a stream takes for granted.
    runtime.cudaSetDevice(current)


def storage_type(column: _native.Column) -> pa.DataType:
    own = pa.field(column.field).type
    return getattr(own, "storage_type", own)


def convert(column: _native.Column) -> plc.Column:
    """Batches that cannot become one Arrow array of a useful size are joined by cuDF instead."""
    own = storage_type(column)
    is_apart = _has_indirection(own) or (column.nbytes > _MAX_ROWS and _has_offsets(own))
    batches = column.batches() if is_apart else []
    if len(batches) < 2:
        return _convert(column)
    try:
        return plc.concatenate.concatenate([_convert(batch) for batch in batches])
    except OverflowError as error:
        raise _too_large(column) from error


def _has_indirection(own: pa.DataType) -> bool:
    """Whether views or a dictionary are in the type, whose join would be work done in vain."""
    is_view = own in _VIEWS or isinstance(own, pa.ListViewType | pa.LargeListViewType)
    return is_view or pa.types.is_dictionary(own) or any(map(_has_indirection, _child_types(own)))


def _has_offsets(own: pa.DataType) -> bool:
    return own in _WITH_BYTES or pa.types.is_nested(own)


def _child_types(own: pa.DataType) -> list[pa.DataType]:
    own = getattr(own, "storage_type", own)
    return [own.field(place).type for place in range(own.num_fields)]


def _too_large(column: _native.Column) -> ValueError:
    return ValueError(
        f"column {pa.field(column.field).name!r} has more rows, list items or binary bytes than "
        f"the {_MAX_ROWS:,} that cuDF can count; convert the batches of iter_batches instead"
    )


def _convert(column: _native.Column, parent: plc.Column | None = None) -> plc.Column:
    """`parent` has the nulls of the structs around the column, which cuDF wants in each field."""
    own, rows = storage_type(column), column.num_rows
    if rows > _MAX_ROWS:
        raise _too_large(column)
    nulls = _nulls(column, parent)
    if pa.types.is_struct(own):
        fields = [_convert(child, nulls) for child in column.children()]
        return _like(nulls, plc.DataType(plc.TypeId.STRUCT), None, fields)
    if pa.types.is_null(own):
        return plc.Column.from_scalar(plc.Scalar.from_py(None, _STRING), rows)
    if pa.types.is_dictionary(own):
        keys = _like(nulls, plc.DataType.from_arrow(own.index_type), *_buffers(column))
        return _take_or_null(_items(column), keys)
    if pa.types.is_run_end_encoded(own):
        ends, values = map(_convert, column.children())
        return _take_or_null(values, _masked(_runs(ends, rows), nulls))
    if own in _VIEWS:
        return _from_views(column, nulls)
    if isinstance(own, pa.ListViewType | pa.LargeListViewType):
        width = _INT32 if isinstance(own, pa.ListViewType) else _INT64
        starts, lengths = (_as_int32(_like(nulls, width, data)) for data in _buffers(column))
        return _like(nulls, _LIST, None, list(_end_to_end(_items(column), starts, lengths)))
    if isinstance(own, pa.FixedSizeListType) or pa.types.is_fixed_size_binary(own):
        return _from_fixed_size(column, nulls)
    if own in _WITH_BYTES or isinstance(own, pa.ListType | pa.LargeListType | pa.MapType):
        return _from_offsets(column, nulls)
    return _from_values(column, nulls)


def _items(column: _native.Column) -> plc.Column:
    """The items of lists, or the entries of a dictionary."""
    return _convert(column.children()[0])


def _buffers(column: _native.Column) -> list[plc.gpumemoryview]:
    return [plc.gpumemoryview(own) for own in column.buffers()]


def _plain(dtype: plc.DataType, rows: int, data: plc.gpumemoryview) -> plc.Column:
    return plc.Column(dtype, rows, data, None, 0, 0, [])


def _nulls(column: _native.Column, parent: plc.Column | None) -> plc.Column:
    """A struct without fields, which has only the rows and the nulls that the column is to have."""
    bitmap = column.validity()
    mask, count = (None, 0) if bitmap is None else (plc.gpumemoryview(bitmap), column.null_count)
    own = plc.Column(plc.DataType(plc.TypeId.STRUCT), column.num_rows, None, mask, count, 0, [])
    if parent is None or not parent.null_count():
        return own
    if not count:
        return parent
    both, count = plc.null_mask.bitmask_and([own, parent])
    return own.with_mask(plc.gpumemoryview(both), count)


def _like(
    nulls: plc.Column, dtype: plc.DataType, data: Any, children: list[plc.Column] | None = None
) -> plc.Column:
    mask, count = nulls.null_mask(), nulls.null_count()
    return plc.Column(dtype, nulls.size(), data, mask, count, 0, children or [])


def _masked(values: plc.Column, nulls: plc.Column) -> plc.Column:
    return values.with_mask(nulls.null_mask(), nulls.null_count())


def _from_values(column: _native.Column, nulls: plc.Column) -> plc.Column:
    own = storage_type(column)
    if pa.types.is_decimal256(own) or pa.types.is_interval(own) or pa.types.is_union(own):
        raise TypeError(
            f"column {pa.field(column.field).name!r} has the type {own}, which cuDF lacks; "
            "leave it out of columns=, or give it another type in schema="
        )
    (data,) = _buffers(column)
    if pa.types.is_boolean(own):
        return _masked(plc.transform.mask_to_bools(data.ptr, 0, nulls.size()), nulls)
    if pa.types.is_float16(own):
        bits = _like(nulls, plc.DataType(plc.TypeId.UINT16), data)
        return _take_or_null(plc.Column.from_arrow(_all_half_floats()), bits)
    if pa.types.is_time32(own):
        ticks = plc.unary.cast(_like(nulls, _INT32, data), _INT64)
        return _like(nulls, plc.DataType.from_arrow(pa.duration(own.unit)), ticks.data())
    if pa.types.is_time64(own):
        own = pa.duration(own.unit)
    elif pa.types.is_date64(own) or pa.types.is_timestamp(own):
        own = pa.timestamp(getattr(own, "unit", "ms"))
    return _like(nulls, plc.DataType.from_arrow(own), data)


@cache
def _all_half_floats() -> pa.Array:
    """Each pattern of 16 bits as a float of 32. cuDF has no half floats to cast from."""
    return pa.array(range(1 << 16), pa.uint16()).view(pa.float16()).cast(pa.float32())


def _bytes(column: _native.Column, data: plc.gpumemoryview) -> plc.Column:
    if data.size > _MAX_ROWS:
        raise _too_large(column)
    return _plain(_UINT8, data.size, data)


def _from_offsets(column: _native.Column, nulls: plc.Column) -> plc.Column:
    """Strings, lists and maps; and binary values, which become lists of bytes."""
    own, buffers = storage_type(column), _buffers(column)
    width = _INT64 if any(is_large(own) for is_large in _LARGE) else _INT32
    offsets = _plain(width, nulls.size() + 1, buffers[0])
    if own in _TEXTS:
        result = _like(nulls, _STRING, buffers[1], [offsets])
    else:
        items = _bytes(column, buffers[1]) if own in _WITH_BYTES else _items(column)
        items = _first(items, _at(offsets, nulls.size()))
        result = _like(nulls, _LIST, None, [_as_int32(offsets), items])
    return _repacked(result) if _at(offsets, 0) or _has_items_in_nulls(offsets, nulls) else result


def _from_fixed_size(column: _native.Column, nulls: plc.Column) -> plc.Column:
    own = storage_type(column)
    if isinstance(own, pa.FixedSizeListType):
        size, items = own.list_size, _items(column)
    else:
        size, items = own.byte_width, _bytes(column, *_buffers(column))
    children = [_sequence(nulls.size() + 1, 0, size), _first(items, nulls.size() * size)]
    result = _like(nulls, _LIST, None, children)
    return _repacked(result) if nulls.null_count() else result


def _from_views(column: _native.Column, nulls: plc.Column) -> plc.Column:
    """The views and their buffers are put end to end, so that each value has a start among them."""
    rows, buffers = nulls.size(), [_bytes(column, data) for data in _buffers(column)]
    if sum(own.size() for own in buffers) > _MAX_ROWS:
        raise _too_large(column)
    ends = pa.array(accumulate(own.size() for own in buffers), pa.int32())
    words = _plain(_INT32, 4 * rows, buffers[0].data())
    lengths, numbers, offsets = (_take(words, _sequence(rows, word, 4)) for word in (0, 2, 3))
    is_inline = _operate(lengths, "LESS_EQUAL", _scalar(_INLINE_BYTES), _BOOL8)
    # An inline or a null view has no buffer's number, and cuDF gives null for one out of range.
    outside = _operate(_take_or_null(plc.Column.from_arrow(ends), numbers), "ADD", offsets, _INT32)
    inside = _sequence(rows, _LENGTH_BYTES, _VIEW_BYTES)
    starts = plc.copying.copy_if_else(inside, outside, is_inline)
    every_byte = plc.concatenate.concatenate(buffers)
    offsets, items = _end_to_end(every_byte, starts, _masked(lengths, nulls))
    if storage_type(column) in _TEXTS:
        return _like(nulls, _STRING, items.data(), [offsets])
    return _like(nulls, _LIST, None, [offsets, items])


def _end_to_end(
    items: plc.Column, starts: plc.Column, lengths: plc.Column
) -> tuple[plc.Column, plc.Column]:
    """The offsets and the items of lists that lie anywhere among `items`. A null length is 0."""
    if not starts.size():
        return _sequence(1, 0, 0), _first(items, 0)
    starts, lengths = (plc.replace.replace_nulls(own, _scalar(0)) for own in (starts, lengths))
    places = plc.lists.sequences(starts, lengths).list_view()
    return places.offsets(), _take(items, places.child())


def _runs(ends: plc.Column, rows: int) -> plc.Column:
    """The number of each row's run."""
    haystack, needles = plc.Table([_as_int32(ends)]), plc.Table([_sequence(rows, 0, 1)])
    order, null_order = [plc.types.Order.ASCENDING], [plc.types.NullOrder.AFTER]
    return plc.search.upper_bound(haystack, needles, order, null_order)


def _has_items_in_nulls(offsets: plc.Column, nulls: plc.Column) -> bool:
    """Arrow lets a null string or list cover items, and cuDF's kernels count on it having none."""
    if not nulls.null_count():
        return False
    rows = nulls.size()
    starts, stops = plc.copying.slice(offsets, [0, rows, 1, rows + 1])
    has_items = _operate(starts, "NOT_EQUAL", stops, _BOOL8)
    is_wrong = _operate(has_items, "LOGICAL_AND", plc.unary.is_null(nulls), _BOOL8)
    return bool(plc.reduce.reduce(is_wrong, plc.aggregation.any(), _BOOL8).to_py())


def _repacked(values: plc.Column) -> plc.Column:
    """A gather gives offsets that start at 0, and nulls that cover no items."""
    return _take(values, _sequence(values.size(), 0, 1))


def _take(values: plc.Column, places: plc.Column) -> plc.Column:
    policy = plc.copying.OutOfBoundsPolicy.DONT_CHECK
    return plc.copying.gather(plc.Table([values]), places, policy).columns()[0]


def _take_or_null(values: plc.Column, places: plc.Column) -> plc.Column:
    """A place that is null or beyond the values gives a null."""
    places = _as_int32(places)
    if places.null_count():
        places = plc.replace.replace_nulls(places, _scalar(values.size()))
    policy = plc.copying.OutOfBoundsPolicy.NULLIFY
    return plc.copying.gather(plc.Table([values]), places, policy).columns()[0]


def _first(values: plc.Column, rows: int) -> plc.Column:
    return values if rows == values.size() else plc.copying.slice(values, [0, rows])[0]


def _at(numbers: plc.Column, row: int) -> int:
    return int(plc.copying.get_element(numbers, row).to_py())


def _as_int32(numbers: plc.Column) -> plc.Column:
    return numbers if numbers.type() == _INT32 else plc.unary.cast(numbers, _INT32)


def _scalar(number: int) -> plc.Scalar:
    return plc.Scalar.from_py(number, _INT32)


def _sequence(rows: int, start: int, step: int) -> plc.Column:
    return plc.filling.sequence(rows, _scalar(start), _scalar(step))


def _operate(left: plc.Column, name: str, right: Any, result: plc.DataType) -> plc.Column:
    return plc.binaryop.binary_operation(left, right, plc.binaryop.BinaryOperator[name], result)
