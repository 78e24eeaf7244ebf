import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ontoken.agent import Unavailable
from ontoken.agent.store.batches import Batches
from ontoken.agent.store.sqlite import SQLite
from tests.support import eventually


def hold_the_thread(batches, pool):
    entered, leave = threading.Event(), threading.Event()
    pool.submit(batches, lambda: (entered.set(), leave.wait(10)))
    assert entered.wait(10)
    return leave.set


def queue_up(batches, pool, jobs):
    futures = []
    for job in jobs:
        futures.append(pool.submit(batches, job))
        eventually(lambda: batches._open and len(batches._open[0]) == len(futures))
    return futures


def test_waiting_jobs_share_one_trip_and_each_gets_its_own_outcome():
    trips = []
    batches = Batches(lambda work: trips.append(work()))
    with ThreadPoolExecutor(4) as pool:
        release = hold_the_thread(batches, pool)
        first, broken, last = queue_up(batches, pool, [lambda: 1, lambda: 1 / 0, lambda: 3])
        release()
    assert (first.result(), last.result(), len(trips)) == (1, 3, 2)
    assert isinstance(broken.exception(), ZeroDivisionError)


def test_an_interrupted_batch_tells_the_jobs_that_did_not_run_and_the_next_one_works():
    def interrupted():
        raise KeyboardInterrupt

    batches = Batches(lambda work: work())
    with ThreadPoolExecutor(3) as pool:
        release = hold_the_thread(batches, pool)
        opener, follower = queue_up(batches, pool, [interrupted, lambda: 2])
        release()
    assert isinstance(opener.exception(), KeyboardInterrupt)
    with pytest.raises(Unavailable, match="interrupted"):
        follower.result()
    assert batches(lambda: 3) == 3


def test_sqlite_is_not_closed_under_a_transaction():
    database, begun, closed = SQLite(None), threading.Event(), threading.Event()

    def work(tx):
        begun.set()
        closed.wait(0.2)  # Time enough for a close that does not wait.
        return tx.execute("SELECT 1").fetchone()

    with ThreadPoolExecutor() as pool:
        reading = pool.submit(database.transact, work)
        begun.wait()
        database.close()
        closed.set()
    assert reading.result() == (1,)
