"""SIGHUP."""

import os
import pty
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import psutil
import pytest

from tests.api.helpers import mail_only, outcome, refused
from tests.delivery.watching import attempts, warnings
from tests.support import auth, eventually, free_port, new_address
from tests.support.processes import GATEWAY, environment

NEW_KEY = {"authorization": "Bearer a-key-that-came-later"}


def add_key(gateway):
    gateway.settings["keys"]["later"] = {"secret": NEW_KEY["authorization"][7:], "tenant": "later"}


def status_for(gateway, headers):
    return gateway.client.get("/deliveries", headers=headers).status_code


def test_keys_and_providers_change_with_nothing_refused_lost_or_repeated(deployment, own_mail):
    deployment.settings["redis_url"] = None
    serve, done = deployment.serve("--apis", "2"), Event()
    deployment.mail.delay = 0.2
    children = psutil.Process(serve.pid).children()

    def keep_sending():
        sent = []
        while not done.wait(0.01):
            sent.append((to := new_address(), deployment.notify({"email": to})))
        return sent

    with ThreadPoolExecutor() as pool:
        sending = pool.submit(keep_sending)
        try:
            eventually(lambda: deployment.mail.mails)
            add_key(deployment)
            del deployment.settings["keys"]["other"]
            deployment.settings["email"] |= own_mail.settings
            deployment.reload()
            eventually(lambda: serve.log.count("Settings reloaded") == 5 and own_mail.mails)
        finally:
            done.set()
    for to, id in sending.result():
        assert attempts(deployment.settled(id)[0]) == [("smtp", None)]
        assert len(deployment.mail.to(to) + own_mail.to(to)) == 1
    assert (status_for(deployment, NEW_KEY), status_for(deployment, auth("other"))) == (200, 401)
    assert psutil.Process(serve.pid).children() == children

    # Children that are started again get the last good settings, whatever the file holds by then.
    (deployment.folder / "gateway.toml").write_text("half = [")
    for child in children:
        if "redis" not in child.name():
            child.kill()
    eventually(lambda: serve.log.count("API started") == 4 and status_for(deployment, NEW_KEY) == 200)


@pytest.fixture(scope="module")
def apart(module_deployment):
    return module_deployment.start()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"sms": {"adapter": "twilio", "auth_tokken": "a-secret-value"}}, "an error"),
        ({"email": {"adapter": "capture"}}, "[email] would deliver nothing"),
        ({"keys": None}, "no keys"),
        ({"templates": "~nobody-has-this-name/templates"}, "reading them failed"),
    ],
)
def test_settings_that_would_stop_delivery_leave_the_old_ones_and_warn(apart, change, words):
    good = apart.settings
    apart.settings = good | change
    apart.reload()
    assert words in warnings(apart)["settings"] and "a-secret-value" not in apart.logs()
    assert outcome(apart, {"email": new_address(), "phone": "+12025550123"}) == ["sent", "sent"]
    apart.settings = good
    apart.reload()
    assert "settings" not in warnings(apart)


def test_what_needs_a_restart_says_so_and_the_rest_is_taken(deployment):
    deployment.start_api()
    refused(deployment.client.get("/deliveries", headers=NEW_KEY), 401)
    add_key(deployment)
    deployment.settings["redis_url"] = f"redis://127.0.0.1:{free_port()}"
    deployment.reload()
    assert warnings(deployment)["settings"] == "The change to redis_url takes a restart."
    assert status_for(deployment, NEW_KEY) == 200


def test_a_settings_file_that_has_gone_is_not_taken_for_an_empty_one(deployment):
    deployment.env = {"GATEWAY_KEYS__MORE__SECRET": "a-key-from-the-environment", "GATEWAY_EDITION": "development"}
    api = deployment.start_api()
    (deployment.folder / "gateway.toml").unlink()
    api.reload()
    assert "gateway.toml has gone" in warnings(deployment)["settings"] and status_for(deployment, None) == 200


def test_a_template_that_waited_for_a_setting_goes_into_service_with_it(deployment):
    deployment.start_api()
    deployment.write_template("offer", mail_only('category = "offers"'))
    eventually(lambda: "public_url" in warnings(deployment).get("templates", ""))
    deployment.settings["public_url"] = "https://notify.example.com"
    deployment.reload()
    eventually(lambda: deployment.post({"email": new_address()}, code="offer").status_code == 202)
    assert "templates" not in warnings(deployment)


def test_a_worker_takes_up_a_channel_that_gets_its_provider(deployment):
    deployment.start_api()
    id, sms = deployment.notify({"phone": "+12025550123"}), deployment.settings.pop("sms")
    deployment.start_worker()
    deployment.settings["sms"] = sms
    deployment.reload("worker")
    assert deployment.settled(id)[0]["status"] == "sent"


def test_closing_its_terminal_still_stops_it(deployment):
    deployment.settings["redis_url"] = None
    deployment.write_settings()
    terminal, inside = pty.openpty()
    options = {"cwd": deployment.folder, "env": environment(), "start_new_session": True}
    serve = subprocess.Popen([*GATEWAY, "serve"], stdin=inside, stdout=inside, stderr=inside, **options)
    try:
        os.close(inside)
        eventually(lambda: deployment.client.get("/healthz"), 60)
        os.close(terminal)
        serve.send_signal(signal.SIGHUP)  # as the shell passes it on
        assert serve.wait(35) == 0
    finally:
        serve.kill()
