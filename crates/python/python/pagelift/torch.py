"""A PyTorch dataset of batches that are read on the GPU."""

import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import torch
from torch.utils.data import IterableDataset, get_worker_info
from torch.utils.dlpack import from_dlpack

from ._engine import Size
from ._filters import Filters
from ._native import FooterCache
from ._read import Options, Source, Split, options_for_splits, partition_values, read_table, splits
from ._table import Table

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["ParquetDataset"]

Batch = dict[str, torch.Tensor]


class _Piece(NamedTuple):
    """Rows of a row group, counted before the filter."""

    split: Split
    start: int
    stop: int

    def among(self, kept_rows: int) -> slice:
        """The same share of the rows that passed the filter. Shares that meet still meet."""
        rows = self.split.num_rows
        return slice(kept_rows * self.start // rows, kept_rows * self.stop // rows)


def _pieces(groups: list[Split], shard: int, shards: int) -> Iterator[_Piece]:
    """One of `shards` runs of rows, whose lengths differ by one at most."""
    total = sum(group.num_rows for group in groups)
    start, stop = total * shard // shards, total * (shard + 1) // shards
    for group in groups:
        if max(start, 0) < min(stop, group.num_rows):
            yield _Piece(group, max(start, 0), min(stop, group.num_rows))
        start, stop = start - group.num_rows, stop - group.num_rows


class ParquetDataset(IterableDataset[Batch]):
    """Yields dictionaries of tensors with `batch_size` rows: on all ranks, each row once.

    Iterate over it directly, or through `DataLoader(dataset, batch_size=None)`.

    Args:
        shuffle: Shuffles the row groups, then the rows of each `shuffle_window` of them.
        seed: With `set_epoch`, it decides the order. All ranks need the same one.
        rank, world_size: Those of `torch.distributed` by default, or 0 and 1.
        prefetch: How many row groups are read ahead.
        drop_last: Leaves out a last batch that is not full.
        fill_value: What nulls become, for all columns or by name.
        transform: Makes the tensors of a row group in place of that, each with a row for each row.
        device: PyTorch's current card by default, or the CPU.

    The other arguments are those of `read_table`.
    """

    def __init__(
        self,
        source: Source,
        batch_size: int,
        *,
        columns: Iterable[str] | None = None,
        filters: Filters = None,
        shuffle: bool = False,
        shuffle_window: int = 4,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        prefetch: int = 2,
        drop_last: bool = False,
        fill_value: object = None,
        transform: Callable[[Table], Batch] | None = None,
        device: object = "auto",
        scratch: Size = None,
        **options: "Unpack[Options]",
    ) -> None:
        if (rank is None) != (world_size is None):
            raise ValueError("rank and world_size go together")
        if rank is None or world_size is None:
            group = torch.distributed
            is_joined = group.is_available() and group.is_initialized()
            rank, world_size = (group.get_rank(), group.get_world_size()) if is_joined else (0, 1)
        if not 0 <= rank < world_size:
            raise ValueError(f"rank {rank} is not among {world_size}")
        if batch_size < 1 or shuffle_window < 1 or prefetch < 0:
            raise ValueError("batch_size and shuffle_window start at 1, and prefetch at 0")
        # Each epoch goes through them again.
        self._source = list(source) if isinstance(source, Iterator) else source
        self._columns = list(columns) if isinstance(columns, Iterator) else columns
        self._filters, self._options = filters, options
        self._batch_size, self._drop_last = batch_size, drop_last
        self._shuffle, self._window = shuffle, shuffle_window if shuffle else 1
        self._seed, self._epoch = seed, 0
        self._rank, self._world_size = rank, world_size
        self._fill_value, self._transform = fill_value, transform
        self._device, self._scratch, self._prefetch = device, scratch, prefetch

    def set_epoch(self, epoch: int) -> None:
        """Call it on every rank before each epoch, or all have the same order."""
        self._epoch = epoch

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        number, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        shard = self._rank * workers + number
        options: Options = {"footers": FooterCache(), **self._options}
        groups = splits(
            self._source, sys.maxsize, columns=self._columns, filters=self._filters, **options
        )
        if self._shuffle:
            random.Random(f"{self._seed} {self._epoch}").shuffle(groups)
        pieces = _pieces(groups, shard, self._world_size * workers)
        parts = self._read(pieces, options["footers"], partition_values(self._source, options))
        return self._batches(parts, random.Random(f"{self._seed} {self._epoch} {shard}"))

    def _read(
        self, pieces: Iterable[_Piece], footers: FooterCache | None, partitions: dict[str, pa.Array]
    ) -> Iterator[Batch]:
        device, options = self._device, options_for_splits(self._options)
        options["footers"] = footers
        if device in ("auto", "cuda") and torch.cuda.is_available():
            device = torch.cuda.current_device()

        def read(piece: _Piece) -> tuple[_Piece, Table]:
            table = read_table(piece.split, device=device, scratch=self._scratch, **options)
            # A partition's value has one code in all row groups, ranks and epochs.
            for name, values in partitions.items():
                if name in table and table[name].type == pa.dictionary(pa.int32(), pa.string()):
                    table[name]._native.recode(values)
            return piece, table

        # Only reading is left to the pool, so tensors are made on the caller's stream.
        ahead: deque[Future[tuple[_Piece, Table]]] = deque()
        with ThreadPoolExecutor(self._prefetch + 1, "pagelift-prefetch") as pool:
            for piece in pieces:
                ahead.append(pool.submit(read, piece))
                if len(ahead) > self._prefetch:
                    yield from self._tensors(*ahead.popleft().result())
            while ahead:
                yield from self._tensors(*ahead.popleft().result())

    def _tensors(self, piece: _Piece, table: Table) -> Iterator[Batch]:
        """Nothing if there are no rows: lists would then have no known length."""
        rows = piece.among(table.num_rows)
        if rows.start == rows.stop:
            return
        whole = (self._transform or self._convert)(table)
        if not whole or any(len(tensor) != table.num_rows for tensor in whole.values()):
            raise ValueError("a batch needs tensors, each with one row for each of the table's")
        yield {name: tensor[rows] for name, tensor in whole.items()}

    def _convert(self, table: Table) -> Batch:
        fill, names = self._fill_value, table.column_names
        fills = fill if isinstance(fill, Mapping) else dict.fromkeys(names, fill)
        return {name: from_dlpack(table[name].to_tensor(fills.get(name))) for name in names}

    def _batches(self, parts: Iterator[Batch], generator: random.Random) -> Iterator[Batch]:
        size, left = self._batch_size, list[Batch]()
        while window := list(islice(parts, self._window)):
            pool = _join(left + window)
            first = next(iter(pool.values()))
            if self._shuffle:
                seeded = torch.Generator(first.device).manual_seed(generator.getrandbits(63))
                order = torch.randperm(len(first), generator=seeded, device=first.device)
                pool = {name: _take(tensor, order) for name, tensor in pool.items()}
            full = len(first) - len(first) % size
            for start in range(0, full, size):
                yield {name: tensor[start : start + size] for name, tensor in pool.items()}
            left = [{name: own[full:] for name, own in pool.items()}] if full < len(first) else []
        if not self._drop_last:
            yield from left


def _join(parts: list[Batch]) -> Batch:
    if len(parts) == 1:
        return parts[0]
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def _take(tensor: torch.Tensor, order: torch.Tensor) -> torch.Tensor:
    """PyTorch cannot index its wider unsigned types."""
    signed = {2: torch.int16, 4: torch.int32, 8: torch.int64}.get(tensor.element_size())
    if signed is None or tensor.dtype.is_signed:
        return tensor[order.to(tensor.device)]
    return tensor.view(signed)[order.to(tensor.device)].view(tensor.dtype)
