"""An adapter from another package, or a damaged record, fails one delivery and says why. The worker carries on."""

import pytest

from tests.delivery.watching import attempts, warnings
from tests.support import auth, eventually, new_address

ADAPTER = """
import asyncio

from channels.contract import Accepted
from channels.null import Null


class Odd(Null):
    async def send(self, message):
        if message.text == "hang":
            await asyncio.Future()
        if message.text == "raise":
            raise KeyError(message.to)
        if message.text == "cancel":
            raise asyncio.CancelledError
        return {"nothing": None, "number": Accepted("sent", 7), "surrogate": Accepted("sent", "\\ud800")}[message.text]


class Stillborn(Null):
    def __init__(self, settings, limits):
        raise KeyError
"""
PHONE = {"phone": "+12025550123"}


@pytest.fixture(scope="module")
def live(module_deployment):
    package = module_deployment.folder / "odd-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: odd\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[notification_gateway.sms]\nodd = odd:Odd\nstillborn = odd:Stillborn\n")
    (module_deployment.folder / "odd.py").write_text(ADAPTER)
    module_deployment.settings["sms"] = {"adapter": "odd", "timeout": 0.1, "retry_delays": [0]}
    module_deployment.settings["sms"]["providers"] = {"own": {"adapter": "stillborn", "tenants": ["other"]}}
    return module_deployment.start()  # `python -m` finds packages in its own folder


@pytest.mark.parametrize(
    ("text", "words"),
    [("hang", "no reply within"), ("raise", "KeyError"), ("cancel", "CancelledError"), ("nothing", "AttributeError")],
)
def test_an_adapters_fault_ends_in_a_dead_letter(live, text, words):
    [delivery] = live.settled(live.notify(PHONE, text))
    assert delivery["status"] == "failed" and words in delivery["reason"]
    assert [kind for _, kind in attempts(delivery)] == ["uncertain"] * 2
    assert PHONE["phone"] not in live.logs()


@pytest.mark.parametrize(("text", "kept"), [("number", "7"), ("surrogate", "\ufffd")])
def test_an_odd_provider_id_is_kept_as_text(live, text, kept):
    assert live.settled(live.notify(PHONE, text))[0]["attempts"][0]["provider_id"] == kept


def test_an_adapter_that_cannot_be_set_up_holds_its_backlog(live):
    id = live.notify(PHONE, headers=auth("other"))
    assert "credentials, settings" in eventually(lambda: warnings(live).get("sms.providers.own.provider"))
    [delivery] = live.deliveries(id)
    assert delivery["status"] == "retrying" and "KeyError" in delivery["reason"]


def test_a_damaged_record_does_not_take_the_worker_or_its_neighbours_with_it(live):
    live.processes["worker"].freeze()
    damaged, whole = (live.notify({"email": new_address()}) for _ in range(2))
    live.redis.client.hset(f"gw:n:{damaged}", "p", "{not JSON")
    live.processes["worker"].thaw()
    assert [live.settled(id)[0]["status"] for id in (damaged, whole)] == ["failed", "sent"]
    assert live.processes["worker"].running
