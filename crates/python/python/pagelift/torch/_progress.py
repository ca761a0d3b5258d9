"""The epoch and the saved state, and how they pass between a rank and its `DataLoader` workers."""

import ctypes
import json
import os
from collections.abc import Mapping
from multiprocessing.context import get_spawning_popen
from multiprocessing.sharedctypes import RawValue
from typing import Any, NamedTuple
from weakref import WeakSet

from torch.utils.data import get_worker_info

from ._schedule import Stage

_VERSION = 1
_MAX_WORKERS = 1024
# A stage takes about 100 bytes, and an epoch gains one each time its ranks change.
_MAX_STATE_BYTES = 1 << 16


class State(NamedTuple):
    """How far an epoch has come. It is the same on all ranks."""

    epoch: int
    stages: tuple[Stage, ...] = ()
    fingerprint: str = ""
    """A digest of all else that decides the order of the rows."""

    def to_dict(self) -> dict[str, Any]:
        stages = [stage._asdict() for stage in self.stages]
        return {"version": _VERSION, **self._asdict(), "stages": stages}

    @staticmethod
    def from_dict(saved: Mapping[str, Any]) -> "State":
        if saved.get("version") != _VERSION:
            raise ValueError(
                f"this is no state of a ParquetDataset in version {_VERSION}; "
                "a StatefulDataLoader's state goes to that loader's load_state_dict"
            )
        stages = tuple(Stage(**stage) for stage in saved["stages"])
        return State(saved["epoch"], stages, saved["fingerprint"])

    def with_steps(self, steps: int) -> "State":
        return self._replace(stages=(*self.stages[:-1], self.stages[-1]._replace(steps=steps)))

    def continued(self, stage: Stage) -> "State":
        """The state whose last stage has these settings. Only a change of them begins a new one."""
        if not self.stages:
            return self._replace(stages=(stage,))
        *earlier, last = self.stages
        owners = [own for own in self.stages if own.worker is not None]
        if owners and (stage.worker is None or stage.workers != owners[0].workers):
            raise ValueError(
                f"this state is that of one worker among {owners[0].workers}; "
                f"load it through a StatefulDataLoader with num_workers={owners[0].workers}"
            )
        if owners:
            # The worker shares its rows with the same worker of the other ranks, and no other.
            stage = stage._replace(workers=1, worker=0)
        is_same = all(
            getattr(last, name) == getattr(stage, name)
            for name in ("ranks", "batch_size", "drop_last", *(() if owners else ("workers",)))
        )
        if is_same and (owners or stage.worker is None):
            return self
        if is_same and stage.worker is not None:
            # A loader asks its first worker first, so that one takes the turn that is next.
            worker = (stage.worker + last.steps) % stage.workers
            return self._replace(stages=(*earlier, last._replace(worker=worker)))
        return self._replace(stages=(*(self.stages if last.steps or owners else earlier), stage))


class _Start(ctypes.Structure):
    """A worker's note of the last iteration that it began."""

    _fields_ = (
        ("serial", ctypes.c_int64),
        ("workers", ctypes.c_int),
        ("resumed", ctypes.c_bool),
        # A loader gives its workers one seed. With the iterations that have had it in a row, that
        # tells which notes are of the same iteration.
        ("seed", ctypes.c_int64),
        ("repeats", ctypes.c_int64),
    )

    @property
    def iteration(self) -> tuple[int, int, int]:
        return self.workers, self.seed, self.repeats


class _Shared(ctypes.Structure):
    """The rank writes all of this but the workers' notes. Each of its writes raises the serial."""

    _fields_ = (
        ("serial", ctypes.c_int64),
        ("epoch", ctypes.c_int64),
        ("loaded", ctypes.c_char * _MAX_STATE_BYTES),
        ("starts", _Start * _MAX_WORKERS),
    )


