"""The supervisor and the private Redis."""

import json
import re
import shlex
import shutil
import signal
import stat
from pathlib import Path

import psutil
import pytest
import redis

from tests.support import eventually, free_port, new_address


@pytest.fixture
def private(deployment):
    deployment.settings["redis_url"] = None
    return deployment


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def redis_of(process):
    (server,) = [child for child in family(process) if re.match("(redis|valkey)-", child.name())]
    return server


def pythons_of(process):
    """The API and the worker, without the helper that multiprocessing may start."""
    children = set(psutil.Process(process.pid).children()) - {redis_of(process)}
    return [child for child in children if "resource_tracker" not in " ".join(child.cmdline())]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def delivers(deployment):
    address = new_address()
    eventually(lambda: deployment.post({"email": address}).status_code == 202)
    return deployment.mail.wait(address, timeout=40)


def test_the_private_redis_is_durable_limited_and_private(private):
    private.settings["private_redis_memory"] = "64MiB"
    server = redis_of(private.serve())
    path = Path(next(each.laddr for each in server.net_connections("unix") if each.laddr))
    with redis.Redis(unix_socket_path=str(path)) as client:
        config = client.config_get()
    expected = {"port": "0", "appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
    assert {key: config[key] for key in expected} == expected
    assert int(config["maxmemory"]) == 64 * 2**20
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]


@pytest.mark.parametrize("data_dir", [".gateway", "a folder #1 with 100% " + "long" * 30])
def test_nothing_outlives_a_killed_supervisor_and_nothing_is_lost(private, data_dir):
    private.settings["data_dir"] = data_dir
    serve = private.serve()
    id = private.notify({"email": new_address()}, send_at="2099-01-01T00:00:00Z")
    started = family(serve)

    serve.popen.kill()
    serve.popen.wait()

    eventually(lambda: all(map(is_gone, started)), what="its children to end")
    private.serve()
    assert private.deliveries(id)[0]["status"] == "scheduled"


@pytest.mark.parametrize("how", ["SIGTERM", "Ctrl-C"])
def test_a_stop_finishes_what_is_in_flight_before_redis_goes(private, how):
    serve, address = private.serve(), new_address()
    with private.mail.holding():
        id = private.notify({"email": address})
        private.mail.wait(address)
        started = family(serve)
        if how == "SIGTERM":
            serve.popen.terminate()
        else:
            serve.signal_group(signal.SIGINT)
        eventually(lambda: serve.log.count("worker stopping") == 2, what="both workers to begin stopping")

    assert serve.popen.wait(30) == 0
    eventually(lambda: all(map(is_gone, started)), what="its children to end")
    assert "Traceback" not in serve.log
    private.serve()
    assert private.deliveries(id)[0]["status"] == "sent"
    assert len(private.mail.to(address)) == 1


def test_whatever_dies_is_started_again(private):
    serve = private.serve("--apis", "2", "--workers", "1")
    victims = pythons_of(serve)
    assert len(victims) == 3
    for victim in [*victims, redis_of(serve)]:
        victim.kill()
    assert delivers(private)
    eventually(lambda: serve.log.count("Restarting") == 4)


def test_frozen_children_are_replaced(private):
    serve = private.serve()
    frozen = pythons_of(serve)
    for child in frozen:
        child.suspend()
    eventually(lambda: all(map(is_gone, frozen)), timeout=40)
    assert delivers(private)


def test_a_second_gateway_on_the_same_data_is_refused(private):
    first = private.serve()
    second = private.run("serve", "--listen", f"127.0.0.1:{free_port()}")
    assert second.returncode == 1
    assert f"Another gateway (process {first.pid})" in second.stderr
    assert delivers(private)


def test_damaged_data_stops_start_up_with_rediss_own_words(private):
    private.serve().stop()
    for log in (private.folder / ".gateway").rglob("*.base.rdb"):
        log.write_text("damage\r\n")
    result = private.run("serve")
    assert result.returncode == 1
    assert "Bad file format" in result.stderr


def test_with_redis_url_it_runs_no_redis_of_its_own(deployment):
    deployment.serve()
    assert delivers(deployment)
    assert not (deployment.folder / ".gateway").exists()


def test_the_curl_line_that_dev_prints_works_in_an_empty_folder(deployment):
    deployment.settings = {"listen": deployment.settings["listen"]}
    shutil.rmtree(deployment.folder / "templates")
    dev = deployment.serve(command="dev")
    words = shlex.split(eventually(lambda: re.search(r"curl .*", dev.log))[0])
    del deployment.client.headers["authorization"]

    accepted = deployment.client.post(words[1], json=json.loads(words[-1]))

    assert accepted.status_code == 202, accepted.text
    assert f"{deployment.url}/console" in dev.log
    sent = deployment.run("send", "order.shipped", "order=1", "--email", new_address(), "--wait")
    assert (sent.returncode, "captured" in sent.stdout) == (0, True)


def test_dev_serves_the_samples_only_until_there_is_a_folder(deployment):
    deployment.settings = {"listen": deployment.settings["listen"]}
    shutil.rmtree(deployment.folder / "templates")
    deployment.serve(command="dev")
    data = {"order": "A-1001", "customer_email": new_address()}
    event = {"specversion": "1.0", "source": "/shop", "id": "e1", "type": "shop.order.shipped.v1", "data": data}
    reply = deployment.client.post("/events", json=event, headers={"content-type": "application/cloudevents+json"})
    assert deployment.settled(reply.json()["notifications"][0])[0]["status"] == "captured"

    assert deployment.run("templates", "new", "invoice.due", "--parameters", "amount").returncode == 0

    eventually(
        lambda: [each["code"] for each in deployment.client.get("/templates").json()["templates"]] == ["invoice.due"]
    )
