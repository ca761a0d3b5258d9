"""The dataset's arguments, and the steps of an iteration."""

import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, replace
from multiprocessing.context import get_spawning_popen
from operator import index
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import torch
from torch.utils.data import IterableDataset, get_worker_info

from .._engine import Size
from .._filters import Filters
from .._native import Engine
from .._read import Options, Source
from .._table import Table
from .._values import to_array
from ._blocks import Batch, Order, Rows, batches
from ._convert import Layout, Transform, convert
from ._process import Placement, has_started_cuda, keeping_fork
from ._progress import Progress, State
from ._reads import Reads
from ._schedule import Epoch, Run, Share, Stage, Window
from ._survey import Survey, survey
from ._windows import Ahead, permutation, read_ahead

if TYPE_CHECKING:
    from typing_extensions import Unpack

_DEFAULT_WINDOW = "256MiB"


@dataclass
class _Iteration:
    """The latest iteration that this process has begun."""

    start: State
    steps: int
    """The steps that the rank has taken in the last stage, as far as this process knows."""


class ParquetDataset(IterableDataset[Batch]):
    """Yields dictionaries of tensors: on all ranks together each row once, in equally many steps.

    Iterate over it directly, or through `DataLoader(dataset, batch_size=None)`. It reads nothing
    until it is first used.

    Args:
        batch_size: The rows of a batch on one rank. Only the last two can have fewer.
        shuffle: Shuffles the row groups, and then the rows of each window of them.
        shuffle_window: A size such as `"1GiB"`, or a number of row groups.
        seed: With `set_epoch`, it decides the order. All ranks need the same one.
        rank, world_size: Those that `torch.distributed` has when an iteration begins, or 0 and 1.
        prefetch: At least so many row groups are read ahead, in whole windows.
        drop_last: Leaves out the rows that would not give every rank a full batch.
        fill_value: What nulls become, for all columns or by name.
        pad: Pads lists to the longest of their batch, and adds `NAME_lengths`. It is one value for
            all lists, or has values by name.
        ragged: Lists that come as `Ragged` even if they seem to have one length.
        stack: For each matrix that a batch is to have, the columns that it takes the place of.
        vocabularies: For each of these columns, its values in the order of their codes.
        transform: Makes the tensors of a table in place of all that, with a row for each row.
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
        shuffle_window: int | str = _DEFAULT_WINDOW,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        prefetch: int = 2,
        drop_last: bool = False,
        fill_value: object = None,
        pad: float | Mapping[str, float] | None = None,
        ragged: Iterable[str] = (),
        stack: Mapping[str, Iterable[str]] | None = None,
        vocabularies: Mapping[str, Iterable[object]] | None = None,
        transform: Transform | None = None,
        device: object = "auto",
        scratch: Size = None,
        **options: "Unpack[Options]",
    ) -> None:
        if (rank is None) != (world_size is None):
            raise ValueError("rank and world_size go together")
        if rank is not None and world_size is not None and not 0 <= rank < world_size:
            raise ValueError(f"rank {rank} is not among {world_size}")
        is_size = isinstance(shuffle_window, str)
        window = Engine.parse_size(str(shuffle_window)) if is_size else int(shuffle_window)
        if batch_size < 1 or window < 1 or prefetch < 0:
            raise ValueError("batch_size and shuffle_window start at 1, and prefetch at 0")
        source = list(source) if isinstance(source, Iterator) else source
        columns = None if columns is None else _names(columns)
        self._reads = Reads(source, filters, {"columns": columns, **options}, scratch)
        self._layout = Layout(fill_value, pad, _names(ragged), _stacks(stack or {}), transform)
        self._given = {name: _vocabulary(name, own) for name, own in (vocabularies or {}).items()}
        self._window_bytes = window if is_size else None
        self._window_splits = sys.maxsize if is_size else window
        # These go into the state, and JSON takes none of NumPy's numbers.
        self._batch_size, self._drop_last = index(batch_size), bool(drop_last)
        self._rank, self._world_size = rank, world_size and index(world_size)
        self._seed = str(seed) if shuffle else None
        self._device, self._ahead = device, Ahead.of(prefetch, self._window_bytes)
        self._parent, self._progress = Placement(), Progress()
        self._surveyed: Survey | None = None
        self._iteration: _Iteration | None = None

    @property
    def epoch(self) -> int:
        """The number that `set_epoch` or `load_state_dict` gave last, or 0."""
        return self._progress.epoch

    def set_epoch(self, epoch: int) -> None:
        """Call it on every rank before each epoch, or all have the same order.

        It reaches persistent workers too. The epoch of a state that was just loaded goes on where
        it stopped.
        """
        if epoch != self.epoch:
            self._progress.set(State(epoch))
            self._iteration = None

    @property
    def vocabularies(self) -> dict[str, list[Any]]:
        """For each column of categories, its values in the order of their codes."""
        return {name: own.to_pylist() for name, own in self._survey().vocabularies.items()}

    def __len__(self) -> int:
        """The steps of a whole epoch, which are the same on every rank."""
        return Share(sum(self._survey().counts), self._stage(1, None), 0).steps

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        """Where the epoch stands. All ranks have the same state after the same step.

        Args:
            steps: The batches that the loop has used since it began this iteration. It is needed
                where something takes batches ahead of the loop, as a `DataLoader`'s workers do.
        """
        by_workers, iteration = self._progress.begun_by_workers(), self._iteration
        if by_workers and steps is None:
            raise RuntimeError(
                "DataLoader workers run ahead of the loop, so only the loop knows its position; "
                "give the batches used so far as steps=, or use torchdata's StatefulDataLoader"
            )
        if by_workers:
            state = by_workers[0].continued(self._stage(by_workers[1], None))
        elif iteration:
            state = iteration.start
        elif steps:
            raise ValueError(f"steps={steps}, but no iteration has begun")
        else:
            state = self._progress.upcoming()
        if steps is not None and state.stages:
            state = state.with_steps(state.stages[-1].steps + index(steps))
            if steps < 0 or self._steps_left(state) < 0:
                raise ValueError(f"steps={steps} is not among the steps of this iteration")
        elif iteration:
            state = state.with_steps(iteration.steps)
        return state._replace(fingerprint=self._fingerprint()).to_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next iteration go on from a state of any rank, with any number of ranks."""
        state = State.from_dict(state_dict)
        if state.fingerprint != self._fingerprint():
            raise ValueError(
                "this state is of another order of rows; resuming needs the same files, and the "
                "same columns=, filters=, shuffle=, seed= and shuffle_window="
            )
        # A StatefulDataLoader loads its state only after the loop has asked for its next epoch.
        has_begun = self._iteration or self._progress.begun_by_workers() or get_worker_info()
        if state.epoch < self.epoch and not has_begun and self._steps_left(state) == 0:
            return
        self._progress.set(state)
        self._iteration = None

    def __iter__(self) -> Iterator[Batch]:
        info, placement = get_worker_info(), self._placement()
        reads = replace(self._reads, device=placement.device(self._device))
        if info and reads.device.startswith("cuda:"):
            torch.cuda.set_device(reads.device)
        self._survey(is_reader=True)
        stage = self._stage(info.num_workers, info.id) if info else self._stage(1, None)
        state = self._progress.upcoming().continued(stage)
        if conflict := self._progress.conflict(self._progress.begin()):
            return _failing(conflict)
        stage, epoch = state.stages[-1], self._epoch(state.epoch)
        share, worker = epoch.share(state.stages, placement.rank), stage.worker or 0
        windows = epoch.windows(state.stages, placement.rank, worker)
        self._iteration = _Iteration(state, stage.steps)
        rows = self._batches(reads, epoch, state.epoch, windows, share.runs(worker, stage.steps))
        return _counted(rows, share.turns(worker, stage.steps), self._iteration)

    def __getstate__(self) -> dict[str, Any]:
        """Spawned workers are given the survey, unless it would start CUDA in a mere launcher."""
        asked = str(self._device)
        needs_card = asked not in ("cpu", "emulator") and torch.cuda.is_available()
        if get_spawning_popen() and (has_started_cuda() or not needs_card):
            self._survey()
        return self.__dict__ | {"_parent": self._parent.here(), "_iteration": None}

    def _placement(self) -> Placement:
        placement = self._parent.here()
        if self._rank is None or self._world_size is None:
            return placement
        return placement._replace(rank=self._rank, ranks=self._world_size)

    def _stage(self, workers: int, worker: int | None) -> Stage:
        ranks = self._placement().ranks
        return Stage(ranks, workers, self._batch_size, self._drop_last, worker=worker)

    def _survey(self, is_reader: bool = False) -> Survey:
        """It is made once. A process that is about to read anyway makes it itself."""
        if self._surveyed is None:
            reads = replace(self._reads, device=self._placement().device(self._device))

            def work() -> Survey:
                return survey(reads, self._window_bytes, self._given, bool(self._layout.transform))

            self._surveyed = work() if is_reader else keeping_fork(work, reads.device)
        return self._surveyed

    def _fingerprint(self) -> str:
        own = self._survey()
        order = (own.counts_digest, own.window_rows, self._window_splits, self._seed)
        return hashlib.sha256(" ".join(map(str, order)).encode()).hexdigest()[:16]

    def _epoch(self, number: int) -> Epoch:
        own, seed = self._survey(), None if self._seed is None else f"{self._seed} {number}"
        return Epoch(own.counts, seed, own.window_rows, self._window_splits)

    def _steps_left(self, state: State) -> int:
        stages = state.stages or (self._stage(1, None),)
        return self._epoch(state.epoch).share(stages, 0).steps - stages[-1].steps

    def _batches(
        self, reads: Reads, epoch: Epoch, number: int, windows: list[Window], runs: list[Run]
    ) -> Iterator[Batch]:
        if not runs:
            return
        if self._seed is None:
            # Rows that keep their order need not be read unless they are yielded.
            wanted = (own.rows[own.places.start : own.places.stop] for own in windows)
            windows = [Window(rows, range(len(rows))) for rows in wanted]
        # An empty batch takes its types and shapes from some row.
        windows = windows or [Window(range(1), range(0))]
        pieces = (list(epoch.pieces(window.rows)) for window in windows)
        joins = self._layout.transform is None
        is_on_card = reads.device.startswith("cuda") and torch.cuda.is_available()
        device = torch.device(reads.device if is_on_card else "cpu")
        with closing(read_ahead(reads, self._survey(), pieces, self._ahead, joins)) as tables:
            rows = (self._rows(next(tables), window, number, device) for window in windows)
            yield from batches(rows, runs, copies=get_worker_info() is not None)

    def _rows(
        self, tables: Future[list[Table]], window: Window, number: int, device: torch.device
    ) -> Rows:
        """The order is made while the tables are still on their way."""
        order: Order = window.places
        if self._seed is not None:
            seed = f"{self._seed} {number} {window.rows.start}"
            whole = permutation(len(window.rows), seed, device)
            order = whole[window.places.start : window.places.stop]
        is_gathered = self._seed is not None
        return Rows(*convert(self._layout, self._survey(), tables.result(), is_gathered), order)


def _counted(batches: Iterator[Batch], turns: range, iteration: _Iteration) -> Iterator[Batch]:
    for step, batch in zip(turns, batches, strict=True):
        iteration.steps = step + 1
        yield batch


def _failing(reason: str) -> Iterator[Batch]:
    """A loader also begins iterations that it then drops, so only a wanted batch is an error."""
    yield from ()
    raise RuntimeError(reason)


def _names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _stacks(stack: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    if not isinstance(stack, Mapping):
        raise TypeError("stack takes a name for each matrix, as in stack={'x': ['a', 'b']}")
    stacks = {name: _names(own) for name, own in stack.items()}
    for name, own in stacks.items():
        if not own or len(set(own)) < len(own):
            raise ValueError(f"the stack {name!r} needs at least one column, and each only once")
    return stacks


def _vocabulary(name: str, values: Iterable[object]) -> pa.Array:
    if isinstance(values, str | bytes | set | frozenset | Mapping):
        raise TypeError(
            f"the vocabulary of {name!r} is a list of values in the order of their codes"
        )
    array = to_array(values)
    if array.null_count or len(set(array.to_pylist())) < len(array):
        raise ValueError(f"the vocabulary of {name!r} has a null, or a value twice")
    return array
