"""The GIL, Ctrl-C and fork, each in a process of its own."""

import subprocess
import sys

# Far longer than any of these tests, were it not stopped.
PRELUDE = """
import os, signal, sys, threading, time
import pagelift
folder, device = sys.argv[1:]
def long_read():
    options = {"columns": ["ragged"], "batch_rows": 1, "limit": 10**7}
    pagelift.read_table([folder] * 3000, device=device, **options)
pagelift.read_table(folder, device=device)
"""


def run(script, folder, device):
    command = [sys.executable, "-c", PRELUDE + script, str(folder), device]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout


def test_other_threads_run_and_ctrl_c_stops_a_read(folder, device):
    script = """
def interrupt():
    global sent
    time.sleep(1)
    sent = time.monotonic()
    os.kill(os.getpid(), signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt).start()
try:
    long_read()
except KeyboardInterrupt:
    print(time.monotonic() - sent < 10, pagelift.read_table(folder, device=device).num_rows)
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
    for use in [long_read, table.to_pyarrow, lambda: next(batches)]:
        try:
            use()
        except RuntimeError as error:
            print("spawn" in str(error))
    del table, batches
    sys.exit()
print(os.wait()[1], table.to_pyarrow().num_rows)
"""
    assert run(script, folder, device) == "True\nTrue\nTrue\n0 3000\n"
