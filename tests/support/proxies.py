"""A proxy on loopback, which takes every request to loopback whatever host it names."""

import base64
import select
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit

USER, PASSWORD = "ann", "hunter2@x"


class LoopbackServer(socketserver.ThreadingTCPServer):
    """Serves from threads while it is entered. With `tls` set, it shakes hands before `serve` gets the socket."""

    daemon_threads = True

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), None)
        self.tls, self.port, self.connections = tls, self.server_address[1], 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, connection, _address):
        self.connections += 1
        with suppress(OSError), self.tls.wrap_socket(connection, server_side=True) if self.tls else connection as peer:
            self.serve(peer)


class Proxy(LoopbackServer):
    """Speaks `http`, `https` (given `tls`) or `socks5`, demands a password, and lists the hosts asked for."""

    def __init__(self, scheme, tls=None):
        super().__init__(tls if scheme == "https" else None)
        self.url = f"{scheme}://{USER}:{PASSWORD.replace('@', '%40')}@127.0.0.1:{self.port}"
        self.hosts = []
        self._greet = self._socks if scheme == "socks5" else self._http

    def serve(self, client):
        with client.makefile("rb", buffering=0) as stream:
            host, port, first_bytes = self._greet(client, stream)
        self.hosts.append(host)
        with socket.create_connection(("127.0.0.1", port)) as server:
            server.sendall(first_bytes)
            while True:
                buffered = self.tls and client.pending()
                for ready in [client] if buffered else select.select([client, server], [], [])[0]:
                    if not (data := ready.recv(65536)):
                        return
                    (server if ready is client else client).sendall(data)

    def _http(self, client, stream):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            if not (line := stream.readline()):
                raise ConnectionError
            head += line
        if base64.b64encode(f"{USER}:{PASSWORD}".encode()) not in head:
            client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            raise ConnectionError
        method, target, _ = head.decode().split(" ", 2)
        if method != "CONNECT":
            return urlsplit(target).hostname, urlsplit(target).port, head
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        host, port = target.split(":")
        return host, int(port), b""

    def _socks(self, client, stream):
        def counted():
            return stream.read(stream.read(1)[0])

        stream.read(1), counted()
        client.sendall(b"\5\2")
        stream.read(1)
        admitted = (counted().decode(), counted().decode()) == (USER, PASSWORD)
        client.sendall(b"\1\0" if admitted else b"\1\1")
        if not admitted:
            raise ConnectionError
        host = counted().decode() if stream.read(4)[3] == 3 else socket.inet_ntoa(stream.read(4))
        port = int.from_bytes(stream.read(2))
        client.sendall(b"\5\0\0\1" + bytes(6))
        return host, port, b""
