"""What can be written: our tables, Arrow data, cuDF's frames, and dictionaries of tensors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from ._batches import BatchReader
from ._cuda_arrays import card_of, is_contiguous
from ._native import Tensor
from ._table import Column, Table
from ._values import is_of, is_typed, to_array


class _Part(NamedTuple):
    """One column, as the native writer takes it. Its device is `None` on the host."""

    type: pa.DataType
    device: str | None
    num_rows: int
    native: object
    # What has the memory that `native` points to.
    owner: object = None


@dataclass
class Columns:
    """The columns of one table, of which at least one is on a device."""

    schema: pa.Schema
    devices: set[str]
    num_rows: int
    natives: list[object]
    # It keeps the tensors alive.
    owner: object = field(repr=False)


class Data(NamedTuple):
    """What a write is given. A stream is not read before its parts are."""

    schema: pa.Schema
    parts: Iterable[Columns | pa.RecordBatch]
    # It is `None` for data on the host.
    device: str | None


def _device_tensor(name: str, value: Any) -> _Part | None:
    if isinstance(value, Tensor) and value.device != "cpu":
        shape, kind, address, device = value.shape, value.dtype, value.address, value.device
    elif interface := getattr(value, "__cuda_array_interface__", None):
        shape, kind, address = interface["shape"], interface["typestr"], interface["data"][0]
        if interface.get("mask") or not is_contiguous(interface):
            raise ValueError(f"tensor {name!r} needs to be contiguous, and without a mask")
        device = card_of(value)
    else:
        return None
    own = _tensor_type(name, shape, kind)
    return _Part(own, device, shape[0], (pa.array([], own), address, shape[0]), value)


def _tensor_type(name: str, shape: tuple[int, ...], kind: object) -> pa.DataType:
    """Each axis after the first is a fixed-size list."""
    import numpy as np

    dtype = np.dtype(str(kind))
    if not shape or dtype.kind not in "biuf" or not dtype.isnative:
        raise ValueError(f"tensor {name!r} needs an axis of rows, and numbers that Arrow has")
    own = pa.from_numpy_dtype(dtype)
    for size in reversed(shape[1:]):
        own = pa.list_(own, size)
    return own


def _host_array(name: str, value: Any) -> pa.Array:
    if isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0:
        raise ValueError(f"column {name!r} is one value, and needs one for each row")
    if isinstance(value, pa.Array | Column) or not hasattr(value, "__dlpack__"):
        return to_array(value)
    import numpy as np

    # Unlike `__array__`, this keeps the mask of a masked array.
    values = np.asanyarray(value)
    array = to_array(values.reshape(-1))
    for size in reversed(values.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array


def _part(name: str, value: Any) -> _Part:
    if not isinstance(name, str):
        raise TypeError(f"a column's name has to be a string, and {name!r} is not")
    if isinstance(value, Column) and value.device != "cpu":
        return _Part(value.type, value.device, len(value), value._native)
    if is_of(value, "cudf", "Series"):
        from ._write_cudf import Converter, current_card

        own = Converter(value)
        return _Part(own.type, current_card(), len(value), own.native(own.copy(0, len(value))))
    # Training code may hand over a tensor that still records gradients.
    value = value.detach() if getattr(value, "requires_grad", False) else value
    # Neither Arrow nor Parquet has bfloat16, and float32 holds each of its values.
    value = value.float() if str(getattr(value, "dtype", "")) == "torch.bfloat16" else value
    if tensor := _device_tensor(name, value):
        return tensor
    array = _host_array(name, value)
    return _Part(array.type, None, len(array), array)


def _of_mapping(data: Mapping[str, Any]) -> Columns | pa.RecordBatch:
    parts = [_part(name, value) for name, value in data.items()]
    schema = pa.schema(
        value.field.with_name(name) if isinstance(value, Column) else (name, part.type)
        for (name, value), part in zip(data.items(), parts, strict=True)
    )
    devices = {part.device for part in parts if part.device}
    natives = [part.native for part in parts]
    if devices:
        return Columns(schema, devices, parts[0].num_rows, natives, parts)
    return pa.record_batch(natives, schema=schema)


def _of_polars(frame: Any) -> pa.Table:
    """Its stream has views of strings, which older readers refuse, and addresses for objects."""
    for series in frame.iter_columns():
        if not is_typed(series):
            name, dtype = series.name, series.dtype
            raise TypeError(f"column {name!r} has the type {dtype}, which Arrow lacks; cast it")
    return frame.to_arrow()


def _of_table(table: Table) -> list[Columns | pa.RecordBatch]:
    if table.device == "cpu":
        return list(table.to_pyarrow().to_batches())
    natives: list[object] = [column._native for column in table.columns]
    return [Columns(table.schema, {table.device}, table.num_rows, natives, table)]


def _of_frame(frame: Any, wanted: pa.Schema | None) -> Data:
    from ._write_cudf import current_card, of_frame

    (schema, parts), card = of_frame(frame, wanted), current_card()
    return Data(schema, (Columns(schema, {card}, *part, frame) for part in parts), card)


def _without_layout(own: pa.DataType) -> object:
    """Types that give the same result here differ only in their offsets, keys or units."""
    if own in (pa.string(), pa.large_string(), pa.string_view()):
        return str
    if own in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return bytes
    if type(own) in (pa.ListType, pa.LargeListType):
        return [_without_layout(own.value_type)]
    if pa.types.is_fixed_size_list(own):
        return [_without_layout(own.value_type), own.list_size]
    if pa.types.is_timestamp(own):
        return pa.timestamp("s", own.tz)
    if pa.types.is_duration(own):
        return pa.duration("s")
    if pa.types.is_struct(own):
        return [(child.name, _without_layout(child.type)) for child in own]
    return (_without_layout(own.value_type), own.ordered) if pa.types.is_dictionary(own) else own


def _laid_out(batch: pa.RecordBatch, wanted: pa.Schema | None) -> pa.RecordBatch:
    """Polars and pandas choose layouts and units by the export. A cast that would lose fails."""
    if wanted is None or batch.schema.equals(wanted):
        return batch
    fields, columns = list(batch.schema), batch.columns
    for place, (own, to) in enumerate(zip(fields, wanted.types, strict=False)):
        if own.type != to and _without_layout(own.type) == _without_layout(to):
            fields[place], columns[place] = pa.field(own.name, to), columns[place].cast(to)
    return pa.record_batch(columns, schema=pa.schema(fields))


def data_of(data: Any, wanted: pa.Schema | None = None) -> Data:
    """`wanted` settles the widths and layouts that the types of dataframes leave open."""
    if isinstance(data, Table):
        return Data(data.schema, _of_table(data), None if data.device == "cpu" else data.device)
    if isinstance(data, BatchReader):
        return Data(data.schema, (part for table in data for part in _of_table(table)), data.device)
    if is_of(data, "cudf", "DataFrame"):
        return _of_frame(data, wanted)
    if isinstance(data, Mapping):
        own = _of_mapping(data)
        if isinstance(own, Columns):
            return Data(own.schema, [own], min(own.devices))
        return Data(own.schema, [_laid_out(own, wanted)], None)
    data = _of_polars(data) if is_of(data, "polars", "DataFrame") else data
    if hasattr(data, "__arrow_c_stream__"):
        stream = pa.RecordBatchReader.from_stream(data)
        return Data(stream.schema, (_laid_out(batch, wanted) for batch in stream), None)
    raise TypeError(
        f"a {type(data).__name__} cannot be written; give a pagelift.Table, Arrow data, a cuDF "
        "frame or a dictionary of tensors"
    )
