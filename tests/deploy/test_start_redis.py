"""The Redis in deploy/ loses half a write whole, and nothing that it acknowledged."""

import subprocess
from pathlib import Path

import pytest

from gateway.runtime.aof_files import INCREMENT, newest_part

START_REDIS = Path(__file__).parents[2] / "deploy/kubernetes/start-redis"


@pytest.fixture
def written(redis_server):
    """A dead Redis's file, and its content after each of two transactions."""
    redis_server.client.config_set("appendfsync", "always")
    log, contents = newest_part(redis_server.data, INCREMENT), []
    for name in ("first", "second"):
        redis_server.client.pipeline().set(f"{name}:1", "one\r\n*1").set(f"{name}:2", b"\0two\0").execute()
        contents.append(log.read_bytes())
    redis_server.kill()
    return log, *contents


def start(folder):
    return subprocess.run(["sh", START_REDIS, folder, "echo", "started"], capture_output=True, text=True)


def test_no_file_and_an_empty_one_have_nothing_to_cut(tmp_path, redis_server):
    redis_server.kill()
    assert start(tmp_path).stdout == start(redis_server.data).stdout == "started\n"


@pytest.mark.parametrize("padding", [b"", b"\0" * 5000], ids=["cut", "zeros after a power cut"])
def test_wherever_a_write_is_torn_exactly_that_write_goes(written, padding):
    log, kept, both = written
    for length in [*range(len(kept), len(both) - 4, 5), *range(len(both) - 4, len(both) + 1)]:
        log.write_bytes(both[:length] + padding)
        assert start(log.parents[1]).stdout == "started\n", length
        assert log.read_bytes() == (both if length == len(both) else kept), length


def test_damage_before_a_finished_write_is_left_alone(written):
    log, _, both = written
    log.write_bytes(damaged := both.replace(b"$7\r\nfirst:2", b"$x\r\nfirst:2"))
    result = start(log.parents[1])
    assert (result.returncode, result.stdout, "is damaged" in result.stderr) == (1, "", True)
    assert log.read_bytes() == damaged
