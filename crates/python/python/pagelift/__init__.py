"""Reads Parquet straight into Arrow buffers on the GPU, for PyTorch, CuPy and JAX to share.

Without a GPU, the same calls read on the CPU.
"""

from ._batches import BatchReader
from ._decompress import compress, decompress
from ._engine import trim
from ._files import File
from ._native import VERSION as __version__
from ._native import FooterCache, Tensor
from ._read import iter_batches, read_schema, read_table, splits
from ._sources import Split
from ._table import Column, Table
from ._write import ParquetWriter, Written, WrittenFile, write_table

__all__ = [
    "BatchReader",
    "Column",
    "File",
    "FooterCache",
    "ParquetWriter",
    "Split",
    "Table",
    "Tensor",
    "Written",
    "WrittenFile",
    "__version__",
    "compress",
    "decompress",
    "iter_batches",
    "read_schema",
    "read_table",
    "splits",
    "trim",
    "write_table",
]
