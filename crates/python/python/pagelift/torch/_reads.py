"""The reads of one source, which share its options and its footers."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, cast

import pyarrow as pa

from .._engine import Size
from .._filters import Filters
from .._native import FooterCache
from .._read import (
    Options,
    Source,
    Split,
    options_for_splits,
    partition_values,
    read_schema,
    read_table,
    splits,
)
from .._table import Table

# So many reads run at once. They mostly wait, and the engine decodes their pages together.
THREADS = 8


class _Footers:
    """A cache of footers, of which a copy in another process starts empty."""

    def __init__(self) -> None:
        self.cache = FooterCache()

    def __reduce__(self) -> tuple[type["_Footers"], tuple[()]]:
        return _Footers, ()


@dataclass(frozen=True)
class Reads:
    source: Source
    filters: Filters
    options: dict[str, Any]
    """The keywords of `splits`, with `columns` among them."""
    scratch: Size
    device: str = "cpu"
    footers: _Footers = field(default_factory=_Footers)

    def changed(self, **options: Any) -> "Reads":
        """A source that is a `Split` has fixed its columns, types and rows, and stays as it is."""
        if isinstance(self.source, Split):
            return self
        filters = options.pop("filters", self.filters)
        return replace(self, filters=filters, options=self.options | options)

    def nameable(self, names: Iterable[str]) -> list[str]:
        """Leaves out the column of file names, which every read adds and no option can name."""
        return [name for name in names if name != self.options.get("file_name")]

    def _options(self) -> Options:
        footers = self.options.get("footers") or self.footers.cache
        return cast(Options, self.options | {"footers": footers})

    def schema(self) -> pa.Schema:
        return read_schema(self.source, **self._options())

    def splits(self, count: int) -> list[Split]:
        return splits(self.source, count, filters=self.filters, **self._options())

    def partition_values(self) -> dict[str, pa.Array]:
        return partition_values(self.source, self._options())

    def read(self, split: Split, offset: int | None = None, limit: int | None = None) -> Table:
        own = options_for_splits(self._options(), self.source)
        own.update({"footers": self._options()["footers"], "offset": offset, "limit": limit})
        return read_table(split, device=self.device, scratch=self.scratch, **own)
