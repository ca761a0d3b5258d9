"""The parts of a schema that each become one entry of a batch."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa


class Level(NamedTuple):
    """A list around a leaf's values."""

    size: int | None
    """The length that the type gives each list, if it gives one."""
    extension: pa.FixedShapeTensorType | None = None


class Leaf(NamedTuple):
    """A column, or a field inside one, that has no fields itself."""

    name: str
    """The column's name and those of the structs' fields, joined by dots as for `columns`."""
    column: str
    place: int
    """The column's position in the schema."""
    path: tuple[Level | int, ...]
    """The way down from the column: into a list's items, or into a struct's field by position."""
    type: pa.DataType

    @property
    def levels(self) -> list[Level]:
        return [step for step in self.path if isinstance(step, Level)]

    @property
    def is_category(self) -> bool:
        return bool(pa.types.is_dictionary(self.type))

    @property
    def is_bytes(self) -> bool:
        """Whether the values are strings or binary values of any length."""
        return self.type in _BYTES

    @property
    def varies_in_size(self) -> bool:
        return self.is_bytes or any(level.size is None for level in self.levels)


_BYTES = (
    *(pa.string(), pa.large_string(), pa.string_view()),
    *(pa.binary(), pa.large_binary(), pa.binary_view()),
)
_LISTS = (pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType)


def leaves(schema: pa.Schema) -> list[Leaf]:
    """They come depth first, as the dictionary arrays of a table do."""
    tops = (Leaf(own.name, own.name, place, (), own.type) for place, own in enumerate(schema))
    return [leaf for top in tops for leaf in _below(top)]


def _below(leaf: Leaf) -> Iterator[Leaf]:
    def down(step: Level | int, to: pa.DataType, name: str = leaf.name) -> Iterator[Leaf]:
        return _below(leaf._replace(name=name, path=(*leaf.path, step), type=to))

    own = leaf.type
    if isinstance(own, pa.FixedShapeTensorType):
        yield from down(Level(own.storage_type.list_size, own), own.value_type)
    elif isinstance(own, pa.BaseExtensionType):
        yield from _below(leaf._replace(type=own.storage_type))
    elif isinstance(own, pa.StructType):
        for place, field in enumerate(own):
            yield from down(place, field.type, f"{leaf.name}.{field.name}")
    elif isinstance(own, pa.MapType):
        yield from down(Level(None), pa.struct([own.key_field, own.item_field]))
    elif isinstance(own, pa.FixedSizeListType):
        yield from down(Level(own.list_size), own.value_type)
    elif isinstance(own, _LISTS):
        yield from down(Level(None), own.value_type)
    else:
        yield leaf
