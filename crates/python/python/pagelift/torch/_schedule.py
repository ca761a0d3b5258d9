"""Which rows of an epoch each rank and worker yields, and in batches of which sizes.

An epoch puts the splits of the source in an order, and numbers their rows in that order. Each rank
takes a run of those rows, and each of its workers a run of the rank's. A worker cuts its run into
windows, and shuffles each by itself.

All of this follows from the splits' row counts. So any process can work out what all the others
have yielded after some number of steps, and a saved state needs little more than that number.
"""

import random
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple


class Stage(NamedTuple):
    """A part of an epoch in which the ranks, the workers and the batch size stay the same."""

    ranks: int
    workers: int
    batch_size: int
    drop_last: bool
    steps: int = 0
    """The batches that each rank has yielded in this stage."""
    worker: int | None = None
    """The one worker whose rows a state speaks of, if it was saved inside a worker."""


class Window(NamedTuple):
    """Rows of the epoch that are shuffled together."""

    rows: range
    places: range
    """The places in the shuffled order that are to be yielded."""


class Piece(NamedTuple):
    """Rows of a split, counted after the filter."""

    split: int
    rows: range


class Run(NamedTuple):
    """Consecutive batches of one size."""

    size: int
    batches: int


class Share:
    """One rank's batches in a stage. Its workers take turns, as a `DataLoader` asks them to."""

    def __init__(self, total_rows: int, stage: Stage, rank: int) -> None:
        self._size, self._workers = stage.batch_size, stage.workers
        start, stop = (total_rows * own // stage.ranks for own in (rank, rank + 1))
        self._rows = range(start, stop)
        step_rows = stage.ranks * stage.batch_size
        self.steps = total_rows // step_rows if stage.drop_last else -(-total_rows // step_rows)
        sizes = [] if stage.drop_last or not self.steps else self._last_sizes()
        self._short_sizes = dict(enumerate(sizes, self.steps - len(sizes)))

    def _last_sizes(self) -> list[int]:
        """A rank may lack the one row that gives others a further step. It then halves a batch."""
        left = len(self._rows) - (self.steps - 1) * self._size
        if left or self.steps == 1 or self._size == 1:
            return [left]
        return [self._size - self._size // 2, self._size // 2]

    def turns(self, worker: int, first_step: int = 0) -> range:
        """The steps from `first_step` on at which this worker yields."""
        return range(first_step + (worker - first_step) % self._workers, self.steps, self._workers)

    def runs(self, worker: int, first_step: int = 0) -> list[Run]:
        turns = self.turns(worker, first_step)
        short = [size for step, size in self._short_sizes.items() if step in turns]
        sizes = [Run(self._size, len(turns) - len(short)), *(Run(size, 1) for size in short)]
        by_size = groupby((run for run in sizes if run.batches), lambda run: run.size)
        return [Run(size, sum(run.batches for run in runs)) for size, runs in by_size]

    def yielded_rows(self, worker: int, steps: int) -> int:
        """The rows that this worker has yielded once its rank has taken so many steps."""
        later = sum(run.size * run.batches for run in self.runs(worker, steps))
        return sum(run.size * run.batches for run in self.runs(worker)) - later

    def rows(self, worker: int) -> range:
        """The worker's run of the stage's rows. The last worker's has those of `drop_last` too."""
        counts = [self.yielded_rows(own, self.steps) for own in range(worker + 1)]
        stop = None if worker == self._workers - 1 else sum(counts)
        return self._rows[sum(counts[:-1]) : stop]


class Epoch:
    """The order of the splits in one epoch, and the windows that their rows fall into."""

    def __init__(
        self, counts: Sequence[int], seed: str | None, window_rows: int, window_splits: int
    ) -> None:
        """A window has at most so many rows and splits, but it always has one split."""
        self._splits = [split for split, rows in enumerate(counts) if rows]
        if seed is not None:
            # Of Python's draws, only `random()` is promised to be the same in all versions.
            draws = random.Random(seed)
            self._splits.sort(key=lambda _: draws.random())
        self._starts = [0, *accumulate(counts[split] for split in self._splits)]
        self._window_rows, self._window_splits = window_rows, window_splits

    def pieces(self, rows: range) -> Iterator[Piece]:
        first = bisect_right(self._starts, rows.start) - 1
        for place in range(first, bisect_left(self._starts, rows.stop)):
            start, stop = self._starts[place : place + 2]
            own = range(max(rows.start, start) - start, min(rows.stop, stop) - start)
            yield Piece(self._splits[place], own)

    def share(self, stages: Sequence[Stage], rank: int) -> Share:
        """The rank's share of the last of these stages."""
        return Share(self._count(self._left_after(stages[:-1])), stages[-1], rank)

    def windows(self, stages: Sequence[Stage], rank: int, worker: int) -> list[Window]:
        """What the worker has yet to yield in the last of these stages."""
        left = self._left_after(stages[:-1])
        return self._deal(left, Share(self._count(left), stages[-1], rank), stages[-1], worker)

    def _left_after(self, stages: Sequence[Stage]) -> "_Left | None":
        """`None` stands for the whole epoch, which has not been cut into windows yet."""
        left = None
        for stage in stages:
            shares = [Share(self._count(left), stage, rank) for rank in range(stage.ranks)]
            workers = range(stage.workers) if stage.worker is None else [stage.worker]
            dealt = [self._deal(left, share, stage, own) for share in shares for own in workers]
            left = _Left(window for windows in dealt for window in windows)
        return left

    def _count(self, left: "_Left | None") -> int:
        return self._starts[-1] if left is None else left.rows

    def _deal(self, left: "_Left | None", share: Share, stage: Stage, worker: int) -> list[Window]:
        rows = share.rows(worker)
        own = _Left(self._cut(rows) if left is None else left.part(rows))
        return list(own.part(range(share.yielded_rows(worker, stage.steps), len(rows))))

    def _cut(self, rows: range) -> Iterator[Window]:
        """Windows end where splits do, and are of about one size, so the last one mixes as well."""
        start = rows.start
        while start < rows.stop:
            windows = -(-(rows.stop - start) // self._window_rows)
            goal = start + (rows.stop - start) // windows
            first = bisect_right(self._starts, start)
            last = min(bisect_left(self._starts, goal), first + self._window_splits - 1)
            is_too_large = min(self._starts[last], rows.stop) - start > self._window_rows
            stop = min(self._starts[max(first, last - is_too_large)], rows.stop)
            yield Window(range(start, stop), range(stop - start))
            start = stop


class _Left:
    """The rows that some windows have yet to yield, one after another."""

    def __init__(self, windows: Iterable[Window]) -> None:
        self._windows = list(windows)
        self._starts = [0, *accumulate(len(window.places) for window in self._windows)]
        self.rows = self._starts[-1]

    def part(self, rows: range) -> Iterator[Window]:
        first = bisect_right(self._starts, rows.start) - 1
        for place in range(first, bisect_left(self._starts, rows.stop) if rows else first):
            window, start = self._windows[place], self._starts[place]
            yield Window(window.rows, window.places[max(rows.start - start, 0) : rows.stop - start])
