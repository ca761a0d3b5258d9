"""Whole reads, batches and splits."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar, cast

import pyarrow as pa

from . import _native
from ._batches import BatchReader
from ._engine import Size, engine
from ._files import File, Location
from ._filters import Filters, to_filter
from ._sources import Split as Split
from ._sources import run, storage_of
from ._table import Table

if TYPE_CHECKING:
    from deltalake import DeltaTable
    from pyiceberg.table import DataScan
    from pyiceberg.table import Table as IcebergTable
    from typing_extensions import Unpack

T = TypeVar("T")

Source: TypeAlias = (
    "Location | File | Iterable[Location | File] | Split | DeltaTable | IcebergTable | DataScan"
)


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
    file_name: str | None
    schema: pa.Schema | None
    match_columns: Literal["name", "case_insensitive", "field_id"] | None
    defaults: Mapping[str, object] | None
    partitioning: Literal["discovered", "hive"] | None
    storage_options: Mapping[str, Any] | None
    filesystem: object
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


def _run(
    action: Callable[[_native.Read], T],
    source: Source,
    device: object,
    scratch: Size,
    **options: Any,
) -> T:
    settings = {name: options.pop(name) for name in _ENGINE_OPTIONS if name in options}
    own = engine(device, scratch, **settings)
    options["filters"] = to_filter(options["filters"])
    for name in ("columns", "dictionaries"):
        if isinstance(options.get(name), str):
            options[name] = [options[name]]
        elif options.get(name) is not None:
            options[name] = list(options[name])
    if "partitioning" in options and options["partitioning"] is None:
        options["partitioning"] = "none"
    if not isinstance(options.get("partitioning", ""), str):
        raise TypeError(
            'partitioning takes "hive" or None; the keys get their types from schema=, '
            "which then has the stored columns too"
        )
    return run(own, source, options, action)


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
        source: A path, folder, glob, URL, bytes, file object or `File`, or a list of those; a Delta
            or Iceberg table; or a `Split`.
        columns: Their names. `event.user.id` picks a field.
        filters: SQL such as `"x < 24 AND y IS NULL"`, pyarrow's `[("x", "<", 24)]`, or a
            pyarrow expression.
        device: `auto`, `cuda`, `cuda:1`, `cpu`, a card's ordinal or a `torch.device`.
        scratch: A hard limit on the device memory that is not output, such as `"256MiB"`.
    """
    chosen: dict[str, Any] = {"columns": columns, "filters": filters, **options}
    return Table(_run(_native.Read.table, source, device, scratch, **chosen))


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
    chosen: dict[str, Any] = {"columns": columns, "filters": filters, **options}
    native = _run(_native.Read.batches, source, device, scratch, batch_size=batch_size, **chosen)
    return BatchReader(native)


def read_schema(
    source: Source, *, columns: Iterable[str] | None = None, **options: "Unpack[Options]"
) -> pa.Schema:
    """The schema that a read would have. It needs no GPU, and reads only footers."""
    chosen: dict[str, Any] = {"columns": columns, "filters": None, **options}
    return pa.schema(_run(_native.Read.schema, source, "cpu", None, **chosen))


def splits(
    source: Source,
    count: int,
    *,
    columns: Iterable[str] | None = None,
    filters: Filters = None,
    **options: "Unpack[Options]",
) -> list[Split]:
    """Cuts a read into at most `count` parts of whole row groups. It needs no GPU."""
    chosen: dict[str, Any] = {"columns": columns, "filters": filters, **options}
    parts = _run(lambda read: read.splits(count), source, "cpu", None, **chosen)
    return [Split(*part) for part in parts]


def joined_splits(parts: Sequence[Split]) -> Split:
    """Splits of one read as a single one, which has their rows in this order."""
    if len(parts) == 1:
        return parts[0]
    joined = json.loads(parts[0].json)
    (contents,) = joined.values()
    for part in parts[1:]:
        (own,) = json.loads(part.json).values()
        # A file without row groups is only there for its schema, and the first split has it too.
        contents["files"] += (file for file in own["files"] if file["row_groups"])
    return Split(json.dumps(joined), sum(part.num_rows for part in parts))


def options_for_splits(options: "Options", source: object = None) -> "Options":
    """Those that a split does not carry, and that its reader is given again."""
    names = (*_ENGINE_OPTIONS, "checksums", "decryption", "batch_rows", "read_ahead")
    own = {name: value for name, value in options.items() if name in names}
    return cast(Options, own | storage_of(source, dict(options)))


def partition_values(source: Source, options: "Options") -> dict[str, pa.Array]:
    """For each partition key, the values that its folders have, as text in ascending order."""
    values: dict[str, set[str]] = {}
    names = ("footers", "decryption", "partitioning", "storage_options", "filesystem", "schema")
    own = cast(Options, {name: value for name, value in options.items() if name in names})
    for split in splits(source, 1, columns=[], **own):
        (contents,) = json.loads(split.json).values()
        for key, value in (pair for file in contents["files"] for pair in file["partitions"]):
            values.setdefault(key, set()).update([] if value is None else [value])
    return {key: pa.array(sorted(own), pa.string()) for key, own in values.items()}
