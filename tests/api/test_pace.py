"""However long one key's requests take to render, others are answered meanwhile."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.intake.pace import SHARE_SECONDS, pace_of
from gateway.intake.room import Room
from gateway.rendering.errors import RenderError
from tests.api.helpers import LATER, mail_only, unique
from tests.support import auth, eventually, new_address
from tests.templating.helpers import mail, text

DATES = "{% for n in range(rows) %}{{ n | datetime('full') }}{% endfor %}"


@pytest.fixture(scope="module")
def api(module_deployment):
    spec = 'topics = ["dates"]\n[to]\nemail = "a@example.com"'
    module_deployment.write_template("dates", mail_only(spec, DATES) | {"email.html": DATES})
    module_deployment.start_api()
    yield module_deployment
    assert "Traceback" not in module_deployment.logs()


NOTIFICATION = {"code": "dates", "parameters": {"rows": 8000}, "send_at": LATER}
EVENT = {"ce-specversion": "1.0", "ce-source": "/shop", "ce-type": "dates", "ce-id": "1"}


@pytest.mark.parametrize(
    ("path", "body", "headers"),
    [
        ("/notify", NOTIFICATION, {}),
        ("/notify/batch", {"notifications": [NOTIFICATION]}, {}),
        ("/events", {"rows": 8000}, EVENT),
        ("/templates/dates/preview", {"parameters": {"rows": 8000}}, {}),
    ],
)
def test_others_are_answered_during_one_long_rendering(api, path, body, headers):
    small = {"code": "message", "parameters": {"text": "Hi"}, "to": {"email": new_address()}, "send_at": LATER}
    with ThreadPoolExecutor(1) as pool:
        slow, waits = pool.submit(api.client.post, path, json=body, headers=headers), []
        while not slow.done():
            began = time.monotonic()
            assert api.client.post("/notify", json=small, headers=auth("other")).status_code == 202
            waits.append(time.monotonic() - began)
    assert slow.result().is_success and "title" not in slow.result().text
    assert max(waits) < sum(waits) / 2


@pytest.mark.parametrize(
    ("render", "is_lengthy"),
    [
        (lambda: text(DATES, {"rows": 10}), False),
        (lambda: text(DATES, {"rows": 1000}), True),
        (lambda: mail("email.md", unique() + "{% for n in range(9) %}- a\n{% endfor %}"), False),
        (lambda: mail("email.md", unique() + "{% for n in range(2000) %}- a\n{% endfor %}"), True),
    ],
)
async def test_only_a_lengthy_rendering_leaves_the_loop(render, is_lengthy):
    thread = await pace_of(unique()).run(lambda: render() and threading.current_thread())
    assert (thread is not threading.current_thread()) == is_lengthy


async def test_a_runaway_is_still_stopped():
    with pytest.raises(RenderError, match="without bound"):
        await pace_of(unique()).run(text, DATES, {"rows": 190_000})


def test_a_recipient_is_added_once_though_its_second_channel_is_begun_again(api):
    files = mail_only(text="Hi") | {"notification.toml": 'channels = ["email", "sms"]'}
    api.write_template("both", files | {"sms.txt": "Hi{% for n in range(20000) %}{% endfor %}"})
    to = {"email": new_address(), "phone": "+12025550123"}
    reply = eventually(lambda: (r := api.client.post("/notify", json={"code": "both", "to": to})).is_success and r)
    assert [each["channel"] for each in reply.json()["deliveries"]] == ["email", "sms"]


async def test_many_short_renderings_of_one_key_let_another_key_pass():
    order, busy = [], pace_of(unique())

    def work(name):
        time.sleep(SHARE_SECONDS / 2)
        order.append(name)

    await asyncio.gather(*(busy.run(work, "busy") for _ in range(20)), pace_of(unique()).run(work, "other"))
    assert order.index("other") <= 2 and len(order) == 21


async def test_keys_take_turns_at_a_room_for_one():
    room, order = Room(1, "tests", longest_line=9, share=1), []

    async def enter(key):
        async with room.taken(key, 1):
            order.append(key)
            await asyncio.sleep(0)

    await asyncio.gather(*map(enter, "aaabbbc"))
    assert "".join(order) == "abcabab"
