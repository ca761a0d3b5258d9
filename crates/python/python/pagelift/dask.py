"""Scans on many GPUs and machines, through Dask's distributed scheduler."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from distributed import Client, Future, Worker, get_worker

from ._engine import Size
from ._filters import Filters
from ._native import card_count
from ._read import Options, Source, Split, iter_batches, options_for_splits, splits
from ._table import Table

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["map_batches", "submit"]

T = TypeVar("T")

# More tasks than threads even out the load, and make a lost one cheap.
_SPLITS_PER_THREAD = 4

# By worker name. A worker keeps its first card when others come and go.
_devices: dict[object, str] = {}


def _whereabouts(dask_worker: Worker) -> tuple[object, tuple[str, str | None]]:
    return dask_worker.name, (dask_worker.ip, os.environ.get("CUDA_VISIBLE_DEVICES"))


def _seats(client: Client) -> dict[object, int]:
    """Numbers the workers that see the same cards. One that is restarted keeps its name."""
    taken, seats = Counter[object](), {}
    answers = client.run(_whereabouts, on_error="ignore").values()
    for name, cards in sorted(answers, key=str):
        seats[name] = taken[cards]
        taken[cards] += 1
    return seats


def _scan(
    split: Split,
    function: Callable[[Table], T],
    seats: dict[object, int],
    settings: dict[str, Any],
) -> list[T]:
    if settings["device"] in ("auto", "cuda") and (cards := card_count()) > 1:
        name = get_worker().name
        device = _devices.setdefault(name, f"cuda:{seats.get(name, 0) % cards}")
        settings = settings | {"device": device}
    with iter_batches(split, **settings) as batches:
        return [function(batch) for batch in batches]


def submit(
    client: Client,
    function: Callable[[Table], object],
    source: Source,
    *,
    num_splits: int | None = None,
    batch_size: int | None = None,
    columns: Iterable[str] | None = None,
    filters: Filters = None,
    device: str = "auto",
    scratch: Size = None,
    **options: "Unpack[Options]",
) -> list[Future[Any]]:
    """Starts a task for each split, whose result is a list of `function(batch)`.

    A task whose worker is lost runs again, so the function may see a batch twice. The workers of a
    machine take its cards in turn. The other arguments are those of `iter_batches`.
    """
    if num_splits is None:
        num_splits = _SPLITS_PER_THREAD * max(sum(client.nthreads().values()), 1)
    parts = splits(source, num_splits, columns=columns, filters=filters, **options)
    own = {"batch_size": batch_size, "device": device, "scratch": scratch}
    settings = {**own, **options_for_splits(options)}
    seats = _seats(client)
    return list(
        client.map(_scan, parts, pure=False, function=function, seats=seats, settings=settings)
    )


def map_batches(
    client: Client,
    function: Callable[[Table], T],
    source: Source,
    **arguments: Any,
) -> list[T]:
    """`function(batch)` for each batch of the scan, in order, with the arguments of `submit`."""
    results = client.gather(submit(client, function, source, **arguments))
    return [result for own in results for result in own]
