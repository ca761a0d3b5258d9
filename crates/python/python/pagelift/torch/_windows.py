"""Reads windows ahead of their use, and gives their rows an order."""

import hashlib
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor

from .._read import joined_splits
from .._table import Table
from ._reads import THREADS, Reads
from ._schedule import Piece
from ._survey import Survey

# One window's reads start while the window before it is being joined.
_JOINING_THREADS = 2
# A window takes longer to arrive than to upload, so with only one under way the link would idle.
_MIN_WINDOWS_AHEAD = 2
# Some 20 ms pass from asking for a window to asking for the next in its place, in which the link
# carries about this much. So small windows need more under way.
_BYTES_AHEAD = 1 << 30
_MAX_WINDOWS_AHEAD = 4


class Ahead(NamedTuple):
    """The least that is under way beside the window in use."""

    pieces: int
    windows: int

    @staticmethod
    def of(prefetch: int, window_bytes: int | None) -> "Ahead":
        fitting = min(_BYTES_AHEAD // window_bytes, _MAX_WINDOWS_AHEAD) if window_bytes else 0
        windows = prefetch if prefetch < _MIN_WINDOWS_AHEAD else max(fitting, _MIN_WINDOWS_AHEAD)
        return Ahead(prefetch, windows)


def read_ahead(
    reads: Reads, survey: Survey, windows: Iterable[list[Piece]], least: Ahead, joins: bool
) -> Generator[Future[list[Table]], None, None]:
    """The tables of each window, with further ones under way meanwhile.

    With `joins`, a window is one table, and its whole splits are one read, which pays once for its
    start and keeps the card full. No tensor is made here, so all are made on the caller's stream.
    """
    categories = [leaf.name for leaf in survey.leaves if leaf.is_category]
    vocabularies = [(name, survey.vocabularies[name]) for name in categories]
    # Flat numbers are copied from their batches into a matrix, which joins them.
    to_join = {own.place for own in survey.leaves if joins and (own.path or own.is_bytes)}
    readers = ThreadPoolExecutor(THREADS, "pagelift-read")
    joiners = ThreadPoolExecutor(_JOINING_THREADS, "pagelift-window")

    def is_whole(piece: Piece) -> bool:
        return len(piece.rows) == survey.counts[piece.split]

    def by_read(pieces: list[Piece]) -> Iterator[list[Piece]]:
        for are_whole, run in groupby(pieces, is_whole):
            own = list(run)
            yield from [own] if are_whole and joins else ([piece] for piece in own)

    def read(pieces: list[Piece]) -> Table:
        rows = sum(len(piece.rows) for piece in pieces)
        limits = () if is_whole(pieces[0]) else (pieces[0].rows.start, rows)
        table = reads.read(joined_splits([survey.splits[own.split] for own in pieces]), *limits)
        if len(table) != rows:
            raise RuntimeError(f"a read gave {len(table)} rows, but {rows} had been counted")
        return table

    def join(parts: list[Future[Table]]) -> list[Table]:
        tables = [part.result()._native for part in parts]
        tables = [tables[0].followed_by(tables[1:])] if joins else tables
        tables = [own.recoded(vocabularies) if vocabularies else own for own in tables]
        for place in to_join:
            tables[0].column(place).join()
        return [Table(own) for own in tables]

    ahead: deque[tuple[int, Future[list[Table]]]] = deque()

    def has_enough() -> bool:
        later = [count for count, _ in ahead][1:]
        return sum(later) >= least.pieces and len(later) >= least.windows

    try:
        for pieces in windows:
            joined = joiners.submit(join, [readers.submit(read, own) for own in by_read(pieces)])
            ahead.append((len(pieces), joined))
            del joined
            while ahead and has_enough():
                yield ahead.popleft()[1]
        while ahead:
            yield ahead.popleft()[1]
    finally:
        for pool in (readers, joiners):
            pool.shutdown(cancel_futures=True)


def permutation(rows: int, seed: str, device: torch.device) -> Tensor:
    """A random order that is the same on any device and in any version of PyTorch.

    A resumed epoch depends on that. The rows are sorted by a hash of their numbers, for which the
    finalizer of SplitMix64 serves. It is a bijection, so there are no ties to break.
    """
    start = int.from_bytes(hashlib.sha256(seed.encode()).digest()[:7], "little")
    keys = torch.arange(rows, device=device).add_(start).mul_(_as_int64(0x9E3779B97F4A7C15))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        # The mask makes the shift a logical one.
        keys ^= (keys >> shift).bitwise_and_((1 << 64 - shift) - 1)
        keys *= _as_int64(factor)
    return keys.argsort()


def _as_int64(bits: int) -> int:
    return bits - (bits >> 63 << 64)
