#!/usr/bin/env python3
"""Serves a folder on loopback as an object store would: after 30 ms, at 50 MB/s a connection.

usage: slow_store.py FOLDER      It prints its URL, and runs until it is killed.
"""

import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LATENCY_SECONDS = 0.03
BYTES_PER_SECOND = 50e6
SLICE_BYTES = 512 << 10


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_HEAD(self) -> None:
        self.answer()

    def do_GET(self) -> None:
        path, start, end = self.answer()
        began = time.perf_counter()
        with path.open("rb") as file:
            for at in range(start, end, SLICE_BYTES):
                stop = min(at + SLICE_BYTES, end)
                time.sleep(max(0, began + (stop - start) / BYTES_PER_SECOND - time.perf_counter()))
                while at < stop:
                    at += os.sendfile(self.connection.fileno(), file.fileno(), at, stop - at)

    def answer(self) -> tuple[Path, int, int]:
        """Sends the headers, and returns the bytes that were asked for."""
        time.sleep(LATENCY_SECONDS)
        path, asked = Path(sys.argv[1], Path(self.path).name), self.headers.get("Range")
        size = path.stat().st_size
        first, last = map(int, asked.removeprefix("bytes=").split("-")) if asked else (0, size - 1)
        last = min(last, size - 1)
        self.send_response_only(206 if asked else 200)
        self.send_header("Content-Length", str(last + 1 - first))
        self.send_header("Content-Range", f"bytes {first}-{last}/{size}")
        self.end_headers()
        return path, first, last + 1


class Store(ThreadingHTTPServer):
    request_queue_size = 1024


if __name__ == "__main__":
    store = Store(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{store.server_port}", flush=True)
    store.serve_forever()
