"""Writing Parquet: a whole table, or one batch after another."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from . import _native
from ._engine import engine
from ._write_index import IndexColumn, without_stale_range
from ._write_options import FOLDER_OPTIONS, WriteOptions, native_options
from ._write_sources import Columns, Data, data_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


class WrittenFile(NamedTuple):
    path: str
    num_rows: int
    size: int


class Written(NamedTuple):
    """What a write has made. `host_pages` are the pages that the CPU has encoded or compressed."""

    files: list[WrittenFile]
    pages: int
    host_pages: int


def _check_metadata(owner: str, metadata: dict[bytes, bytes] | None, fields: Iterable[Any]) -> None:
    for key, value in (metadata or {}).items():
        try:
            key.decode(), value.decode()
        except UnicodeDecodeError:
            message = f"Parquet's metadata is text, and {owner}'s entry {key!r} is not UTF-8"
            raise ValueError(message) from None
    for own in fields:
        children = map(own.type.field, range(own.type.num_fields))
        _check_metadata(f"the field {own.name!r}", own.metadata, children)


class ParquetWriter:
    """Writes tables of one schema as they come. Nothing appears before `close`."""

    def __init__(self, where: Any, schema: pa.Schema, **options: "Unpack[WriteOptions]") -> None:
        self._native: _native.Writer | None = None
        self.schema = pa.schema(schema)
        self.written: Written | None = None
        _check_metadata("the schema", self.schema.metadata, self.schema)
        self._index = IndexColumn(self.schema)
        is_folder = any(options.get(name) for name in FOLDER_OPTIONS)
        if isinstance(where, str | os.PathLike):
            where = os.path.expanduser(where)
            is_bucket = re.fullmatch(r"\w+://[^/]+", where) is not None
            is_folder |= is_bucket or where.endswith("/") or os.path.isdir(where)
        elif is_folder or not hasattr(where, "write"):
            kinds = "the path or URL of a folder" if is_folder else "a path, a URL or an open file"
            raise TypeError(f"this write needs {kinds}, not a {type(where).__name__}")
        scheme = where.partition(":")[0] if isinstance(where, str) else ""
        settings = native_options(options, self._index.schema, scheme)
        own = engine(options.get("device", "auto"), options.get("scratch"))
        self.device = own.device
        encoded = self._index.schema.serialize().to_pybytes()
        self._native = _native.Writer(own, where, is_folder, encoded, settings)

    @contextmanager
    def _attempt(self) -> Iterator[_native.Writer]:
        """A failure may have lost rows, so it ends the write."""
        if self._native is None:
            raise ValueError("the writer is closed" if self.written else "the write was given up")
        try:
            yield self._native
        except BaseException:
            self.abort()
            raise

    def _add(self, data: Data) -> None:
        with self._attempt() as native:
            for part in self._index.fill(data):
                if not isinstance(part, Columns):
                    native.write_host(part)
                elif part.devices == {self.device}:
                    native.write_columns(part.schema.names, part.natives)
                else:
                    where = ", ".join(sorted(part.devices))
                    raise ValueError(
                        f"the columns are on {where}, but the writer has device={self.device!r}"
                    )

    def write_table(self, table: Any, row_group_size: int | None = None) -> None:
        """Adds whatever `pagelift.write_table` takes.

        Small tables share a row group. With `row_group_size`, this one gets its own, of up to so
        many rows each.
        """
        if row_group_size is not None and row_group_size < 1:
            raise ValueError(f"row_group_size={row_group_size}: expected at least 1")
        with self._attempt() as native:
            if row_group_size:
                native.restart_row_groups(row_group_size)
            self._add(data_of(table, self._index.schema))
            if row_group_size:
                native.restart_row_groups(None)

    write = write_batch = write_table

    def close(self) -> Written:
        """Completes the files, and gives them their names."""
        if self.written is None:
            with self._attempt() as native:
                self._index.check_end()
                files, *pages = native.finish()
            self._native = None
            self.written = Written([WrittenFile(*file) for file in files], *pages)
        return self.written

    def abort(self) -> None:
        """Gives the write up, and leaves what was there."""
        native, self._native = self._native, None
        if native is not None:
            native.abort()

    def __enter__(self) -> "ParquetWriter":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self.abort()

    def __del__(self) -> None:
        if self._native is not None:
            message = "a ParquetWriter was dropped without close(), so it has written nothing"
            warnings.warn(message, RuntimeWarning, stacklevel=2)


def write_table(table: Any, where: Any, **options: "Unpack[WriteOptions]") -> Written:
    """Writes Parquet, on the device that has the data.

    Args:
        table: A `pagelift.Table`, the batches of `iter_batches`, a cuDF frame, anything with
            `__arrow_c_stream__`, or a dictionary of tensors, columns, series and arrays.
        where: A path, a URL or an open file. It names a folder if it is a local one or a bucket,
            if it ends with a slash, or with `partition_cols` or a limit on files.
    """
    data = without_stale_range(data_of(table), table)
    if data.device is not None:
        options.setdefault("device", data.device)
    with ParquetWriter(where, data.schema, **options) as writer:
        writer._add(data)
    return writer.close()
