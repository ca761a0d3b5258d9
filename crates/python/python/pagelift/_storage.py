"""Stores as Python programs configure them: by options, by a file system, or as an open file.

The native reader calls the methods of these classes from threads of its own.
"""

import io
import json
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.fs

Ranges = Sequence[tuple[int, int]]

# For each call; several are made at once.
_CONCURRENT_READS = 16

# The options of s3fs, gcsfs and adlfs that the `object_store` crate calls otherwise.
_RENAMED = {
    "key": "access_key_id",
    "username": "access_key_id",
    "secret": "secret_access_key",
    "password": "secret_access_key",
    "region_name": "region",
    "anon": "skip_signature",
    "anonymous": "skip_signature",
    "requester_pays": "request_payer",
}
_NESTED = ("client_kwargs", "config_kwargs")
# These only tune fsspec's own caches, or Delta Lake's writes.
_IGNORED = (
    "use_listings_cache",
    "skip_instance_cache",
    "default_block_size",
    "default_cache_type",
    "default_fill_cache",
    "project",
    "aws_s3_allow_unsafe_rename",
    "aws_s3_locking_provider",
    "delta_dynamo_table_name",
)


def store_options(options: Mapping[str, Any], scheme: str) -> dict[str, str]:
    """fsspec's options, and those of the `object_store` crate, as the latter."""
    own: dict[str, Any] = {}
    for name, value in ((name.lower(), value) for name, value in options.items()):
        if value is None or name in _IGNORED:
            continue
        if name in _NESTED:
            own |= store_options(value, scheme)
        elif name == "token" and scheme == "gs":
            own |= _google_token(value)
        else:
            own[_RENAMED.get(name, name)] = value
    if any("endpoint" in name and str(value).startswith("http://") for name, value in own.items()):
        own.setdefault("allow_http", True)
    return {
        name: str(value).lower() if type(value) is bool else str(value)
        for name, value in own.items()
    }


def _google_token(token: object) -> dict[str, object]:
    if isinstance(token, Mapping):
        return {"service_account_key": json.dumps(token)}
    if token in ("google_default", "cloud"):
        return {}
    return {"skip_signature": True} if token == "anon" else {"application_credentials": token}


class FileObject:
    """A seekable file, read by ranges."""

    def __init__(self, file: Any) -> None:
        self.name = str(file.name) if isinstance(file, io.BufferedReader) else "<file object>"
        self._file, self._lock, self._descriptor = file, threading.Lock(), None
        file.seek(0, os.SEEK_END)
        self.size: int = file.tell()
        if isinstance(getattr(file, "raw", file), io.FileIO):
            # A descriptor of its own outlives the caller's, and needs no lock.
            self._descriptor = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._descriptor)

    def read(self, ranges: Ranges) -> list[pa.Buffer]:
        return [pa.py_buffer(self._read(start, stop - start)) for start, stop in ranges]

    def _read(self, start: int, size: int) -> bytes:
        if self._descriptor is not None:
            return os.pread(self._descriptor, size, start)
        with self._lock:
            self._file.seek(start)
            parts = []
            while size > 0 and (part := self._file.read(size)):
                parts.append(part)
                size -= len(part)
            return b"".join(parts)


class Entry(NamedTuple):
    """A file of a file system. Its version changes when its contents do."""

    path: str
    size: int
    version: str | None


class FileSystem(ABC):
    def path_of(self, name: str) -> str:
        """The file system's own path for what the caller has named."""
        return name

    def file(self, path: str) -> Entry | None:
        raise NotImplementedError("this file system needs the size of each file")

    def list(self, folder: str) -> Sequence[Entry]:
        """All files below a folder."""
        return []

    @abstractmethod
    def _read(self, path: str, ranges: Ranges) -> Sequence[bytes | pa.Buffer]: ...

    def read(self, path: str, version: str | None, ranges: Ranges) -> Sequence[pa.Buffer]:
        parts = self._read(path, ranges)
        if version is not None and version != getattr(self.file(path), "version", None):
            raise OSError("the file changed while it was being read")
        return [pa.py_buffer(part) for part in parts]


class _Pyarrow(FileSystem):
    def __init__(self, own: pa.fs.FileSystem) -> None:
        self._own = own

    def path_of(self, name: str) -> str:
        return str(self._own.normalize_path(name.split("://", 1)[-1]))

    def file(self, path: str) -> Entry | None:
        return next(iter(self._entries([self._own.get_file_info(path)])), None)

    def list(self, folder: str) -> Sequence[Entry]:
        selector = pa.fs.FileSelector(folder, recursive=True, allow_not_found=True)
        return self._entries(self._own.get_file_info(selector))

    def _entries(self, infos: Sequence[pa.fs.FileInfo]) -> Sequence[Entry]:
        # A store's listing may have finer times than its answer for one object.
        digits = 0 if self._own.type_name == "local" else 9
        return [
            Entry(info.path, info.size, info.mtime_ns and str(info.mtime_ns // 10**digits) or None)
            for info in infos
            if info.is_file
        ]

    def _read(self, path: str, ranges: Ranges) -> Sequence[bytes | pa.Buffer]:
        with self._own.open_input_file(path) as file, ThreadPoolExecutor(_CONCURRENT_READS) as pool:
            return list(pool.map(lambda ends: file.read_at(ends[1] - ends[0], ends[0]), ranges))


class _Fsspec(FileSystem):
    def __init__(self, own: Any) -> None:
        self._own = own

    def path_of(self, name: str) -> str:
        return str(self._own._strip_protocol(name))

    def file(self, path: str) -> Entry | None:
        try:
            return next(iter(self._entries({path: self._own.info(path)})), None)
        except FileNotFoundError:
            return None

    def list(self, folder: str) -> Sequence[Entry]:
        return self._entries(self._own.find(folder, detail=True))

    @staticmethod
    def _entries(infos: Mapping[str, Mapping[str, Any]]) -> Sequence[Entry]:
        def version(info: Mapping[str, Any]) -> str | None:
            names = ("ETag", "etag", "blob_id", "mtime")
            return next((str(info[name]).strip('"') for name in names if info.get(name)), None)

        files = ((path, info) for path, info in infos.items() if info["type"] == "file")
        return [Entry(path, info["size"], version(info)) for path, info in files]

    def _read(self, path: str, ranges: Ranges) -> Sequence[bytes | pa.Buffer]:
        starts, stops = [start for start, _ in ranges], [stop for _, stop in ranges]
        parts = self._own.cat_ranges([path] * len(ranges), starts, stops, on_error="raise")
        for error in (part for part in parts if isinstance(part, Exception)):
            raise error
        return list(parts)


def file_system(own: object) -> FileSystem:
    if isinstance(own, FileSystem):
        return own
    if isinstance(own, pa.fs.FileSystem):
        return _Pyarrow(own)
    if hasattr(own, "cat_ranges"):
        return _Fsspec(own)
    raise TypeError(f"filesystem takes a file system of pyarrow or of fsspec, not {type(own)}")
