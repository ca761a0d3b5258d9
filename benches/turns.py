"""Times pieces of work in turns, so that a slow spell of the host meets them all."""

import statistics
import time
from collections.abc import Callable, Sequence


def milliseconds(work: Callable[[], object]) -> float:
    """Freeing the result is not timed."""
    start = time.perf_counter()
    result = work()
    elapsed = time.perf_counter() - start
    del result
    return 1e3 * elapsed


def medians(works: Sequence[Callable[[], object]], runs: int) -> list[float]:
    """Each work's median in milliseconds, after one run that warms it up."""
    turns = [[milliseconds(work) for work in works] for _ in range(runs + 1)]
    return [statistics.median(own) for own in zip(*turns[1:], strict=True)]
