"""Batched compression."""

import gzip
import random
import zlib
from collections.abc import Callable

import numpy as np
import pagelift
import pyarrow as pa
import pytest

TEXTS = [b"", b"x", b"to be or not to be, " * 4000, random.Random(0).randbytes(3000)]
READERS: dict[str, Callable[[bytes, int], bytes]] = {
    "snappy": lambda data, size: pa.decompress(data, size, "snappy", asbytes=True),
    "lz4": lambda data, size: pa.decompress(data, size, "lz4_raw", asbytes=True),
    "zstd": lambda data, size: pa.decompress(data, size, "zstd", asbytes=True),
    "gzip": lambda data, _: gzip.decompress(data),
    "zlib": lambda data, _: zlib.decompress(data),
    "deflate": lambda data, _: zlib.decompress(data, -15),
}


@pytest.mark.parametrize("codec", READERS)
def test_the_standard_libraries_read_the_output(device: str, codec: str) -> None:
    tensors = pagelift.compress(TEXTS, codec, device=device)
    streams, sizes = [bytes(own) for own in tensors], [len(text) for text in TEXTS]
    assert list(map(READERS[codec], streams, sizes)) == TEXTS
    assert len(streams[2]) < sizes[2] / 10
    assert [
        bytes(own) for own in pagelift.decompress(tensors, codec, sizes, device=device)
    ] == TEXTS
    assert pagelift.compress([], codec, device=device) == []


def test_arrays_are_taken_as_their_bytes(device: str) -> None:
    numbers = np.arange(5000)
    [stream] = pagelift.compress([numbers], "gzip", device=device)
    assert gzip.decompress(bytes(stream)) == numbers.tobytes()


def test_a_batch_is_cut_to_fit_the_scratch(device: str) -> None:
    texts = [b"%d, " % number * 9000 for number in range(10, 50)]
    streams = pagelift.compress(texts, "zlib", device=device, scratch="1MiB")
    assert [zlib.decompress(bytes(own)) for own in streams] == texts
    if device != "cpu":
        with pytest.raises(ValueError, match=r"buffer 1 needs \d+ bytes of scratch"):
            pagelift.compress([b"", bytes(2 << 20)], "lz4", device=device, scratch="1MiB")


def test_a_codec_without_a_compressor_is_named(device: str) -> None:
    with pytest.raises(ValueError, match="lz4-frame can only be decompressed"):
        pagelift.compress([b"abc"], "lz4-frame", device=device)
