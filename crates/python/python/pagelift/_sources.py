"""From a source and the options of a read to the native description of it."""

import io
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, TypeVar

import pyarrow as pa

from . import _native
from ._files import Input, Snapshot, inputs
from ._storage import file_system, store_options
from ._values import one_value

T = TypeVar("T")


@dataclass(frozen=True)
class Split:
    """A part of a read, with its columns, types and filter. Any process can read it as a source."""

    json: str = field(repr=False)
    num_rows: int
    """Before the filter."""


def _is_instance(source: object, module: str, *classes: str) -> bool:
    """No table can exist unless its package has been imported."""
    return module in sys.modules and isinstance(
        source, tuple(getattr(sys.modules[module], name) for name in classes)
    )


def _table_format(source: object) -> ModuleType | None:
    if _is_instance(source, "deltalake", "DeltaTable"):
        from . import _delta

        return _delta
    if _is_instance(source, "pyiceberg.table", "Table", "DataScan"):
        from . import _iceberg

        return _iceberg
    return None


def storage_of(source: object, options: dict[str, Any]) -> dict[str, Any]:
    """How the files of a source are reached: as the caller says, or else as its table does."""
    given = {name: options[name] for name in ("storage_options", "filesystem") if options.get(name)}
    table_format = _table_format(source)
    return given if given or table_format is None else dict(table_format.storage(source))


def _delta_table(folder: str, options: dict[str, Any]) -> object:
    """`None` if the folder is not the root of one."""
    try:
        from . import _delta
    except ModuleNotFoundError as error:
        message = f"{folder} is a Delta Lake table; reading it needs `pip install pagelift[delta]`"
        raise io.UnsupportedOperation(message) from error
    settings = store_options(options.get("storage_options") or {}, folder.partition(":")[0])
    return _delta.open_folder(folder, settings or None)


def _join(table: Snapshot, options: dict[str, Any]) -> dict[str, Any]:
    """The options of a read of a table."""
    for name in ("schema", "match_columns", "defaults", "partitioning"):
        if options.get(name) is not None:
            raise TypeError(f"a table has its own schema and partitions, so it takes no {name}=")
    joined = {**options, **table.options, "partitioning": "none"}
    if table.limit is not None:
        if options["filters"] is not None or options.get("offset"):
            raise ValueError("the scan has a limit already; give it as limit=, or filter the scan")
        joined["limit"] = min(own for own in (table.limit, options.get("limit")) if own is not None)
    if table.filter is not None:
        filters = [own for own in (table.filter, options["filters"]) if own is not None]
        joined["filters"] = _native.Filter.all(filters)
    if options.get("columns") is None:
        joined["columns"] = table.columns
    return joined


def _describe(engine: _native.Engine, source: object, options: dict[str, Any]) -> _native.Read:
    options, files = options | storage_of(source, options), list[Input]()
    if table_format := _table_format(source):
        tested = options["filters"].columns if options["filters"] else []
        table = table_format.snapshot(source, tested)
        options, files = _join(table, options), table.inputs
    elif not isinstance(source, Split):
        files = inputs(source)

    paths = [own.source for own in files if isinstance(own.source, str)]
    if options.get("filesystem") is not None:
        if options.get("storage_options"):
            raise TypeError("a filesystem has its own settings, so it takes no storage_options=")
        system = options["filesystem"] = file_system(options["filesystem"])
        for place, own in enumerate(files):
            if isinstance(own.source, str):
                files[place] = own._replace(source=system.path_of(own.source))
    if options.get("storage_options") is not None:
        is_google = "gs://" in (source.json if isinstance(source, Split) else "".join(paths[:1]))
        options["storage_options"] = store_options(options["storage_options"], "gs" * is_google)
    if options.get("schema") is not None:
        options["schema"] = pa.schema(options["schema"]).serialize().to_pybytes()
    if options.get("defaults") is not None:
        options["defaults"] = [(name, one_value(own)) for name, own in options["defaults"].items()]
    if isinstance(source, Split):
        return engine.read_split(source.json, options)
    return engine.read(files, options)


def run(
    engine: _native.Engine,
    source: object,
    options: dict[str, Any],
    action: Callable[[_native.Read], T],
) -> T:
    """Describes the read, and does something with it. A Delta folder is read as its table."""
    if not isinstance(source, str | os.PathLike) or options.get("filesystem") is not None:
        return action(_describe(engine, source, options))
    folder = os.path.expanduser(source)
    table = _delta_table(folder, options) if os.path.isdir(f"{folder}/_delta_log") else None
    if table is None:
        try:
            return action(_describe(engine, source, options))
        except io.UnsupportedOperation as refusal:
            # Only its listing shows what a folder in a store is.
            table = _delta_table(folder, options) if "Delta Lake" in str(refusal) else None
            if table is None:
                raise
    return action(_describe(engine, table, options))
