"""The client of API servers, against a server on loopback that sends exactly the bytes that a test chooses."""

import asyncio
import contextlib
import gzip
import re
import socket
from unittest.mock import Mock

import pytest
import uvloop

from kustos.kube.config import ClusterConfig
from kustos.kube.errors import ApiError, Unreachable
from kustos.kube.transport import Request, Transport
from kustos.network import connection, pool, tls
from tests.support.authorities import Authority

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
HANG_UP, AUTHORITY = object(), Authority()
GET, POST = Request("GET", "/a", attempts=1), Request("POST", "/a", body=b"{}")


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


class Server:
    """Gives each request the next answer, and then OK. An answer is a list of bytes, pauses, events and HANG_UP."""

    def __init__(self):
        self.answers, self.requests, self.opened, self.open = [], [], 0, 0

    async def serve(self, reader, writer):
        self.opened, self.open = self.opened + 1, self.open + 1
        with contextlib.suppress(OSError, asyncio.IncompleteReadError), contextlib.closing(writer):
            while await self._answer(reader, writer):
                pass
        self.open -= 1

    async def _answer(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        length = re.search(rb"Content-Length: (\d+)", head)
        self.requests.append((head + await reader.readexactly(int(length[1]) if length else 0)).decode())
        for step in self.answers.pop(0) if self.answers else [OK]:
            if step is HANG_UP:
                return False
            if isinstance(step, bytes):
                writer.write(step)
                await writer.drain()
            else:
                await (step.wait() if isinstance(step, asyncio.Event) else asyncio.sleep(step))
        return True


@pytest.fixture(params=[None, uvloop.new_event_loop], ids=["asyncio", "uvloop"])
def loop_factory(request):
    return request.param


@pytest.fixture(params=["http", "https"])
def run(request, loop_factory):
    """Runs a coroutine function with a server that has these answers, and a transport to it."""

    async def main(test, answers, user="", path="", **config):
        server = Server()
        server.answers += answers
        context = AUTHORITY.server_context() if request.param == "https" else None
        listener = await asyncio.start_server(server.serve, "127.0.0.1", 0, ssl=context)
        url = f"{request.param}://{user}127.0.0.1:{listener.sockets[0].getsockname()[1]}{path}"
        transport = Transport(ClusterConfig(url, **{"tls": tls.Tls(lambda: AUTHORITY.pem), **config}))
        with contextlib.closing(listener):
            async with asyncio.timeout(30):
                try:
                    await test(transport, server)
                finally:
                    await transport.close()

    def run(test, *answers, **options):
        with asyncio.Runner(loop_factory=loop_factory) as runner:
            runner.run(main(test, answers, **options))

    run.scheme = request.param
    return run


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


@pytest.mark.parametrize(
    ("answer", "connections"),
    [
        ([OK], 1),
        ([step for byte in OK for step in (bytes([byte]), 0)], 1),
        ([CHUNKED, chunk(b"o"), 0.01, chunk(b"k"), b"0\r\nTrailer: x\r\n\r\n"], 1),
        ([b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: x\r\n\r\n", 0.01, OK], 1),
        ([OK.replace(b"\r\n", b"\n")], 1),
        ([OK.replace(b"OK", b"OK\r\nWarning: \xff" + b"x" * 100_000)], 1),
        ([OK.replace(b"OK", b"OK\r\nConnection: close")], 2),
        ([b"HTTP/1.0 200 OK\r\n\r\no", 0.01, b"k", HANG_UP], 2),
        ([OK + OK.replace(b"ok", b"no")], 2),
    ],
)
def test_an_answer_is_read_however_it_is_framed_and_never_spoils_the_next(run, answer, connections):
    async def test(transport, server):
        assert [(await transport.send(GET)).body for _ in range(2)] == [b"ok", b"ok"]
        assert server.opened == connections

    run(test, answer)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ([HANG_UP], "closed the connection without an answer"),
        ([OK[:20], HANG_UP], "in the middle of its answer"),
        ([OK[:-1], HANG_UP], "in the middle of its answer"),
        ([CHUNKED, chunk(b"ok"), HANG_UP], "in the middle of its answer"),
        ([b"SSH-2.0-OpenSSH\r\n"], "not valid HTTP: Expected HTTP/"),
        ([b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n"], "not valid HTTP"),
    ],
)
def test_a_broken_answer_is_an_error_and_a_post_is_not_repeated(run, answer, cause):
    async def test(transport, server):
        await transport.send(GET)
        with pytest.raises(Unreachable, match=f"POST /a on 127.0.0.1:.*{cause}"):
            await transport.send(POST)
        assert len(server.requests) == 2
        assert (await transport.send(GET)).body == b"ok"

    run(test, [OK], answer)


@pytest.mark.parametrize(
    "question",
    [
        POST._replace(path="/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"),
        POST._replace(params={"dryRun": "All"}),
    ],
)
def test_a_post_that_changes_nothing_is_repeated(run, question):
    async def test(transport, _):
        assert (await transport.send(question)).body == b"ok"

    run(test, [HANG_UP])


def test_an_answer_that_a_gateway_compressed_unasked_is_unpacked(run):
    packed, head = gzip.compress(b"one\ntwo\n"), CHUNKED.replace(b"OK", b"OK\r\nContent-Encoding: gzip")
    answer = [head, chunk(packed[:5]), 0.01, chunk(packed[5:]), chunk(b"")]

    async def test(transport, _):
        assert (await transport.send(GET)).body == b"one\ntwo\n"
        async with transport.stream(GET) as stream:
            assert [line async for line in stream] == [b"one", b"two"]
        assert (await transport.send(GET)).body == b"ok"
        with pytest.raises(Unreachable, match="not valid HTTP"):
            await transport.send(GET)

    run(test, answer, answer, [OK], [head, chunk(b"no gzip"), chunk(b"")])


def test_a_header_may_be_folded_or_end_in_spaces(run):
    async def test(transport, _):
        assert (await transport.send(GET)).etag == "e"

    run(test, [OK.replace(b"OK", b"OK\r\nContent-Security-Policy: a;\r\n b\r\nETag: e \t")])


def test_a_request_that_is_refused_as_too_large_leaves_no_connection_behind(run):
    async def refuse_and_stop_reading(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
        return await asyncio.sleep(9)

    async def test(transport, server):
        server._answer = refuse_and_stop_reading
        with pytest.raises(ApiError, match="413"):
            await transport.send(POST._replace(body=b"x" * 1_000_000))
        del server._answer
        assert (await transport.send(GET._replace(timeout=3))).body == b"ok"

    run(test)


def test_a_read_is_repeated_where_the_server_has_closed_an_idle_connection(run):
    async def test(transport, server):
        await transport.send(GET)
        assert (await transport.send(GET)).body == b"ok"
        assert (len(server.requests), server.opened) == (3, 2)

    run(test, [OK], [HANG_UP])


@pytest.mark.parametrize("late", [[9.0], [OK[:-1], 9.0], [CHUNKED, *[chunk(b"x"), 0.02] * 400]])
def test_the_timeout_covers_the_whole_answer_also_after_a_request_with_a_longer_one(run, late):
    async def test(transport, _):
        await transport.send(GET)
        with pytest.raises(Unreachable, match="timed out"):
            await transport.send(GET._replace(timeout=0.1))
        assert (await transport.send(GET)).body == b"ok"

    run(test, [OK], [*late, OK])


def test_the_timeout_of_an_earlier_request_does_not_end_a_later_one(run):
    async def test(transport, server):
        await transport.send(GET)
        await transport.send(GET._replace(timeout=0.5))
        assert (await transport.send(GET)).body == b"ok"
        assert server.opened == 1

    run(test, [OK], [OK], [0.6, OK])


def test_the_answer_to_a_cancelled_request_reaches_no_other(run):
    async def test(transport, server):
        first = asyncio.create_task(transport.send(GET))
        await until(lambda: server.requests)
        first.cancel()
        await asyncio.wait([first])
        assert (await transport.send(GET)).body == b"ok"
        await until(lambda: server.open == 1)

    run(test, [0.05, OK.replace(b"ok", b"no")])


def test_a_stream_yields_whole_lines_and_ends_when_it_falls_silent(run):
    async def test(transport, _):
        lines = []
        with pytest.raises(Unreachable, match="timed out"):
            async with transport.stream(GET._replace(timeout=0.5)) as stream:
                async for line in stream:
                    lines.append(line)
        assert lines == [b"one", b"two", *[b"more"] * 6]

    run(test, [CHUNKED, chunk(b"one\ntw"), 0.01, chunk(b"o\n"), *[0.1, chunk(b"more\n")] * 6, 9.0])


def test_a_slow_reader_holds_a_stream_back_and_loses_nothing(run, monkeypatch):
    monkeypatch.setattr(connection, "MOST_UNREAD", 1000)
    line = b"x" * 99_999

    async def test(transport, server):
        async with transport.stream(GET) as stream:
            await asyncio.sleep(0.1)
            assert [each async for each in stream] == [line] * 50
        assert (await transport.send(GET)).body == b"ok"
        assert server.opened == 1

    run(test, [CHUNKED, *[chunk(line + b"\n")] * 50, chunk(b"")])


@pytest.mark.parametrize("is_read", [True, False])
def test_what_arrives_in_one_turn_is_held_back_only_once_its_reader_has_had_a_turn(loop_factory, is_read):
    """If a TLS connection ends in the turn in which it was paused, uvloop drops what it has not decrypted yet."""

    async def exchange(reply):
        deadline = asyncio.get_running_loop().time() + 30
        await reply.head(deadline)
        if is_read:
            await reply.read(deadline)

    async def test():
        socket = Mock(asyncio.Transport)
        reply = connection.Connection(socket)
        reply.send(b"")
        reader = asyncio.create_task(exchange(reply))
        await asyncio.sleep(0)
        for data in (CHUNKED, *[chunk(b"x" * connection.MOST_UNREAD)] * 3):
            reply.data_received(data)
        assert not socket.pause_reading.called
        await asyncio.sleep(0)
        assert socket.pause_reading.call_count == (0 if is_read else 1)
        reply.data_received(chunk(b""))
        await reader

    with asyncio.Runner(loop_factory=loop_factory) as runner:
        runner.run(test())


def test_a_refused_stream_has_the_servers_message(run):
    async def test(transport, _):
        with pytest.raises(ApiError, match="too old") as caught:
            async with transport.stream(GET):
                pass
        assert caught.value.code == 410

    run(test, [b'HTTP/1.1 410 Gone\r\nContent-Length: 37\r\n\r\n{"kind":"Status","message":"too old"}'])


def test_the_servers_path_and_user_go_into_each_request(run):
    async def test(transport, server):
        await transport.send(POST._replace(params={"q": "a b"}))
        await transport.send(GET._replace(headers=[("Authorization", "Bearer t")]))
        assert server.requests[0].startswith(f"POST /k8s/c-1/a?q=a+b HTTP/1.1\r\nHost: {transport.host}\r\n")
        assert server.requests[0].endswith("Authorization: Basic dTpw\r\nContent-Length: 2\r\n\r\n{}")
        assert "Basic" not in server.requests[1]

    run(test, user="u:p@", path="/k8s/c-1/")


def test_a_password_without_a_user_is_sent_too(run):
    async def test(transport, server):
        await transport.send(GET)
        assert "Authorization: Basic OnA=\r\n" in server.requests[0]

    run(test, user=":p@")


@pytest.mark.parametrize(
    "change",
    [
        {"headers": [("Impersonate-User", "hunter2\r\nImpersonate-Group: system:masters")]},
        {"headers": [("hunter2\nX", "y")]},
        {"path": "/a HTTP/1.1"},
        {"path": "/a\r\nX:y"},
    ],
)
def test_text_cannot_add_a_header(run, change):
    async def test(transport, server):
        with pytest.raises(Unreachable, match="a character that HTTP forbids") as caught:
            await transport.send(GET._replace(**change))
        assert "hunter2" not in str(caught.value)
        assert not server.opened

    run(test)


def test_connections_that_only_a_burst_needed_are_closed_while_requests_go_on(run, monkeypatch):
    monkeypatch.setattr(pool, "KEEP_ALIVE", 0.3)

    async def test(transport, server):
        await asyncio.gather(*(transport.send(GET) for _ in range(5)))
        assert server.opened == 5
        while server.open > 1:
            await transport.send(GET)
        await until(lambda: not server.open)

    run(test)


def test_replaced_tls_settings_get_a_new_connection(run):
    bundle = [AUTHORITY.pem]
    settings = tls.Tls(lambda: b"".join(bundle))

    async def test(transport, server):
        await transport.send(GET)
        bundle.append(Authority("other").pem)
        settings.load()
        await transport.send(GET)
        assert server.opened == (2 if run.scheme == "https" else 1)

    run(test, tls=settings)


def test_closing_ends_the_requests_under_way_and_refuses_new_ones(run):
    async def test(transport, server):
        waiting = asyncio.create_task(transport.send(GET))
        await until(lambda: server.requests)
        await transport.close()
        for request in (waiting, transport.send(GET)):
            with pytest.raises(Unreachable, match="the connection was closed"):
                await request
        assert server.opened == 1

    run(test, [9.0])


async def test_a_refused_connection_is_described_in_words():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        transport = Transport(ClusterConfig(f"https://{host}", tls.Tls(lambda: AUTHORITY.pem)))
        with pytest.raises(Unreachable, match=rf"^GET /a on {host}: Cannot connect to host {host} \[[^<]*$"):
            await transport.send(GET)
        await transport.close()
