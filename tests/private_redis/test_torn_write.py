"""Half a write vanishes from the private Redis, and nothing that it acknowledged does."""

import os

import psutil
import pytest
import redis

from gateway.common.user_error import UserError
from gateway.runtime.torn_write import cut_torn_write
from tests.support import eventually, new_address


def write(lone, name):
    """One transaction. Returns the file's content after it."""
    lone.client.pipeline().set(f"{name}:1", "one\r\n*1").set(f"{name}:2", b"\0two\0").execute()
    return lone.increment.read_bytes()


@pytest.mark.parametrize("padding", [b"", b"\0" * 70_000], ids=["cut", "zeros after a power cut"])
def test_wherever_a_write_is_torn_exactly_that_write_goes(lone, padding):
    kept, both = write(lone, "kept"), write(lone, "torn")
    lone.server.kill()
    for length in range(len(kept), len(both) + 1):
        lone.increment.write_bytes(both[:length] + padding)
        cut_torn_write(lone.server.folder)
        assert lone.increment.read_bytes() == (both if length == len(both) else kept)


def test_no_later_start_applies_the_half(lone):
    write(lone, "kept")
    tear = write(lone, "torn").index(b"torn:2")
    lone.server.kill()
    os.truncate(lone.increment, tear)
    write(lone.start(), "later")
    lone.server.kill()
    assert sorted(lone.start().client.keys()) == [b"kept:1", b"kept:2", b"later:1", b"later:2"]


def test_no_damaged_byte_makes_it_cut_an_acknowledged_write(lone):
    write(lone, "first")
    content = write(lone, "second")
    lone.server.kill()
    refused = 0
    # Damage to the last word cannot be told from a write that ends there.
    for position in range(content.rindex(b"4\r\nEXEC")):
        for byte in (b"9", b"x", b"\0", b"999"):
            damaged = content[:position] + byte + content[position + 1 :]
            lone.increment.write_bytes(damaged)
            try:
                cut_torn_write(lone.server.folder)
            except UserError:
                refused += 1
            assert lone.increment.read_bytes() == damaged
    assert refused > len(content)


@pytest.mark.parametrize("damage", [b"$x\r\nMULTI", b"$99999999\r\nMULTI"], ids=["a header", "a length"])
def test_damage_in_the_middle_stops_start_up_and_says_where(private, damage):
    serve = private.serve()
    private.notify({"email": new_address()})
    serve.stop()
    (log,) = (private.folder / ".gateway").rglob("*.incr.aof")
    content = log.read_bytes()
    log.write_bytes(damaged := content.replace(b"$5\r\nMULTI", damage, 1))

    result = private.run("serve")

    position = content.index(b"$5\r\nMULTI")
    assert result.returncode == 1
    assert f"damaged at byte {position} of {len(damaged)} in {log}" in result.stderr
    assert "Traceback" not in result.stderr
    assert log.read_bytes() == damaged


def test_the_supervisors_restart_of_redis_cuts_it_too(private):
    serve, folder = private.serve(), private.folder / ".gateway/redis"
    id = private.notify({"email": new_address()}, send_at="2099-01-01T00:00:00Z")
    client = redis.Redis(unix_socket_path=next(_sockets(serve)), retry=None)
    half = b"*1\r\n$5\r\nMULTI\r\n*3\r\n$3\r\nSET\r\n$5\r\nghost\r\n$1\r\n1\r\n*3\r\n$3\r\nSE"
    for tail in (half, b""):
        server = psutil.Process(client.info()["process_id"])
        server.suspend()
        eventually(lambda server=server: server.status() == psutil.STATUS_STOPPED)
        with max(folder.rglob("*.incr.aof")).open("ab") as log:
            log.write(tail)
        server.kill()
        eventually(lambda server=server: client.info()["process_id"] != server.pid)
        eventually(lambda: private.post({"email": new_address()}).status_code == 202)
    assert not client.exists("ghost")
    assert private.deliveries(id)[0]["status"] == "scheduled"
    client.close()


def test_damage_that_a_restart_of_redis_finds_stops_the_gateway(private):
    serve = private.serve()
    private.notify({"email": new_address()})
    (log,) = (private.folder / ".gateway").rglob("*.incr.aof")
    with log.open("r+b") as file:
        file.write(b"x")
    with redis.Redis(unix_socket_path=next(_sockets(serve))) as client:
        psutil.Process(client.info()["process_id"]).kill()
    assert serve.popen.wait(60) == 1
    assert "damaged at byte 0" in serve.log and "Traceback" not in serve.log


def _sockets(serve):
    for child in psutil.Process(serve.pid).children():
        yield from (each.laddr for each in child.net_connections("unix") if each.laddr.endswith("redis.sock"))
