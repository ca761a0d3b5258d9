"""cuDF's frames and series as the native writer takes them, without leaving the card.

cuDF's own kernels lay a part of each column out as Arrow does, and the writer copies that.
"""

import json
from collections.abc import Iterator
from typing import Any

import cudf
import pyarrow as pa
import pylibcudf as plc
from cuda.bindings import runtime
from cudf.utils.dtypes import cudf_dtype_to_pa_type

# A frame is copied in parts of at most this size, unless one row is larger.
_PART_BYTES = 256 << 20
_MAX_SHORT_OFFSET = (1 << 31) - 1
_TEXTS = (pa.string(), pa.large_string())


def current_card() -> str:
    return f"cuda:{runtime.cudaGetDevice()[1]}"


def _arrow_type(dtype: Any) -> pa.DataType:
    """`to_arrow` cannot say, since its types depend on the values."""
    if isinstance(dtype, cudf.CategoricalDtype):
        return pa.dictionary(pa.int32(), _arrow_type(dtype.categories.dtype), bool(dtype.ordered))
    return getattr(dtype, "pyarrow_dtype", None) or cudf_dtype_to_pa_type(dtype)


def _can_become(own: pa.DataType, wanted: pa.DataType, series: cudf.Series) -> bool:
    """Whether two types differ only in a width that holds the same values."""
    if pa.types.is_dictionary(own) and pa.types.is_dictionary(wanted):
        has_keys = len(series.dtype.categories) <= 1 << (wanted.index_type.bit_width - 1)
        entries = own.value_type, wanted.value_type
        return has_keys and (entries[0] == entries[1] or _can_become(*entries, series))
    if pa.types.is_decimal(own) and pa.types.is_decimal(wanted) and wanted.bit_width <= 128:
        return bool((own.precision, own.scale) == (wanted.precision, wanted.scale))
    return own in _TEXTS and wanted in _TEXTS


class Converter:
    """A series, and its Arrow type in the file: `wanted` if it can be, or else its own."""

    def __init__(self, series: cudf.Series, wanted: pa.DataType | None = None) -> None:
        own = _arrow_type(series.dtype)
        self.type = wanted if wanted is not None and _can_become(own, wanted, series) else own
        self.column: plc.Column = series.to_pylibcudf()[0]
        self._entries = None
        if pa.types.is_dictionary(own):
            self._entries = series.dtype.categories.to_arrow().cast(self.type.value_type)

    def copy(self, start: int, stop: int) -> plc.Column:
        """A copy has no offset at any depth, and no bytes but its own."""
        return plc.copying.slice(self.column, [start, stop])[0].copy()

    def native(self, copy: plc.Column) -> object:
        return _native(copy, self.type, self._entries)


def _cast(column: plc.Column, to: pa.DataType) -> plc.Column:
    dtype = plc.DataType.from_arrow(to)
    return column if column.type() == dtype else plc.unary.cast(column, dtype)


def _native(column: plc.Column, own: pa.DataType, entries: pa.Array | None = None) -> object:
    """An array's type, rows and nulls, the spans of its validity and buffers, and its children."""
    own, rows = getattr(own, "storage_type", own), column.size()
    if not rows or pa.types.is_null(own):
        return pa.nulls(rows, own)
    children: list[object] = []
    if pa.types.is_struct(own):
        buffers = []
        children = [_native(column.child(place), field.type) for place, field in enumerate(own)]
    elif own in _TEXTS:
        text = column.data()
        if own == pa.string() and text is not None and text.size > _MAX_SHORT_OFFSET:
            raise ValueError("a series with over 2 GiB of text has to be written as a cuDF frame")
        width = pa.int32() if own == pa.string() else pa.int64()
        buffers = [_cast(column.child(0), width).data(), text]
    elif isinstance(own, pa.ListType | pa.LargeListType):
        width = pa.int32() if isinstance(own, pa.ListType) else pa.int64()
        buffers = [_cast(column.child(0), width).data()]
        children = [_native(column.child(1), own.value_type)]
    elif entries is not None:
        buffers, children = [_cast(column, own.index_type).data()], [entries]
    elif pa.types.is_boolean(own):
        buffers = [plc.transform.bools_to_mask(column)[0]]
    elif pa.types.is_decimal(own):
        buffers = [_cast(column, own).data()]
    elif pa.types.is_primitive(own) and column.data().size >= rows * own.byte_width:
        buffers = [column.data()]
    else:
        raise TypeError(f"a cuDF column of the type {own} cannot be written; call to_arrow() first")
    validity = column.null_mask() if column.null_count() else None
    return pa.nulls(0, own), rows, column.null_count(), validity, buffers, children


def _bytes_of(column: plc.Column) -> int:
    own = column.data()
    return (0 if own is None else int(own.size)) + sum(map(_bytes_of, column.children()))


def _parts(converters: list[Converter], rows: int) -> Iterator[tuple[int, list[object]]]:
    """The rows and the columns of each part."""
    count = sum(_bytes_of(converter.column) for converter in converters) // _PART_BYTES + 1
    step = max(-(-rows // count), 1)
    left = [(start, min(start + step, rows)) for start in reversed(range(0, rows, step))]
    while left:
        start, stop = left.pop()
        copies = [converter.copy(start, stop) for converter in converters]
        if stop - start > 1 and sum(map(_bytes_of, copies)) > _PART_BYTES:
            left += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
        else:
            pairs = zip(converters, copies, strict=True)
            yield stop - start, [converter.native(own) for converter, own in pairs]


def of_frame(
    frame: cudf.DataFrame, wanted: pa.Schema | None
) -> tuple[pa.Schema, Iterator[tuple[int, list[object]]]]:
    """The columns and the metadata are those of `to_arrow`, which stores any index but a range."""
    model, index = frame.iloc[:0].to_arrow().schema, frame.index
    columns, metadata = [series for _, series in frame.items()], model.pandas_metadata
    if isinstance(index, cudf.RangeIndex):
        bounds = {"start": index.start, "stop": index.stop, "step": index.step}
        metadata["index_columns"] = [{"kind": "range", "name": index.name} | bounds]
    else:
        columns += [series for _, series in index.to_frame(index=False).items()]
    types = {field.name: field.type for field in wanted or []}
    named = {
        name: Converter(series, types.get(name))
        for name, series in zip(model.names, columns, strict=True)
    }
    fields = [(name, converter.type) for name, converter in named.items()]
    schema = pa.schema(fields, {"pandas": json.dumps(metadata)})
    return schema, _parts(list(named.values()), len(frame))
