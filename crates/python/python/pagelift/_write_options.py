"""The options of a write, by pyarrow's names, and as the native writer takes them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypedDict

import pyarrow as pa

from . import _native
from ._engine import Size
from ._storage import store_options

_BLOOM_ERROR_RATE = 0.05
_CODECS_WITH_LEVELS = ("zstd", "gzip", "brotli")
_SIZES = ("data_page_size", "dictionary_pagesize_limit", "max_bytes_per_file")
FOLDER_OPTIONS = ("partition_cols", "max_rows_per_file", "max_bytes_per_file")


class WriteOptions(TypedDict, total=False):
    """docs/writing.md explains each."""

    compression: str | Mapping[str, str] | None
    compression_level: int | Mapping[str, int] | None
    use_dictionary: bool | Sequence[str]
    dictionary_pagesize_limit: Size
    column_encoding: str | Mapping[str, str] | None
    use_byte_stream_split: bool | Sequence[str]
    data_page_size: Size
    max_rows_per_page: int | None
    row_group_size: int | None
    write_statistics: bool | Sequence[str]
    write_page_index: bool
    write_page_checksum: bool
    bloom_filter_options: Mapping[str, bool | Mapping[str, float]] | None
    partition_cols: Sequence[str] | None
    max_rows_per_file: int | None
    max_bytes_per_file: Size
    storage_options: Mapping[str, Any] | None
    device: object
    scratch: Size


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _switches(choice: bool | Sequence[str]) -> list[tuple[str | None, bool]]:
    """A list of columns turns a feature off for all others."""
    if not isinstance(choice, Iterable):
        return [(None, bool(choice))]
    return [(None, False), *((name, True) for name in _names(choice))]


def _codecs(options: WriteOptions) -> Iterator[tuple[str | None, tuple[str, int | None]]]:
    """A column that a mapping leaves out keeps the default. One level for a mapping of codecs is
    for those that have levels."""
    given: tuple[Any, Any] = options.get("compression", "zstd"), options.get("compression_level")
    codecs, levels = (own if isinstance(own, Mapping) else {None: own} for own in given)
    for column in dict.fromkeys([None, *codecs, *levels]):
        codec = codecs.get(column, codecs.get(None, "zstd")) or "none"
        if not isinstance(codec, str):
            raise TypeError(f"compression={codec!r}: expected the name of a codec")
        takes_level = None in codecs or codec.strip().lower() in _CODECS_WITH_LEVELS
        yield column, (codec, levels.get(column, levels.get(None) if takes_level else None))


def _bloom_filters(options: WriteOptions) -> Iterator[tuple[str, float]]:
    """pyarrow's `ndv` is taken and not needed, since each filter is sized by its chunk's values."""
    filters = options.get("bloom_filter_options") or {}
    expected = 'expected {column: True} or {column: {"fpp": rate}}'
    if not isinstance(filters, Mapping):
        raise TypeError(f"bloom_filter_options={filters!r}: {expected}")
    for name, given in filters.items():
        if isinstance(given, Mapping) and given.keys() <= {"fpp", "ndv"}:
            yield name, given.get("fpp", _BLOOM_ERROR_RATE)
        elif given is True:
            yield name, _BLOOM_ERROR_RATE
        elif given is not False:
            raise ValueError(f"bloom_filter_options has {given!r} for {name!r}: {expected}")


def _holds_floats(own: pa.DataType) -> bool:
    if own.num_fields == 1:
        return _holds_floats(own.field(0).type)
    return bool(pa.types.is_float32(own) or pa.types.is_float64(own))


def _encodings(options: WriteOptions, fields: Sequence[pa.Field]) -> list[tuple[str, str]]:
    split = options.get("use_byte_stream_split") or []
    if split is True:
        split = [field.name for field in fields if _holds_floats(field.type)]
    chosen = options.get("column_encoding") or {}
    if isinstance(chosen, str):
        chosen = dict.fromkeys((field.name for field in fields), chosen)
    return [*((name, "BYTE_STREAM_SPLIT") for name in _names(split)), *chosen.items()]


def native_options(options: WriteOptions, schema: pa.Schema, scheme: str) -> dict[str, Any]:
    for name in options.keys() - WriteOptions.__annotations__.keys():
        known = ", ".join(WriteOptions.__annotations__)
        raise TypeError(f"a write has no option {name!r}; it has {known}")
    own: dict[str, Any] = dict(options)
    own |= {
        name: _native.Engine.parse_size(own[name])
        for name in _SIZES
        if isinstance(own.get(name), str)
    }
    keys = _names(options.get("partition_cols") or [])
    return own | {
        "compression": list(_codecs(options)),
        "use_dictionary": _switches(options.get("use_dictionary", True)),
        "write_statistics": _switches(options.get("write_statistics", True)),
        "column_encoding": _encodings(options, [own for own in schema if own.name not in keys]),
        "bloom_filter_options": list(_bloom_filters(options)),
        "partition_cols": keys,
        "storage_options": store_options(options.get("storage_options") or {}, scheme),
    }
