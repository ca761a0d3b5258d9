"""The GIL, Ctrl-C, fork and resident memory, each in a process of its own."""

import subprocess
import sys

PRELUDE = """
import os, signal, sys, threading
import pagelift
folder, device = sys.argv[1:]
pagelift.read_table(folder, device=device)
"""


def run(script, folder, device):
    command = [sys.executable, "-c", PRELUDE + script, str(folder), device]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


def test_other_threads_run_and_ctrl_c_stops_a_read(folder, device):
    script = """
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
FILES, contents = 20, open(f"{folder}/0.parquet", "rb").read()
requests, has_stopped = count(1), threading.Event()
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        # Opening a file takes two requests, and each of its four row groups one more.
        number = next(requests)
        if number == 2 * FILES + 3:
            os.kill(os.getpid(), signal.SIGINT)
        if number >= 2 * FILES + 3:
            has_stopped.wait()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{last}/{len(contents)}")
        self.send_header("Content-Length", last + 1 - first)
        self.end_headers()
        self.wfile.write(contents[first : last + 1])
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
signal.signal(signal.SIGINT, signal.default_int_handler)
urls = [f"http://127.0.0.1:{server.server_port}/a.parquet"] * FILES
try:
    pagelift.read_table(urls, columns=["word"], dictionaries=["word"], device=device)
except KeyboardInterrupt:
    has_stopped.set()
    rows = pagelift.read_table(folder, device=device).num_rows
    print(2 * FILES + 3 < next(requests) < 6 * FILES, rows)
"""
    assert run(script, folder, device) == "True 3000\n"


def test_ctrl_c_ends_a_request_that_is_never_answered(folder, device):
    script = """
import socket
server = socket.create_server(("127.0.0.1", 0))
def interrupt():
    global connection
    connection = server.accept()
    os.kill(os.getpid(), signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt).start()
try:
    pagelift.read_table(f"http://127.0.0.1:{server.getsockname()[1]}/a.parquet", device=device)
except KeyboardInterrupt:
    # A request that had timed out would have been sent again.
    server.setblocking(False)
    try:
        server.accept()
    except BlockingIOError:
        print("one request")
"""
    assert run(script, folder, device) == "one request\n"


def test_use_after_fork_raises(folder, device):
    script = """
table = pagelift.read_table(folder, device=device)
batches = pagelift.iter_batches(folder, device=device)
if os.fork() == 0:
    read = lambda: pagelift.read_table(folder, device=device)
    for use in [read, table.to_pyarrow, lambda: next(batches)]:
        try:
            use()
        except RuntimeError as error:
            print("spawn" in str(error))
    del table, batches
    sys.exit()
print(os.wait()[1], table.to_pyarrow().num_rows)
"""
    assert run(script, folder, device) == "True\nTrue\nTrue\n0 3000\n"


def test_a_consumer_may_hold_the_gil_while_python_code_gives_the_bytes(folder):
    script = """
import ctypes, io, time
class Slow(io.RawIOBase):
    def __init__(self, own):
        self.own, self.seek, self.tell, self.seekable = own, own.seek, own.tell, own.seekable
    def read(self, size):
        time.sleep(0.1)
        return self.own.read(size)
file = open(f"{folder}/0.parquet", "rb")
capsule = pagelift.iter_batches(Slow(file), device=device).__arrow_c_device_stream__()
pointer = ctypes.pythonapi.PyCapsule_GetPointer
pointer.restype, pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
stream = pointer(capsule, b"arrow_device_array_stream")
# Functions of this kind keep the GIL. `get_next` is the stream's third member.
kind = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
get_next, array = kind((ctypes.c_uint64 * 3).from_address(stream)[2]), (ctypes.c_int64 * 16)()
print(get_next(stream, array), array[0] > 0)
"""
    assert run(script, folder, "cpu") == "0 True\n"


def test_a_writer_keeps_under_a_kilobyte_for_each_written_chunk(folder):
    script = """
import pyarrow as pa
COLUMNS, GROUPS = 200, 250
table = pa.table({f"c{number}": [1, 2, 3] for number in range(COLUMNS)})
with open(os.devnull, "wb") as sink:
    with pagelift.ParquetWriter(sink, table.schema, device=device, row_group_size=3) as writer:
        def resident_bytes_after(groups):
            for _ in range(groups):
                writer.write(table)
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        before = resident_bytes_after(50)
        print((resident_bytes_after(GROUPS) - before) // (COLUMNS * GROUPS))
"""
    assert int(run(script, folder, "cpu")) < 1000


def test_a_long_file_takes_no_more_memory_and_needs_no_temporary_folder(folder, monkeypatch):
    # Each chunk's metadata has its column's name, so the footer takes 80 MB.
    script = """
import pyarrow as pa, zlib
table = pa.table({f"{number:010000}": [1, 2, 3] for number in range(8)})
class Sink:
    crc = 0
    def write(self, data):
        self.crc = zlib.crc32(data, self.crc)
        return len(data)
def peak_kb_after(groups):
    with pagelift.ParquetWriter(sink, table.schema, device=device, row_group_size=3) as writer:
        for _ in range(groups):
            writer.write(table)
    return next(int(own.split()[1]) for own in open("/proc/self/status") if "VmHWM" in own)
sink = Sink()
short, long = map(peak_kb_after, [100, 1000])
print((long - short) // 1000, sink.crc)
"""
    added_mb, crc = map(int, run(script, folder, "cpu").split())
    monkeypatch.setenv("TMPDIR", str(folder / "missing"))
    added_mb_without, crc_without = map(int, run(script, folder, "cpu").split())
    assert added_mb < 10 and added_mb_without > 40 and crc == crc_without
