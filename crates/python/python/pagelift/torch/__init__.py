"""A PyTorch dataset of batches that are read on the GPU.

Each module imports only from those before it:

- `_schedule` says which rows each rank and worker yields, by arithmetic alone.
- `_progress` keeps the epoch and the saved state, and shares them with `DataLoader` workers.
- `_leaves` finds the parts of a schema that become tensors.
- `_reads` runs the reads of a source.
- `_survey` learns what an epoch has to know beforehand: row counts, sizes and vocabularies.
- `_blocks` gathers the rows of a window, and cuts them into batches.
- `_convert` turns the tables of a window into blocks.
- `_windows` reads windows ahead, and orders their rows.
- `_process` finds the rank and the card of a process, and keeps the process fit to fork.
- `_dataset` puts these together.
"""

from ._blocks import Ragged
from ._dataset import ParquetDataset

__all__ = ["ParquetDataset", "Ragged"]
