"""What a source names: its files, and what a table format adds to their read."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple, TypeAlias

import pyarrow as pa

from ._native import Filter
from ._storage import FileObject
from ._values import one_value

Location: TypeAlias = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | pa.Buffer | IO[bytes]
)

# These can seek, but go back by decompressing everything again.
_STREAMS = (gzip.GzipFile, bz2.BZ2File, lzma.LZMAFile, zipfile.ZipExtFile)


@dataclass(frozen=True)
class File:
    """A file with what an engine or a table's log knows of it.

    Args:
        source: Its path, URL, bytes or file object.
        size: Its bytes. A store is then not asked, and nothing in its name is a wildcard.
        constants: By column, one value for all of its rows.
        deleted_rows: The numbers of rows to leave out, or a Roaring bitmap of them, or its bytes.
        bounds: By column, a least and a greatest value that none is outside.
    """

    source: Location
    size: int | None = None
    constants: Mapping[str, object] = field(default_factory=dict)
    deleted_rows: Iterable[int] | bytes | None = None
    bounds: Mapping[str, tuple[object, object]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """A file may be read many times, and an iterator would delete its rows only from one."""
        if isinstance(self.deleted_rows, Iterator):
            object.__setattr__(self, "deleted_rows", list(self.deleted_rows))


class Input(NamedTuple):
    """A file as the native reader takes it."""

    source: str | pa.Buffer | FileObject
    size: int | None = None
    constants: Sequence[tuple[str, pa.Array]] = ()
    bounds: Sequence[tuple[str, pa.Array, pa.Array]] = ()
    deleted: Sequence[bytes | pa.Array] = ()


@dataclass
class Snapshot:
    """One version of a table, as a read of files."""

    inputs: list[Input]
    options: dict[str, Any]
    """Those of `read_table` that the table decides."""
    filter: Filter | None = None
    columns: list[str] | None = None
    limit: int | None = None


def _deleted(rows: Any) -> bytes | pa.Array:
    if isinstance(rows, bytes | bytearray | memoryview | pa.Buffer):
        return bytes(rows)
    if hasattr(rows, "serialize"):
        return bytes(rows.serialize())
    # pyarrow would take a tensor's elements for objects.
    rows = rows.numpy() if hasattr(rows, "numpy") else rows
    numbers = rows.combine_chunks() if isinstance(rows, pa.ChunkedArray) else pa.array(rows)
    if len(numbers) > 0 and (not pa.types.is_integer(numbers.type) or numbers.null_count > 0):
        raise TypeError(f"deleted_rows takes the numbers of rows, not {numbers.type} or nulls")
    return numbers.cast(pa.uint64())


def _opened(file: Any) -> pa.Buffer | FileObject:
    """All of a file object, wherever it stands; of a pipe, all that is left."""
    if isinstance(file, io.TextIOBase):
        raise TypeError("the file object reads text; open it with the mode 'rb'")
    if isinstance(file, io.BytesIO):
        return pa.py_buffer(file.getvalue())
    if getattr(file, "seekable", lambda: hasattr(file, "seek"))():
        if not isinstance(file, _STREAMS):
            return FileObject(file)
        file.seek(0)
    return pa.py_buffer(file.read())


def inputs(source: object) -> list[Input]:
    if isinstance(source, File):
        described = Input(
            "",
            source.size,
            [(name, one_value(value)) for name, value in source.constants.items()],
            [
                (name, one_value(low), one_value(high))
                for name, (low, high) in source.bounds.items()
            ],
            [] if source.deleted_rows is None else [_deleted(source.deleted_rows)],
        )
        return [described._replace(source=own.source) for own in inputs(source.source)]
    if isinstance(source, bytes | bytearray | memoryview | pa.Buffer):
        view = memoryview(source)
        return [Input(pa.py_buffer(view if view.c_contiguous else view.tobytes()))]
    if isinstance(source, str | os.PathLike):
        return [Input(os.path.expanduser(source))]
    if hasattr(source, "read"):
        return [Input(_opened(source))]
    if isinstance(source, Iterable):
        return [file for item in source for file in inputs(item)]
    raise TypeError(
        "a source is a path, a URL, bytes, a file object, a File or a list of them, or one table "
        f"or split, not {type(source)}"
    )
