"""A TCP proxy that breaks connections on purpose."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as behind:
            allowance = None
            while True:
                source = select.select([self.request, behind], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                if source is self.request:
                    if data.startswith((b"GET ", b"POST ", b"DELETE ")):
                        allowance = self.server.allowance(data.decode(errors="replace"))
                    behind.sendall(data)
                    continue
                self.request.sendall(data[:allowance])
                if allowance is not None and (allowance := allowance - len(data)) < 0:
                    self.server.cuts += 1
                    return


@contextmanager
def cutting(port, allowance):
    """`allowance(request)` is how many bytes of the response get through, or None for all."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads, proxy.cuts = True, 0
        proxy.target, proxy.allowance = ("127.0.0.1", port), allowance
        proxy.url = f"http://127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        yield proxy
        proxy.shutdown()
