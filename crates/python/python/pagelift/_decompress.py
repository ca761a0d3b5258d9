"""Batched compression and decompression."""

import math
from collections.abc import Iterable
from typing import Any

from ._cuda_arrays import card_of, is_contiguous
from ._engine import Size, engine
from ._native import Engine, Tensor


def _device_span(index: int, interface: dict[str, Any]) -> tuple[int, int]:
    if not is_contiguous(interface):
        raise ValueError(f"buffer {index} is not contiguous")
    return interface["data"][0], int(interface["typestr"][2:]) * math.prod(interface["shape"])


def _host_bytes(buffer: Any) -> bytes:
    if isinstance(buffer, bytes):
        return buffer
    return memoryview(buffer.__array__() if hasattr(buffer, "__array__") else buffer).tobytes()


def _inputs(
    buffers: list[Any], device: object, scratch: Size
) -> tuple[Engine, list[bytes | tuple[int, int]]]:
    """The engine that is to read the buffers, and the bytes or the device span of each."""
    interfaces = [getattr(buffer, "__cuda_array_interface__", None) for buffer in buffers]
    cards = {
        card_of(buffer) for buffer, interface in zip(buffers, interfaces, strict=True) if interface
    }
    own = engine(min(cards) if cards and device == "auto" else device, scratch)
    if cards - {own.device}:
        raise ValueError(f"buffers on {', '.join(sorted(cards))} cannot be read on {own.device}")
    inputs = [
        _device_span(index, interface) if interface else _host_bytes(buffer)
        for index, (buffer, interface) in enumerate(zip(buffers, interfaces, strict=True))
    ]
    return own, inputs


def compress(
    buffers: Iterable[Any], codec: str, *, device: object = "auto", scratch: Size = None
) -> list[Tensor]:
    """Compresses many buffers in one call, into tensors of bytes.

    The results share one allocation of about the buffers' size, which lasts as long as any of them.

    Args:
        buffers: Bytes on the host, or contiguous arrays on the card that is to be used.
        codec: `snappy`, `lz4` (a block), `zstd`, `gzip`, `zlib` or `deflate`.
    """
    # The list keeps arrays alive that an iterator has only just made.
    buffers = list(buffers)
    own, inputs = _inputs(buffers, device, scratch)
    return own.compress(codec, inputs)


def decompress(
    buffers: Iterable[Any],
    codec: str,
    sizes: Iterable[int],
    *,
    device: object = "auto",
    scratch: Size = None,
) -> list[Tensor]:
    """Decompresses many buffers in one call, into tensors of bytes.

    Args:
        buffers: Bytes on the host, or contiguous arrays on the card that is to be used.
        codec: `snappy`, `lz4` (a block), `lz4-frame`, `zstd`, `gzip`, `zlib` or `deflate`.
        sizes: The most bytes that each may become. A result has its true length.
    """
    buffers, sizes = list(buffers), [int(size) for size in sizes]
    if len(buffers) != len(sizes):
        raise ValueError(f"there are {len(buffers)} buffers and {len(sizes)} sizes")
    if any(size < 0 for size in sizes):
        raise ValueError("a size cannot be negative")
    own, inputs = _inputs(buffers, device, scratch)
    return own.decompress(codec, list(zip(inputs, sizes, strict=True)))
