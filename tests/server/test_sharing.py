"""Locks and conditions that real threads share with greenlets, in a patched process."""

import subprocess
import sys

CONTEND = """
from gevent import monkey; monkey.patch_all()
import threading, time
import gevent
from ontoken.server.threads import RealThreads

offload, count = RealThreads(8), 0
lock, reentrant, slots = threading.Lock(), threading.RLock(), threading.Semaphore(2)

def work():
    global count
    for _ in range(5):
        with slots, reentrant, reentrant, lock:
            seen = count
            time.sleep(0.0002)
            count = seen + 1
    done = threading.Event()
    threading.Timer(0.001, done.set).start()
    assert done.wait(30)

def hold():
    time.sleep(0.001)
    with lock:
        time.sleep(0.02)

# Real threads alone contend, and each goes idle when it is done.
gevent.joinall([gevent.spawn(offload, hold) for _ in range(4)], raise_error=True)
for _ in range(10):
    jobs = [gevent.spawn(offload, work) for _ in range(6)] + [gevent.spawn(work) for _ in range(2)]
    gevent.joinall(jobs, raise_error=True)
print(count)
"""


def test_no_thread_waits_for_ever_and_none_gets_in_twice():
    done = subprocess.run(
        [sys.executable, "-c", CONTEND], capture_output=True, text=True, timeout=60
    )
    assert (done.stdout, done.stderr) == ("400\n", "")
