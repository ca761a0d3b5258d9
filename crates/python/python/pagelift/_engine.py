"""The engines that calls share: one for each device and set of limits."""

import os
import sys
import threading
import warnings
from pathlib import Path

from . import _native

Size = int | str | None

# Each holds a scratch arena, so the one that was used longest ago is let go.
_ENGINES_PER_DEVICE = 2
# Where pip and conda put NVRTC for PyTorch, CuPy and our extras.
_NVRTC_PATTERNS = ("nvidia/cu[0-9]*/lib", "nvidia/cuda_nvrtc/lib", "torch/lib")

_engines: dict[tuple[str, int | None, int | None, int | None, int], _native.Engine] = {}
_automatic: str | None = None
_lock = threading.RLock()


def _renew_lock() -> None:
    """Another thread may have held it at the fork."""
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def _bytes_of(name: str, size: Size) -> int | None:
    if isinstance(size, str):
        return _native.Engine.parse_size(size)
    if size is not None and size < 0:
        raise ValueError(f"{name}={size}: a size cannot be negative")
    return size


def _open(
    device: str, scratch: int | None, cache_limit: int | None, fetch_limit: int | None, threads: int
) -> _native.Engine:
    key = (device, scratch, cache_limit, fetch_limit, threads)
    found = _engines.pop(key, None)
    if found is None:
        roots = [Path(entry) for entry in sys.path if os.path.isabs(entry)]
        folders = [path for root in roots for name in _NVRTC_PATTERNS for path in root.glob(name)]
        _native.add_nvrtc_folders([*folders, Path(sys.prefix, "lib")])
        found = _native.Engine(*key)
    _engines[key] = found
    for other in [other for other in _engines if other[0] == device][:-_ENGINES_PER_DEVICE]:
        del _engines[other]
    return found


def engine(
    device: object = "auto",
    scratch: Size = None,
    cache_limit: Size = None,
    fetch_limit: Size = None,
    threads: int = 0,
) -> _native.Engine:
    """`device` is a name, a card's ordinal, or an object such as a `torch.device`."""
    global _automatic
    name = _native.Engine.parse_device(f"cuda:{device}" if type(device) is int else str(device))
    limits = (
        _bytes_of("scratch", scratch),
        _bytes_of("cache_limit", cache_limit),
        _bytes_of("fetch_limit", fetch_limit),
        threads,
    )
    with _lock:
        if name == "auto" and _automatic is None:
            try:
                _automatic = _open("cuda:0" if _native.card_count() else "cpu", *limits).device
            except RuntimeError as error:
                _automatic = _open("cpu", *limits).device
                warnings.warn(f"reading on the CPU, because {error}", RuntimeWarning, stacklevel=4)
        return _open(_automatic if name == "auto" and _automatic else name, *limits)


def trim() -> None:
    """Gives back the memory that pagelift keeps for later reads."""
    with _lock:
        engines = list(_engines.values())
    for own in engines:
        own.trim()
