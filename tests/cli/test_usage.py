"""Commands that need no running gateway."""

import json
import socket
import stat
import subprocess
import sys
import tomllib

import pytest

from tests.support import free_port
from tests.support.processes import GATEWAY, environment


@pytest.fixture
def run(tmp_path):
    def run(*arguments, **variables):
        result = subprocess.run(
            [*GATEWAY, *arguments], cwd=tmp_path, env=environment(variables), capture_output=True, text=True, timeout=60
        )
        assert "Traceback" not in result.stderr
        return result

    return run


def test_help_imports_nothing_heavy():
    code = "import sys, gateway.cli; gateway.cli.main([]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "deliveries" in loaded
    assert not {"pydantic", "httpx", "redis", "jinja2", "fastapi", "asyncio"} & set(loaded)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["api"], "set redis_url"),
        (["worker"], "set redis_url"),
        (["worker", "--channels", "email,fax"], '"fax" is not one of email, sms, webhook'),
        (["serve", "--listen", "8000"], "HOST:PORT"),
        (["serve", "--workers", "0"], "1 or more"),
        (["dev", "--listen", "0.0.0.0:8000"], "loopback only"),
        (["send", "x", "order"], "NAME=TEXT"),
        (["send", "x", "--wait", "order"], "NAME=TEXT"),
        (["send", "x", "--wiat"], "unrecognized arguments: --wiat"),
        (["send", "x", "items:=[1,"], "items"),
        (["send", "x", "--attach", "gone.pdf"], "gone.pdf"),
        (["send", "x", "--url", "notify.example.com"], "must look like https://"),
        (["deliveries", "replay"], "Say what to replay"),
        (["deliveries", "replay", "--all", "--code", ""], "--code is empty"),
        (["deliveries", "cancel", "--status", "open"], "Say what to cancel"),
        (["deliveries", "delete"], "Say what to delete"),
        (["deliveries", "delete", "", "--tenant", "shop"], "The id is empty"),
        (["deliveries", "resend", "x-0", "--idempotency-key", "ü"], "only ASCII"),
        (["deliveries", "list", "--since", "yesterday"], "must be like 30m"),
    ],
)
def test_a_mistake_gets_a_message(run, arguments, said):
    result = run(*arguments)
    assert result.returncode != 0
    assert said in result.stderr


def test_a_gateway_that_is_not_running_is_named(run):
    url = f"http://127.0.0.1:{free_port()}"
    assert f"cannot reach {url}" in run("send", "x", GATEWAY_URL=url).stderr


def test_a_port_that_is_taken_is_named(run):
    port = free_port()
    with socket.create_server(("127.0.0.1", port)):
        assert f"cannot listen on 127.0.0.1:{port}" in run("serve", "--listen", f"127.0.0.1:{port}").stderr


def programs(folder, **scripts):
    """A PATH that holds only these."""
    (folder / "bin").mkdir()
    for name, script in scripts.items():
        path = folder / "bin" / name.replace("_", "-")
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    return str(folder / "bin")


def test_without_redis_it_prints_the_command_that_installs_it(run, tmp_path):
    variables = {"PATH": programs(tmp_path, apt_get=""), "GATEWAY_LISTEN": f"127.0.0.1:{free_port()}"}
    assert run("dev", **variables).stderr.rstrip().endswith("apt-get install redis-server")
    assert "apt-get install redis-server" in run("check", **variables).stdout


def test_an_old_redis_is_refused(run, tmp_path):
    path = programs(tmp_path, redis_server="echo Redis server v=6.2.14 sha=0")
    assert "is version 6.2.14" in run("dev", PATH=path, GATEWAY_LISTEN=f"127.0.0.1:{free_port()}").stderr


def test_init_writes_private_settings_with_fresh_keys(run, tmp_path):
    assert run("init").returncode == run("init", "other").returncode == 0
    files = [tmp_path / "gateway.toml", tmp_path / "other/gateway.toml"]
    assert stat.S_IMODE(files[0].stat().st_mode) == 0o600
    assert len({key["secret"] for file in files for key in tomllib.loads(file.read_text())["keys"].values()}) == 4
    assert run("check", GATEWAY_EDITION="development").returncode == 0


def test_init_overwrites_nothing(run, tmp_path):
    (tmp_path / "gateway.toml").write_text("# mine")
    (tmp_path / "templates/mine").mkdir(parents=True)
    assert run("init").stdout.count("Kept") == 2
    assert (tmp_path / "gateway.toml").read_text() == "# mine"
    assert [path.name for path in (tmp_path / "templates").iterdir()] == ["mine"]


def test_check_fails_until_the_channels_are_filled_in(run):
    run("init")
    result = run("check", "--json")
    verdict = json.loads(result.stdout)
    assert (result.returncode, verdict["status"]) == (1, "fail")
    assert "email" in json.dumps([check for check in verdict["checks"] if check["status"] == "fail"])
