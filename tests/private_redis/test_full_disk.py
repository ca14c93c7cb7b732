"""A Redis that cannot write to its disk: the gateway says so, loses nothing, and carries on once it can."""

import errno
import shutil
import subprocess

import psutil
import pytest

from tests.support import eventually, new_address

LATER = "2099-01-01T00:00:00Z"
needs_limits = pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="cannot limit another process's files")


def limit_files(pid, size):
    psutil.Process(pid).rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))


def readiness(deployment, status):
    checks = deployment.client.get("/readyz").json()["checks"]
    return {each["name"]: each["detail"] for each in checks if each["status"] == status}


def accept_a_large_one(deployment):
    """It makes the AOF longer than any log, so that a limit on file size hits only the AOF."""
    return deployment.notify({"email": new_address()}, "x" * 200_000, send_at=LATER)


def says_disk(deployment):
    def refused():
        reply = deployment.post({"email": new_address()}, "x" * 20_000, send_at=LATER)
        return reply.status_code == 503 and "cannot write to its disk" in reply.json()["detail"]

    eventually(refused, what="a 503 that names the disk")
    return eventually(lambda: "cannot write to its disk" in readiness(deployment, "fail").get("redis", ""))


def recovers(deployment, waiting):
    address = new_address()
    eventually(lambda: deployment.post({"email": address}).status_code == 202)
    assert deployment.deliveries(waiting)[0]["status"] == "scheduled"
    eventually(lambda: not readiness(deployment, "fail") and "redis.disk" not in readiness(deployment, "warn"))
    return deployment.mail.wait(address, timeout=40)


@pytest.fixture
def small_disk(private):
    folder = private.folder / "small"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=80m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("cannot mount a tmpfs")
    private.settings["data_dir"] = str(folder)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(path):
    with pytest.raises(OSError) as raised, path.open("ab", buffering=0) as file:
        for _ in range(100):
            file.write(bytes(2**20))
    assert raised.value.errno == errno.ENOSPC


def test_the_private_redis_on_a_disk_that_fills(private, small_disk):
    private.serve()
    waiting, ballast = accept_a_large_one(private), small_disk / "ballast"
    assert "redis.disk" not in readiness(private, "warn")
    ballast.write_bytes(bytes(30 * 2**20))
    assert "disk" in readiness(private, "warn")["redis.disk"]

    fill(ballast)
    assert says_disk(private)

    ballast.unlink()
    assert recovers(private, waiting)


def test_a_start_on_a_full_disk_says_so(private, small_disk):
    fill(small_disk / "ballast")
    result = private.run("serve")
    assert (result.returncode, "its disk is full" in result.stderr, "Traceback" in result.stderr) == (1, True, False)


@needs_limits
def test_the_private_redis_under_a_limit_that_free_space_does_not_show(private):
    serve = private.serve()
    waiting = accept_a_large_one(private)
    (server,) = [each for each in psutil.Process(serve.pid).children() if each.name().endswith("-server")]
    for pid in (serve.pid, server.pid):  # each new Redis inherits the supervisor's
        limit_files(pid, 200_000)
    assert says_disk(private)
    eventually(lambda: "its disk is full" in serve.log)

    limit_files(serve.pid, psutil.RLIM_INFINITY)
    assert recovers(private, waiting)


@pytest.fixture
def own_redis(deployment):
    """A write past the limit fails, as on a full disk, and does not kill it."""
    deployment.redis.command[:0] = ["/bin/sh", "-c", 'trap "" XFSZ; exec "$@"', "sh"]
    deployment.start()
    return deployment.redis


@needs_limits
def test_a_redis_that_refuses_writes(deployment, own_redis):
    waiting = accept_a_large_one(deployment)
    limit_files(own_redis.pid, 100_000)
    assert says_disk(deployment)
    assert "disk" in deployment.run("check").stdout

    limit_files(own_redis.pid, psutil.RLIM_INFINITY)
    assert recovers(deployment, waiting)


@needs_limits
def test_a_redis_that_exits(deployment, own_redis):
    own_redis.client.config_set("appendfsync", "always")
    waiting = accept_a_large_one(deployment)
    limit_files(own_redis.pid, 100_000)
    assert deployment.post({"email": new_address()}).status_code == 503
    assert "disk" in readiness(deployment, "fail")["redis"]

    own_redis.restart()
    assert recovers(deployment, waiting)


@needs_limits
def test_a_rewrite_that_fails_warns_until_one_succeeds(deployment, own_redis):
    own_redis.client.config_set("rdbcompression", "no")
    own_redis.client.set("ballast", bytes(5_000_000))

    def rewrite():
        own_redis.client.bgrewriteaof()
        eventually(lambda: not own_redis.client.info()["aof_rewrite_in_progress"])

    rewrite()
    limit_files(own_redis.pid, 4_000_000)
    rewrite()
    assert "disk" in readiness(deployment, "warn")["redis.disk"]

    limit_files(own_redis.pid, psutil.RLIM_INFINITY)
    rewrite()
    assert "redis.disk" not in readiness(deployment, "warn")
