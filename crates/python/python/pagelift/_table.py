"""Tables and columns whose buffers are on a device."""

import builtins
import difflib
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import pyarrow as pa

from . import _native
from ._native import Tensor
from ._requests import refuse_other_type, requested_field
from ._values import to_array, without_columns

if TYPE_CHECKING:
    import cudf
    import pandas
    import polars
    import pylibcudf

_DLPACK_CPU = 1


def fill_array(fill_value: object, element_type: pa.DataType) -> pa.Array:
    """The value as one element of a tensor. Only floats are rounded."""
    try:
        fill = to_array([fill_value])
        fill = fill.cast(element_type, safe=not pa.types.is_floating(element_type))
    except pa.ArrowNotImplementedError:
        fill = pa.array([fill_value], element_type)
    except pa.ArrowInvalid:
        raise ValueError(f"fill_value={fill_value!r} is no value of {element_type}") from None
    return fill.cast(pa.uint8()) if fill.type == pa.bool_() else fill


class _OnDevice:
    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} stays on its device; send its to_pyarrow()")


class Column(_OnDevice):
    """One column. Pass it to `torch.from_dlpack` or `cupy.asarray`, which share its memory."""

    def __init__(self, native: _native.Column) -> None:
        self._native = native

    @cached_property
    def field(self) -> pa.Field:
        return pa.field(self._native.field)

    @property
    def name(self) -> str:
        return str(self.field.name)

    @property
    def type(self) -> pa.DataType:
        return self.field.type

    @property
    def schema(self) -> pa.Schema:
        """That of a table of this column alone."""
        return pa.schema([self.field])

    @property
    def device(self) -> str:
        """Such as `cuda:0` or `cpu`."""
        return self._native.device

    @property
    def num_rows(self) -> int:
        return self._native.num_rows

    @property
    def null_count(self) -> int:
        return self._native.null_count

    @property
    def nbytes(self) -> int:
        return self._native.nbytes

    def __len__(self) -> int:
        return self.num_rows

    def __repr__(self) -> str:
        counts = f"{self.num_rows:,} rows, {self.null_count:,} null"
        return f"<pagelift.Column {self.name!r}: {self.type}, {counts}, on {self.device}>"

    def to_pyarrow(self) -> pa.ChunkedArray:
        """The values on the host."""
        chunks = [pa.array(chunk) for chunk in self._native.to_host()]
        return pa.chunked_array(chunks, self.type)

    def to_tensor(self, fill_value: object = None) -> Tensor:
        """Numbers, booleans, times, or lists of those that have one length.

        Nulls need a `fill_value`. They and booleans cost a copy on the device.
        """
        element = self._native.element_field
        if element is None:
            raise TypeError(f"column {self.name!r} has the type {self.type}; {self._advice()}")
        fill = None if fill_value is None else fill_array(fill_value, pa.field(element).type)
        tensor = self._native.tensor(fill)
        if isinstance(self.type, pa.FixedShapeTensorType):
            return tensor.reshape([len(tensor), *self.type.shape])
        return tensor

    def _advice(self) -> str:
        if pa.types.is_decimal(self.type):
            return "its unscaled integers are `.data`, one a row with narrow_decimals=True"
        if pa.types.is_dictionary(self.type):
            return "its tensors are in `.indices` and `.dictionary`"
        if pa.types.is_struct(self.type):
            return "its tensors are in its fields, which `column[name]` gives"
        if pa.types.is_nested(self.type):
            return "its tensors are `.offsets` and those of `.values`"
        return "its tensors are its parts, such as `.offsets` and `.data`"

    @property
    def validity(self) -> Tensor | None:
        """Arrow's bitmap as bytes, or `None` if no row is null."""
        return self._native.validity()

    def is_valid(self) -> Tensor:
        """A boolean for each row."""
        return self._native.is_valid()

    @property
    def offsets(self) -> Tensor:
        """Where each string or list starts, and where the last one ends."""
        return self._native.offsets()

    @property
    def data(self) -> Tensor:
        """Arrow's buffer of values, such as the bytes of strings. A null's is unspecified."""
        return self._native.data()

    @property
    def indices(self) -> "Column":
        """Each row's place in the dictionary."""
        return Column(self._native.indices())

    @property
    def dictionary(self) -> "Column":
        return Column(self._native.dictionary())

    @property
    def values(self) -> "Column":
        """The items of all lists or maps."""
        return Column(self._native.values())

    def __getitem__(self, name: str) -> "Column":
        """A field of a struct."""
        if not isinstance(name, str):
            raise TypeError("rows are reached through to_tensor() or to_pyarrow()")
        return Column(self._native.child(name))

    @cached_property
    def _tensor(self) -> Tensor:
        """Kept, because the CUDA array interface's consumers hold on to the column, not to this."""
        return self.to_tensor()

    def _refuse_copy(self, error: builtins.type[Exception]) -> None:
        """A tensor that is no copy starts inside the buffer of the innermost values."""
        start, values = self._tensor.address, self
        while getattr(values.type, "storage_type", values.type).num_fields:
            values = values.values
        data = values.data
        if self._tensor.nbytes and not data.address <= start < data.address + data.nbytes:
            raise error(f"the tensor of column {self.name!r} is a copy, which copy=False forbids")

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> object:
        if copy is False:
            self._refuse_copy(BufferError)
        return self._tensor.__dlpack__(copy=copy, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._native.dlpack_device

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Consumers probe for it with `hasattr`, which lets only an `AttributeError` pass."""
        if self.__dlpack_device__()[0] == _DLPACK_CPU:
            raise AttributeError("a column on the CPU has no CUDA array interface")
        try:
            return self._tensor.__cuda_array_interface__
        except (TypeError, ValueError) as error:
            raise AttributeError(f"there is no CUDA array interface: {error}") from error

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Any:
        if copy is False:
            self._refuse_copy(ValueError)
        return self._tensor.__array__(dtype, copy)

    def __arrow_c_schema__(self) -> object:
        return self._native.field.__arrow_c_schema__()

    def _requested_type(self, requested_schema: object) -> pa.DataType:
        field = requested_field(requested_schema)
        if self.null_count and not field.nullable:
            raise ValueError("the requested schema allows no nulls, but the column has some")
        return field.type

    def __arrow_c_device_array__(
        self, requested_schema: object = None, **keywords: object
    ) -> tuple[object, object]:
        if requested_schema is not None:
            refuse_other_type(self._requested_type(requested_schema), self.type)
        return self._native.export(**keywords)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A copy on the host, for pyarrow and Polars."""
        chunks = self.to_pyarrow()
        if requested_schema is not None:
            chunks = chunks.cast(self._requested_type(requested_schema))
        return chunks.__arrow_c_stream__()

    def __arrow_c_array__(self, requested_schema: object = None) -> object:
        """A copy on the host as one array, which keeps the column's name."""
        if requested_schema is not None:
            return self.__arrow_array__(self._requested_type(requested_schema)).__arrow_c_array__()
        return self.__arrow_c_schema__(), self.__arrow_array__().__arrow_c_array__()[1]

    def __arrow_array__(self, type: pa.DataType | None = None) -> pa.Array:
        """Without this, `pyarrow.array` takes the array on the device, which it cannot read."""
        chunks = self.to_pyarrow()
        array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        return array if type is None else array.cast(type)


class Table(_OnDevice):
    """The columns of a whole read, or of one batch."""

    def __init__(self, native: _native.Table) -> None:
        self._native = native
        self._made: dict[int, Column] = {}

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self._native.names):
            places.setdefault(name, []).append(place)
        return places

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(self._native.schema)

    @property
    def column_names(self) -> list[str]:
        return self._native.names

    @property
    def columns(self) -> list[Column]:
        return [self[place] for place in range(self.num_columns)]

    @property
    def device(self) -> str:
        """Such as `cuda:0` or `cpu`."""
        return self._native.device

    @property
    def num_rows(self) -> int:
        return self._native.num_rows

    @property
    def num_columns(self) -> int:
        return self._native.num_columns

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns)

    def __len__(self) -> int:
        return self.num_rows

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._places

    def __getitem__(self, key: str | int) -> Column:
        if not isinstance(key, str):
            place = range(self.num_columns)[key]
            if place not in self._made:
                self._made[place] = Column(self._native.column(place))
            return self._made[place]
        names = self._places
        if len(names.get(key, ())) > 1:
            raise KeyError(f"several columns are named {key!r}; give a position")
        if key not in names:
            close = "".join(
                f"; {name!r} is one" for name in difflib.get_close_matches(key, names, 1)
            )
            raise KeyError(f"there is no column {key!r}{close}")
        return self[names[key][0]]

    def __repr__(self) -> str:
        fields = self.schema.to_string(show_field_metadata=False, show_schema_metadata=False)
        return f"pagelift.Table: {self.num_rows:,} rows on {self.device}\n{fields}"

    def to_pyarrow(self) -> pa.Table:
        """The rows on the host."""
        if not self.num_columns:
            return without_columns(self.num_rows)
        return pa.table([column.to_pyarrow() for column in self.columns], schema=self.schema)

    def to_pandas(self, **options: Any) -> "pandas.DataFrame":
        """The rows on the host. The options are those of pyarrow's `Table.to_pandas`.

        If `columns` left out the index that pandas stored, it is read now.
        """
        rows = self.to_pyarrow()
        if not options.get("ignore_metadata") and (reads := self._native.read_index()):
            index, again = (Table(own).to_pyarrow() for own in reads)
            if len(index) != len(rows) or not _have_equal_values(rows, again):
                raise ValueError(
                    "the table or its files have changed since it was read, so their index may "
                    "not be its own; name the index among columns=, or give ignore_metadata=True"
                )
            fields = [field for field in index.schema if field.name not in self]
            schema = pa.schema([*rows.schema, *fields], self.schema.metadata)
            rows = pa.table([*rows.columns, *(index[own.name] for own in fields)], schema=schema)
        return rows.to_pandas(**options)

    def to_polars(self) -> "polars.DataFrame":
        """The rows on the host."""
        from ._polars_frame import to_polars

        return to_polars(self.to_pyarrow())

    def to_pylibcudf(self) -> "pylibcudf.Table":
        """The columns on the card, in their order. They share memory where cuDF has their type."""
        from ._cudf import to_pylibcudf

        return to_pylibcudf(self._native)

    def to_cudf(self) -> "cudf.DataFrame":
        """The rows on the card, with the names, time zones and categories of their columns."""
        from ._cudf_frame import to_cudf

        return to_cudf(self._native)

    def __arrow_c_schema__(self) -> object:
        return self._native.schema.__arrow_c_schema__()

    def __arrow_c_device_array__(
        self, requested_schema: object = None, **keywords: object
    ) -> tuple[object, object]:
        if requested_schema is not None:
            refuse_other_type(requested_field(requested_schema).type, pa.struct(self.schema))
        return self._native.export(**keywords)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A copy on the host, for Polars, DuckDB and pandas."""
        rows = self.to_pyarrow()
        if requested_schema is not None:
            rows = rows.cast(pa.schema(requested_field(requested_schema).type))
        return rows.__arrow_c_stream__()


def _have_equal_values(left: pa.Table, right: pa.Table) -> bool:
    """To pyarrow a NaN is unequal to itself, and to pandas one in a struct or a map.

    So the columns that seem to differ go on to slower judges, of which the last compares text.
    """
    return left.schema.equals(right.schema) and all(
        ours.equals(theirs)
        or ours.to_pandas().equals(theirs.to_pandas())
        or repr(ours.to_pylist()) == repr(theirs.to_pylist())
        for ours, theirs in zip(left.columns, right.columns, strict=True)
    )
