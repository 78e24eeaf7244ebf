import socket

import gevent
import pytest
from gevent.resolver.thread import Resolver

from ontoken.server import threads


def test_connections_that_open_together_share_a_look_up_and_later_ones_ask_again(monkeypatch):
    asked = []

    def look_up(_, host, port):
        asked.append(host)
        if host == "missing":
            raise socket.gaierror
        return [(host, port)]

    monkeypatch.setattr(Resolver, "getaddrinfo", look_up)
    monkeypatch.setattr(threads, "LOOKUP_SECONDS", 0.01)
    find = threads.SharedLookups().getaddrinfo
    jobs = gevent.joinall([gevent.spawn(find, host, 443) for host in "abab"])
    assert sorted(job.value for job in jobs) == [[("a", 443)]] * 2 + [[("b", 443)]] * 2
    with pytest.raises(socket.gaierror):
        find("missing", 443)
    gevent.sleep(0.05)
    find("a", 443)
    assert asked == ["a", "b", "missing", "a"]
