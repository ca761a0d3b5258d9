"""The iterator over a read's batches."""

from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa

from . import _native
from ._requests import refuse_other_type, requested_field
from ._table import Table


class BatchReader:
    """An iterator of tables. It reads ahead until it ends, is closed or is dropped."""

    def __init__(self, native: _native.Batches) -> None:
        self._native = native
        self._is_taken = self._is_closed = False

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(self._native.schema)

    @property
    def device(self) -> str:
        return self._native.device

    def __iter__(self) -> "BatchReader":
        return self

    def __next__(self) -> Table:
        batch = self._native.next()
        if batch is None:
            self._is_taken = True
            raise StopIteration
        return Table(batch)

    def close(self) -> None:
        self._is_taken = self._is_closed = True
        self._native.close()

    def __enter__(self) -> "BatchReader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __arrow_c_schema__(self) -> object:
        return self._native.schema.__arrow_c_schema__()

    def __arrow_c_device_stream__(
        self, requested_schema: object = None, **keywords: object
    ) -> object:
        """Hands over the batches that are left."""
        if requested_schema is not None:
            refuse_other_type(requested_field(requested_schema).type, pa.struct(self.schema))
        self._refuse_second_use()
        stream = self._native.export(**keywords)
        self._is_taken = True
        return stream

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Hands over the batches that are left, each copied to the host when it is asked for.

        A consumer may export a stream only to see its schema, so the batches go to the first stream
        that asks for one.
        """
        self._refuse_second_use()
        stream = pa.RecordBatchReader.from_batches(self.schema, self._host_batches())
        return stream.__arrow_c_stream__(requested_schema)

    def _refuse_second_use(self) -> None:
        if self._is_taken:
            raise ValueError(
                "the batches have been read, closed or exported; "
                "call iter_batches again, or read_table for rows that are used more than once"
            )

    def _host_batches(self) -> Iterator[pa.RecordBatch]:
        self._refuse_second_use()
        self._is_taken = True
        while (batch := self._native.next()) is not None:
            yield from Table(batch).to_pyarrow().to_batches()
        if self._is_closed:
            raise ValueError("the batches were closed before their stream had ended")
