"""Tables and columns whose buffers are on a device."""

import difflib
from functools import cached_property
from typing import Any, NoReturn

import pyarrow as pa

from . import _native
from ._native import Tensor

_DLPACK_CPU = 1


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
        if fill_value is None:
            return self._native.tensor(None)
        element_type = pa.field(element).type
        try:
            fill = pa.array([fill_value])
            fill = fill.cast(element_type, safe=not pa.types.is_floating(element_type))
        except pa.ArrowNotImplementedError:
            fill = pa.array([fill_value], element_type)
        return self._native.tensor(fill.cast(pa.uint8()) if fill.type == pa.bool_() else fill)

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

    def __dlpack__(self, **options: Any) -> object:
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._native.dlpack_device

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.__dlpack_device__()[0] == _DLPACK_CPU:
            raise AttributeError("a column on the CPU has no CUDA array interface")
        return self._tensor.__cuda_array_interface__

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Any:
        return self._tensor.__array__(dtype, copy)

    def __arrow_c_device_array__(
        self, requested_schema: object = None, **keywords: object
    ) -> tuple[object, object]:
        return self._native.export(**keywords)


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
            return pa.table([pa.nulls(self.num_rows)], [""]).select([])
        return pa.table([column.to_pyarrow() for column in self.columns], schema=self.schema)

    def __arrow_c_device_array__(
        self, requested_schema: object = None, **keywords: object
    ) -> tuple[object, object]:
        return self._native.export(**keywords)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A copy on the host, for Polars, DuckDB and pandas."""
        return self.to_pyarrow().__arrow_c_stream__(requested_schema)
