import gevent
from gevent import socket

from ontoken.providers import TokenDelta
from ontoken.server import pacing


def test_a_stream_that_is_always_ready_lets_other_sockets_be_read(monkeypatch):
    monkeypatch.setattr(pacing, "time", gevent)
    pacer = pacing.Pacer(lambda delta: None, lambda: 2)
    near, far = socket.socketpair()
    with near, far:
        neighbour = gevent.spawn(near.recv, 1)

        def stream():
            far.send(b"x")
            for _ in range(3):
                for _ in range(300):
                    pacer.on_token(TokenDelta("word "))
                pacer.before_read()
            return neighbour.value

        assert gevent.spawn(stream).get() == b"x"
