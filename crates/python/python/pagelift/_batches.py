"""The iterator over a read's batches."""

from functools import cached_property

import pyarrow as pa

from . import _native
from ._table import Table


class BatchReader:
    """An iterator of tables. It reads ahead until it ends, is closed or is dropped."""

    def __init__(self, native: _native.Batches) -> None:
        self._native = native

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(self._native.schema)

    def __iter__(self) -> "BatchReader":
        return self

    def __next__(self) -> Table:
        batch = self._native.next()
        if batch is None:
            raise StopIteration
        return Table(batch)

    def close(self) -> None:
        self._native.close()

    def __enter__(self) -> "BatchReader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __arrow_c_device_stream__(
        self, requested_schema: object = None, **keywords: object
    ) -> object:
        """Hands over the batches that are left."""
        return self._native.export(**keywords)
