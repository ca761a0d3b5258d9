"""Scans on many GPUs and machines, through Dask's distributed scheduler."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from distributed import Client, Future, Lock, get_client, get_worker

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

# In the scheduler's metadata: for each set of cards, the card of each worker that sees them.
_CLAIMS = "pagelift-cards"

# By worker address. A worker keeps its first card when others come and go.
_cards: dict[str, int] = {}


def _claim_card(count: int) -> int:
    """The card that the fewest living workers have, of those that see the same ones as this."""
    worker, client = get_worker(), get_client()
    if worker.address not in _cards:
        key = [_CLAIMS, f"{worker.ip} {os.environ.get('CUDA_VISIBLE_DEVICES')}"]
        with Lock(_CLAIMS):
            living = client.nthreads()
            claims = {
                own: card for own, card in client.get_metadata(key, {}).items() if own in living
            }
            users = Counter(claims.values())
            claims.setdefault(worker.address, min(range(count), key=lambda card: users[card]))
            client.set_metadata(key, claims)
        _cards[worker.address] = claims[worker.address]
    return _cards[worker.address]


def _scan(split: Split, function: Callable[[Table], T], settings: dict[str, Any]) -> list[T]:
    if settings["device"] in ("auto", "cuda") and (cards := card_count()) > 1:
        settings = settings | {"device": f"cuda:{_claim_card(cards)}"}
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
    settings = {**own, **options_for_splits(options, source)}
    return list(client.map(_scan, parts, pure=False, function=function, settings=settings))


def map_batches(
    client: Client,
    function: Callable[[Table], T],
    source: Source,
    **arguments: Any,
) -> list[T]:
    """`function(batch)` for each batch of the scan, in order, with the arguments of `submit`."""
    results = client.gather(submit(client, function, source, **arguments))
    return [result for own in results for result in own]
