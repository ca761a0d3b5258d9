"""The rank and the card of this process, and work that must not spoil it for `fork`."""

import multiprocessing
from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast

import torch
from torch.utils.data import get_worker_info

from .. import _engine, _native

T = TypeVar("T")


class Placement(NamedTuple):
    """What a spawned `DataLoader` worker cannot find out by itself, and takes from its rank."""

    rank: int = 0
    ranks: int = 1
    card: int | None = None

    def here(self) -> "Placement":
        """That of the calling process, given that this one is its parent's."""
        known = self if get_worker_info() else Placement()
        group = torch.distributed
        if group.is_available() and group.is_initialized():
            known = known._replace(rank=group.get_rank(), ranks=group.get_world_size())
        if known.card is None and has_started_cuda():
            known = known._replace(card=torch.cuda.current_device())
        return known

    def device(self, asked: object) -> str:
        """The name of the device to read on."""
        is_current = str(asked).strip().lower() in ("auto", "cuda")
        if is_current and torch.cuda.is_available():
            return f"cuda:{torch.cuda.current_device() if self.card is None else self.card}"
        return _native.Engine.parse_device(f"cuda:{asked}" if type(asked) is int else str(asked))


def has_started_cuda() -> bool:
    return bool(torch.cuda.is_initialized())  # type: ignore[no-untyped-call]


def keeping_fork(work: Callable[[], T], device: str) -> T:
    """Runs work that reads, in a child if this process could otherwise no longer fork workers.

    A child of `fork` cannot read once its parent has. So without this, `len(loader)` would break a
    `DataLoader` with workers. Those of a card have to be spawned in any case.
    """
    if _engine._engines or device.startswith("cuda") or multiprocessing.current_process().daemon:
        return work()
    context = multiprocessing.get_context("fork")
    results, sender = context.Pipe(duplex=False)

    def run() -> None:
        try:
            sender.send((work(), None))
        except Exception as error:
            sender.send((None, error))

    child = context.Process(target=run, name="pagelift-survey", daemon=True)
    with results:
        with sender:
            child.start()
        try:
            result, error = results.recv()
        except EOFError:
            raise RuntimeError("the process that surveyed the source has died") from None
        finally:
            child.kill()
            child.join()
    if error:
        raise error
    return cast(T, result)
