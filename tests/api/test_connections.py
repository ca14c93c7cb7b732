"""What the connections of callers with keys may hold, and how replies are written to them."""

import asyncio
import socket
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager

import pytest
import uvloop
from starlette.responses import Response

from gateway.model import limits
from gateway.web.app import Front
from gateway.web.server import serving


class Sized(Front):
    """Any key is good, and the path says how long the reply is."""

    def __init__(self):
        self.answered = []

    def key_name(self, authorization):
        return authorization.decode() or None

    async def __call__(self, scope, receive, send):
        self.answered.append(size := int(scope["path"][1:]))
        await Response(bytes(size))(scope, receive, send)


@asynccontextmanager
async def served(app):
    async def connect(sent):
        reader, writer = await asyncio.open_connection(*address)
        opened.callback(lambda: writer.transport.abort())  # a writer that is not kept closes
        writer.write(sent)
        return reader, writer

    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        async with serving(app, listener, grace=1), asyncio.timeout(20), AsyncExitStack() as opened:
            yield connect


def get(size, key="shop", method="GET"):
    return f"{method} /{size} HTTP/1.1\r\nAuthorization: {key}\r\n\r\n".encode()


async def is_whole(reader, size):
    try:
        await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(size)
    except (EOFError, ConnectionError):
        return False
    return True


async def test_unread_replies_push_out_the_oldest_of_the_key_that_holds_most():
    size = limits.KEYED_LOBBY_BYTES // 3
    async with served(Sized()) as connect:
        readers = []
        for key in ("other", *["shop"] * 6):
            reader, _ = await connect(get(size, key))
            await reader.readexactly(1)
            readers.append(reader)
        assert [await is_whole(readers[at], size) for at in (0, 1, -1)] == [True, False, True]


async def test_a_request_waits_until_the_reply_before_it_is_read():
    size = 30_000_000
    async with served(app := Sized()) as connect:
        reader, _ = await connect(get(size) + get(size + 1))
        await reader.readexactly(1)
        assert await is_whole((await connect(get(1)))[0], 1)
        assert app.answered == [size, 1]
        assert await is_whole(reader, size) and await is_whole(reader, size + 1)


async def test_connections_with_a_key_are_capped(monkeypatch):
    monkeypatch.setattr(limits, "LOBBY_BYTES", 20_000)
    monkeypatch.setattr(limits, "KEYED_LOBBY_BYTES", 20_000)
    async with served(Sized()) as connect:
        callers = []
        for key in ("other", *["shop"] * 20):
            callers.append(await connect(get(1, key).replace(b"\r\n\r\n", b"\r\nx: %b\r\n\r\n" % (b"a" * 9000))))
            assert await is_whole(callers[-1][0], 1)
        assert await callers[1][0].read() == b""
        reader, writer = callers[0]
        writer.write(get(1, "other"))
        assert await is_whole(reader, 1)


@pytest.mark.parametrize(("method", "size"), [("GET", 5), ("GET", 0), ("HEAD", 5)])
async def test_a_reply_comes_in_one_piece(method, size):
    """The caller shares our loop, so it reads between the head and the body."""

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % size)]})
        await asyncio.sleep(0.02)
        await send({"type": "http.response.body", "body": b"a" * size})

    async with served(app) as connect:
        reader, _ = await connect(get(size, method=method))
        assert (await reader.read(1000)).endswith(b"\r\n\r\n" + b"a" * size * (method == "GET"))


def test_a_crowd_is_accepted_in_fewer_rounds_than_it_has_members():
    async def rounds_to_answer(crowd):
        with socket.create_server(("127.0.0.1", 0), backlog=crowd) as listener, ExitStack() as opened:
            for _ in range(crowd):
                opened.enter_context(socket.create_connection(listener.getsockname())).sendall(get(1))
            async with serving(app := Sized(), listener, grace=1):
                for rounds in range(10 * crowd):
                    if len(app.answered) == crowd:
                        return rounds
                    await asyncio.sleep(0)
        return 10 * crowd

    assert uvloop.run(rounds_to_answer(100)) < 50