class Progress:
    """What the next iteration starts from, in memory that a rank shares with its workers.

    A loaded state serves one iteration, whether the rank runs that itself or its workers do.
    """

    def __init__(self) -> None:
        self._memory, self._owner = RawValue(_Shared, 1), os.getpid()
        self._loaded_in_worker: State | None = None
        _ALIVE.add(self)

    @property
    def _shared(self) -> _Shared:
        """Ranks that were started with the same dataset each take a copy of its memory."""
        if self._owner != os.getpid() and get_worker_info() is None:
            self._copy_from(bytes(self._memory))
        return self._memory

    def _copy_from(self, contents: bytes) -> None:
        self._memory, self._owner = RawValue(_Shared), os.getpid()
        ctypes.memmove(ctypes.addressof(self._memory), contents, len(contents))

    def __getstate__(self) -> tuple[_Shared | bytes, int]:
        """Only a process that is being started can be given the memory itself."""
        return self._shared if get_spawning_popen() else bytes(self._shared), self._owner

    def __setstate__(self, state: tuple[_Shared | bytes, int]) -> None:
        memory, self._owner = state
        self._loaded_in_worker = None
        _ALIVE.add(self)
        if isinstance(memory, bytes):
            self._copy_from(memory)
        else:
            self._memory = memory

    @property
    def epoch(self) -> int:
        loaded = self._loaded_in_worker
        return loaded.epoch if loaded else int(self._shared.epoch)

    def set(self, state: State) -> None:
        if get_worker_info():
            self._loaded_in_worker = state
            return
        shared = self._shared
        shared.loaded = json.dumps(state.to_dict()).encode() if state.stages else b""
        shared.epoch = state.epoch
        shared.serial += 1

    def _loaded(self) -> State:
        text = self._shared.loaded
        return State.from_dict(json.loads(text)) if text else State(self._shared.epoch)

    def upcoming(self) -> State:
        """What an iteration that began now would start from."""
        if self._loaded_in_worker:
            return self._loaded_in_worker
        return self._loaded() if self._is_unused() else State(self._shared.epoch)

    def _is_unused(self) -> bool:
        """Workers start one by one, so each goes by its own note, unless their number is new."""
        shared, worker = self._shared, get_worker_info()
        first = shared.starts[0]
        own = shared.starts[worker.id] if worker and worker.num_workers == first.workers else first
        return bool(own.serial != shared.serial)

    def begin(self) -> State:
        """What the iteration that begins now starts from."""
        shared, worker = self._shared, get_worker_info()
        serial, state = shared.serial, self.upcoming()
        if worker is None:
            self.set(State(state.epoch))
            return state
        self._loaded_in_worker = None
        last, seed = shared.starts[worker.id], worker.seed - worker.id
        repeats = last.repeats + 1 if (last.workers, last.seed) == (worker.num_workers, seed) else 0
        note = _Start(serial, worker.num_workers, bool(state.stages), seed, repeats)
        shared.starts[worker.id] = note
        return state

    def conflict(self, start: State) -> str | None:
        """Why the iteration that this worker has just begun would lose or repeat rows, if it would.

        Each worker writes its note before it reads the others', so one of any two sees both.
        """
        shared, worker = self._shared, get_worker_info()
        if worker is None:
            return None
        own = shared.starts[worker.id]
        others = (shared.starts[number] for number in range(worker.num_workers))
        if any(note.iteration == own.iteration and note.serial != own.serial for note in others):
            return (
                "the epoch or the state changed while the DataLoader's workers were starting; "
                "call set_epoch and load_state_dict before iter(loader)"
            )
        if start.epoch < shared.epoch:
            return (
                f"the loader's state is in epoch {start.epoch}, so it cannot begin epoch "
                f"{shared.epoch}; resume with set_epoch({start.epoch}), even at its last step"
            )
        return None

    def begun_by_workers(self) -> tuple[State, int] | None:
        """If workers run the rank's latest iteration: what it started from, and their number."""
        note = self._shared.starts[0]
        if get_worker_info() or note.serial != self._shared.serial:
            return None
        if note.resumed and not self._shared.loaded:
            raise RuntimeError("a StatefulDataLoader resumed this epoch, so ask it for the state")
        return self._loaded() if note.resumed else State(self._shared.epoch), note.workers


_ALIVE: WeakSet[Progress] = WeakSet()


def _claim_memory() -> None:
    """A rank takes its own copy before it forks workers, or they would keep the launcher's."""
    for progress in _ALIVE:
        _ = progress._shared


os.register_at_fork(before=_claim_memory)
