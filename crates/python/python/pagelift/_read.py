"""Whole reads, batches and splits."""

import io
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, cast

import pyarrow as pa

from . import _native
from ._batches import BatchReader
from ._engine import Size, engine
from ._filters import Filters, to_filter
from ._table import Table

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Split:
    """A part of a read, with its columns, types and filter. Any process can read it as a source."""

    json: str = field(repr=False)
    num_rows: int
    """Before the filter."""


File: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | pa.Buffer
Source: TypeAlias = File | Iterable[File] | Split


class Options(TypedDict, total=False):
    """They mean what they do in Rust's `EngineBuilder`, `Input` and `ReadBuilder`."""

    cache_limit: Size
    fetch_limit: Size
    threads: int
    row_groups: Sequence[int] | None
    byte_range: tuple[int, int] | None
    row_selection: Sequence[tuple[int, int]] | None
    offset: int | None
    limit: int | None
    row_index: str | None
    pruning: bool
    dictionaries: Sequence[str] | None
    strings: Literal["offsets", "large", "views"] | None
    large_lists: bool
    narrow_decimals: bool
    int96_unit: Literal["s", "ms", "us", "ns"] | None
    checksums: Literal["off", "standard", "all"] | None
    decryption: dict[str, Any] | None
    footers: _native.FooterCache | None
    batch_rows: int | None
    read_ahead: int | None


_ENGINE_OPTIONS = ("cache_limit", "fetch_limit", "threads")


def _contents(file: Any) -> bytes:
    """All of a file object, wherever it stands; of a pipe, all that is left."""
    if isinstance(file, io.TextIOBase):
        raise TypeError("the file object reads text; open it with the mode 'rb'")
    if getattr(file, "seekable", lambda: hasattr(file, "seek"))():
        file.seek(0)
    return bytes(file.read())


def _files(source: object) -> list[object]:
    if isinstance(source, bytes | bytearray | memoryview | pa.Buffer):
        view = memoryview(source)
        return [pa.py_buffer(view if view.c_contiguous else view.tobytes())]
    if isinstance(source, str | os.PathLike):
        return [os.path.expanduser(source)]
    if hasattr(source, "read"):
        return [pa.py_buffer(_contents(source))]
    if isinstance(source, Iterable):
        return [file for item in source for file in _files(item)]
    raise TypeError(f"a source is a path, a URL, bytes or a list of them, not {type(source)}")


def _describe(source: Source, device: object, scratch: Size, **options: Any) -> _native.Read:
    settings = {name: options.pop(name) for name in _ENGINE_OPTIONS if name in options}
    own = engine(device, scratch, **settings)
    options["filters"] = to_filter(options["filters"])
    for name in ("columns", "dictionaries"):
        if isinstance(options.get(name), str):
            options[name] = [options[name]]
        elif options.get(name) is not None:
            options[name] = list(options[name])
    if isinstance(source, Split):
        return own.read_split(source.json, options)
    return own.read(_files(source), options)


def read_table(
    source: Source,
    *,
    columns: Iterable[str] | None = None,
    filters: Filters = None,
    device: object = "auto",
    scratch: Size = None,
    **options: "Unpack[Options]",
) -> Table:
    """Reads Parquet or Arrow IPC onto a device.

    Args:
        source: A path, folder, glob, URL or bytes; a list of those; or a `Split`.
        columns: Their names. `event.user.id` picks a field.
        filters: SQL such as `"x < 24 AND y IS NULL"`, or pyarrow's `[("x", "<", 24)]`.
        device: `auto`, `cuda`, `cuda:1`, `cpu`, a card's ordinal or a `torch.device`.
        scratch: A hard limit on the device memory that is not output, such as `"256MiB"`.
    """
    read = _describe(source, device, scratch, columns=columns, filters=filters, **options)
    return Table(read.table())


def iter_batches(
    source: Source,
    *,
    batch_size: int | None = None,
    columns: Iterable[str] | None = None,
    filters: Filters = None,
    device: object = "auto",
    scratch: Size = None,
    **options: "Unpack[Options]",
) -> BatchReader:
    """Reads like `read_table`, a batch at a time.

    Each but the last has `batch_size` rows. Without one they have up to `batch_rows`.
    """
    read = _describe(
        source, device, scratch, batch_size=batch_size, columns=columns, filters=filters, **options
    )
    return BatchReader(read.batches())


def read_schema(
    source: Source, *, columns: Iterable[str] | None = None, **options: "Unpack[Options]"
) -> pa.Schema:
    """The schema that a read would have. It needs no GPU, and reads only footers."""
    read = _describe(source, "cpu", None, columns=columns, filters=None, **options)
    return pa.schema(read.schema())


def splits(
    source: Source,
    count: int,
    *,
    columns: Iterable[str] | None = None,
    filters: Filters = None,
    **options: "Unpack[Options]",
) -> list[Split]:
    """Cuts a read into at most `count` parts of whole row groups. It needs no GPU."""
    read = _describe(source, "cpu", None, columns=columns, filters=filters, **options)
    return [Split(*split) for split in read.splits(count)]


def options_for_splits(options: "Options") -> "Options":
    """Those that a split does not carry, and that its reader is given again."""
    names = (*_ENGINE_OPTIONS, "checksums", "decryption", "batch_rows", "read_ahead")
    return cast(Options, {name: value for name, value in options.items() if name in names})


def partition_values(source: Source, options: "Options") -> dict[str, pa.Array]:
    """For each partition key, the values that its folders have, as text in ascending order."""
    values: dict[str, set[str]] = {}
    for split in splits(
        source, 1, footers=options.get("footers"), decryption=options.get("decryption")
    ):
        (contents,) = json.loads(split.json).values()
        for key, value in (pair for file in contents["files"] for pair in file["partitions"]):
            values.setdefault(key, set()).update([] if value is None else [value])
    return {key: pa.array(sorted(own), pa.string()) for key, own in values.items()}
