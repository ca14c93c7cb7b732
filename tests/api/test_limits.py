"""What a request may take of the API: headers, time, room and work."""

import asyncio
import base64
import json
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from http.client import HTTPResponse

import httpx
import pytest
from starlette.responses import Response

from gateway.model import limits
from gateway.model.problems import Refused
from gateway.web.server import serving
from gateway.web.uploads import Uploads
from tests.api.helpers import LATER, mail_only, refused, search, unique
from tests.support import KEYS, auth, eventually, new_address

CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"
EXPECT = "Expect: 100-continue\r\n"


@pytest.fixture(scope="module")
def api(module_deployment):
    """With no worker, so that nothing else speaks to Redis."""
    module_deployment.write_template("rows", mail_only(text="{% for row in rows %}{{ row }}{% endfor %}"))
    for number in range(21):
        module_deployment.write_template(f"on{number}", mail_only('topics = ["many"]\n[to]\nemail = "a@example.com"'))
    module_deployment.start_api()
    yield module_deployment
    assert "Traceback" not in module_deployment.logs()


@pytest.fixture
def connect(api):
    with ExitStack() as opened:

        def connect(sent=b""):
            caller = opened.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(api.url).port), timeout=60))
            with suppress(ConnectionError):
                caller.sendall(sent)
            return caller

        yield connect


def head(length, key="shop", more="", path="/notify"):
    framing = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
    return f"POST {path} HTTP/1.1\r\nAuthorization: Bearer {KEYS.get(key)}\r\n{framing}\r\n{more}\r\n".encode()


def notification(**fields):
    return {"code": "message", "parameters": {"text": "Hi"}, "to": {"email": new_address()}, "send_at": LATER} | fields


def encoded(**fields):
    return json.dumps(notification(**fields)).encode()


def people(count):
    return [{"email": f"p{number}@example.com"} for number in range(count)]


def reply_to(caller):
    with HTTPResponse(caller) as reply:
        reply.begin()
        return httpx.Response(reply.status, headers=reply.getheaders(), content=reply.read())


def answered(callers, wait=0):
    poll = select.poll()
    for caller in callers:
        poll.register(caller, select.POLLIN)
    ready = dict(poll.poll(wait * 1000))
    return [caller for caller in callers if caller.fileno() in ready]


@contextmanager
def redis_commands(api):
    seen, end = [], unique()
    with api.redis.client.monitor() as monitor:
        yield seen
        api.redis.client.echo(end)
        while end not in (command := monitor.next_command())["command"]:
            seen.append(command)


def renderings(commands):
    """A recipient with an id is looked up each time that a request is rendered."""
    return sum(each["command"].startswith("HMGET gw:directory:") for each in commands)


def test_headers_are_taken_up_to_their_limit_on_every_request_of_a_connection(connect):
    start = b"GET /healthz HTTP/1.1\r\nCookie: "
    caller = connect()
    for _ in range(3):
        caller.sendall(start.ljust(limits.MAX_HEADER_BYTES - 4, b"a") + b"\r\n\r\n")
        assert reply_to(caller).status_code == 200
    caller.sendall(start.ljust(limits.MAX_HEADER_BYTES - 3, b"a") + b"\r\n\r\n")
    refused(reply_to(caller), 431)


@pytest.mark.parametrize(
    ("start", "filler", "status"),
    [
        (b"GET /healthz HTTP/1.1\r\nX-Long: ", b"a", 431),
        (b"GET /", b"a", 431),
        (b"", b"\r\n", 431),
        (b"GET /healthz HTTP/1.1\r\n", b"a:\r\n", 431),
        (head(None) + b"0\r\nTrailer: ", b"a", 431),
        (head(None) + b"1;", b"a", 431),
        (head(None, "none", path="/receipts/sms"), b"1\r\na\r\n", 400),
        (head(10**12, "none"), b"a", 401),
    ],
    ids=["header", "url", "blank lines", "many headers", "trailer", "extension", "tiny chunks", "refused body"],
)
def test_what_has_no_end_is_cut_off(connect, start, filler, status):
    caller = connect(start)
    with pytest.raises(ConnectionError):
        for _ in range(64):
            caller.sendall(filler * (1 << 20))
    refused(reply_to(caller), status)


def test_a_caller_with_a_key_may_send_tiny_chunks(connect):
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in encoded().ljust(20_000))
    assert reply_to(connect(head(None) + chunks + b"0\r\n\r\n")).status_code == 202


def test_what_is_not_http_gets_a_problem(connect):
    refused(reply_to(connect(b"hello\r\n\r\n")), 400)


def test_a_long_pipeline_is_answered_up_to_its_limit_and_then_closed(connect):
    with connect(b"GET /healthz HTTP/1.1\r\n\r\n" * 200).makefile("rb") as replies:
        assert replies.read().count(b"HTTP/1.1 200") == 1 + limits.MAX_PIPELINED


def test_stalled_requests_are_ended_and_a_slow_steady_one_is_not(connect):
    body = encoded().ljust(200_000)
    steady, idle, sent = connect(head(len(body))), connect(), 0
    half_header, stalled, dripping = connect(b"GET /healthz HT"), connect(head(5000) + b"{"), connect(head(5000))
    late = [half_header, stalled, dripping]
    while waiting := [caller for caller in late if caller not in answered(late)]:
        assert sent < len(body) - 1000
        steady.sendall(body[sent : (sent := sent + 1000)])
        if dripping in waiting:
            dripping.sendall(b" ")
        answered(waiting, wait=0.5)
    for caller in late:
        refused(reply_to(caller), 408)
    steady.sendall(body[sent:])
    idle.sendall(head(len(body)) + body)
    assert reply_to(steady).status_code == reply_to(idle).status_code == 202


async def test_a_connection_is_closed_once_it_is_idle_but_not_while_we_are_the_slow_one(monkeypatch):
    monkeypatch.setattr(limits, "IDLE_SECONDS", 2)
    asked, released = asyncio.Event(), asyncio.Event()

    async def app(scope, receive, send):
        asked.set()
        await released.wait()
        await Response("done")(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        async with serving(app, listener, grace=1), asyncio.timeout(60):
            waiting, asking = await asyncio.open_connection(*address)
            asking.write(b"GET / HTTP/1.1\r\n\r\n")
            await asked.wait()
            idle, silent = await asyncio.open_connection(*address)
            assert await idle.read() == b""
            released.set()
            assert (await waiting.read()).endswith(b"done")
            asking.close()
            silent.close()


def test_callers_without_a_key_push_out_only_each_other(api, connect):
    body = encoded()
    keyed = connect(head(len(body), more=EXPECT))
    assert keyed.recv(100) == CONTINUE
    upload = head(500_000, "none", path="/receipts/sms") + b"a" * 499_000
    strangers = [connect(upload) for _ in range(100)]
    eventually(lambda: len(answered(strangers)) >= 100 - limits.LOBBY_BYTES // 499_000)
    refused(reply_to(answered(strangers)[0]), 503)
    keyed.sendall(body)
    assert reply_to(keyed).status_code == 202
    assert api.client.post("/notify", content=body.ljust(limits.MAX_REQUEST_BYTES)).status_code == 202


def test_a_caller_with_a_key_is_answered_ahead_of_costly_requests_without_one(api, connect):
    strangers, keyed, body = [connect() for _ in range(200)], connect(), encoded()
    keyed.sendall(head(len(body)) + body)
    assert reply_to(keyed).status_code == 202  # so all have been accepted
    for caller in strangers:
        caller.sendall(b"GET /receipts/sms?%b HTTP/1.1\r\n\r\n" % (b"a=1&" * 15_000))
    keyed.sendall(head(len(body)) + body)
    assert reply_to(keyed).status_code == 202
    assert len(answered(strangers)) < len(strangers)
    assert {reply_to(caller).status_code for caller in strangers} == {403}


def test_large_uploads_wait_for_room_and_hold_up_neither_small_ones_nor_another_key(api, connect):
    def announce(key="shop"):
        return connect(head(limits.MAX_REQUEST_BYTES, key, EXPECT))

    first, second = announce(), announce()
    assert first.recv(100) == second.recv(100) == CONTINUE
    line = [announce() for _ in range(65)]
    [turned_away] = eventually(lambda: answered(line))
    refused(reply := reply_to(turned_away), 503)
    assert reply.headers["retry-after"]
    line.remove(turned_away)

    assert announce("other").recv(100) == CONTINUE
    for size in (0, limits.SMALL_BODY_BYTES):
        assert api.client.post("/notify", content=encoded().ljust(size)).status_code == 202
    assert not answered(line)

    first.close()
    [admitted] = eventually(lambda: answered(line))
    assert admitted.recv(100) == CONTINUE
    line.remove(admitted)
    for caller in line:
        refused(reply_to(caller), 503)


def test_parallel_uploads_all_arrive_whether_or_not_they_say_their_length(api):
    file = {"filename": "a.bin", "content": base64.b64encode(bytes(23 << 20)).decode()}
    body = encoded(attachments=[file])

    def upload(number):
        return api.client.post("/notify", content=iter([body]) if number % 2 else body).status_code

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(upload, range(4))) == [202] * 4


@pytest.mark.parametrize(
    ("fields", "status", "pointer"),
    [
        (lambda: {"to": [{}] * 900_000}, 413, "/to"),
        (lambda: {"bcc": [""] * 900_000}, 413, "/bcc"),
        (lambda: {"attachments": [{}] * 900_000}, 413, "/attachments"),
        (lambda: {"to": {"webhook": "a" * limits.MAX_TO_BYTES}}, 413, "/to"),
        (lambda: {"attachments": [{"filename": "a", "content": "😀" + "a" * 9999}]}, 422, "/attachments/0/content"),
    ],
)
def test_an_oversized_item_is_refused_by_itself(api, fields, status, pointer):
    batch = {"notifications": [notification(**fields()), notification()]}
    bad, good = api.client.post("/notify/batch", json=batch).json()["results"]
    assert (bad["status"], bad["errors"][0]["pointer"], good["status"]) == (status, pointer, 202)


def test_a_batch_of_too_many_recipients_is_refused_whole(api):
    full, copied = [notification(to=people(1000))] * 20, notification(to={"email": (to := new_address())})
    reply = api.client.post("/notify/batch", json={"notifications": [copied, *full]})
    assert refused(reply, 413) == ["/notifications"]
    assert not search(api, auth("admin"), recipient=to)
    results = api.client.post("/notify/batch", json={"notifications": full}).json()["results"]
    assert [len(each["deliveries"]) for each in results] == [1000] * 20


@pytest.mark.parametrize(("count", "text"), [(1000, ""), (20, "a" * 200_000)], ids=["notifications", "data"])
def test_events_count_once_for_each_template_that_they_trigger(api, count, text):
    event = {"specversion": "1.0", "source": "/shop", "type": "many", "data": {"text": text}}
    batch = [event | {"id": unique()} for _ in range(count)]
    headers = {"content-type": "application/cloudevents-batch+json"}
    refused(api.client.post("/events", json=batch, headers=headers), 413)
    assert len(api.client.post("/events", json=batch[:2], headers=headers).json()["notifications"]) == 42


@pytest.mark.parametrize(("recipients", "rows"), [(1000, 10), (50, 5000)], ids=["many", "slow"])
def test_a_heavy_request_is_rendered_once_however_often_it_is_repeated(api, connect, recipients, rows):
    to = [each | {"id": "someone"} for each in people(recipients)]
    request = notification(code="rows", parameters={"rows": [1] * rows}, to=to, idempotency_key=unique())
    body = json.dumps(request).encode()
    with redis_commands(api) as commands:
        impatient = [connect(head(len(body)) + body) for _ in range(4)]
        patient = connect(head(len(body)) + body)
        for caller in impatient:
            caller.close()
        first = reply_to(patient).json()
        assert api.client.post("/notify", json=request).json() == first
        [item] = api.client.post("/notify/batch", json={"notifications": [request]}).json()["results"]
        assert item == first | {"status": 202}
    assert renderings(commands) == 1 and len(first["deliveries"]) == recipients
    # Each repeat writes, and so waits for the replicas as the first did.
    assert sum(each["command"].startswith("HINCRBY gw:counts repeated") for each in commands) >= 2
    assert refused(api.client.post("/notify", json=request | {"priority": "low"})) == ["/idempotency_key"]


def test_a_heavy_request_whose_caller_leaves_before_its_turn_is_dropped(api, connect):
    def send(to):
        body = encoded(to=[{"email": to}, *people(50)])
        caller = connect(head(len(body)) + body)
        assert reply_to(connect(b"GET /healthz HTTP/1.1\r\n\r\n")).status_code == 200  # so it has been read
        return caller

    api.redis.client.client_pause(60_000, all=False)
    try:
        ahead = [send(new_address()) for _ in range(8)]
        send(dropped := new_address()).close()
        behind = send(kept := new_address())
        assert api.client.get("/healthz").status_code == 200
    finally:
        api.redis.client.client_unpause()
    assert {reply_to(caller).status_code for caller in (*ahead, behind)} == {202}
    assert [len(search(api, recipient=to)) for to in (dropped, kept)] == [0, 1]


def test_a_repeated_batch_is_rendered_from_where_the_first_ended(api):
    items = [notification(to={"id": "a", "email": new_address()}, idempotency_key=unique()) for _ in range(100)]
    first = api.client.post("/notify/batch", json={"notifications": items[:70]}).json()["results"]
    with redis_commands(api) as commands:
        again = api.client.post("/notify/batch", json={"notifications": items}).json()["results"]
    assert again[:70] == first and renderings(commands) == 30


def test_an_ordinary_keyed_request_asks_redis_nothing_first(api):
    with redis_commands(api) as commands:
        api.client.post("/notify", json=notification(idempotency_key=unique())).raise_for_status()
    assert {each["client_type"] for each in commands if "gw:key:" in each["command"]} == {"lua"}


@pytest.mark.parametrize("in_one_piece", [True, False])
def test_an_offer_of_http2_is_declined_and_the_request_is_served(connect, in_one_piece):
    offer = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
    caller = connect()
    for body in (encoded(), encoded(parameters={"text": "x" * 30_000})):
        if in_one_piece:
            caller.sendall(head(len(body), more=offer) + body)
        else:
            caller.sendall(head(len(body), more=offer + EXPECT))
            assert caller.recv(len(CONTINUE)) == CONTINUE
            caller.sendall(body)
        assert reply_to(caller).status_code == 202


def test_a_tunnel_is_refused(connect):
    assert "not a proxy" in reply_to(connect(b"CONNECT example.com:443 HTTP/1.1\r\n\r\n")).text


@pytest.mark.parametrize(
    "item",
    [lambda: notification(to=[{}] * 1000), lambda: notification(to={"name": "😀", "webhook": "a" * 1_000_000})],
    ids=["many values", "wide text"],
)
async def test_a_body_waits_for_room_for_what_it_swells_to(item, monkeypatch):
    monkeypatch.setattr(limits, "ROOM_WAIT_SECONDS", 0.01)
    uploads, swelling = Uploads(), json.dumps([item() for _ in range(20)]).encode()

    async def read(key, body):
        async def receive():
            return {"type": "http.request", "body": body}

        await (await held.enter_async_context(uploads.metered(key, len(body), receive)))()

    async with AsyncExitStack() as held:
        with pytest.raises(Refused, match="too many"):
            for _ in range(2 if len(swelling) > limits.SMALL_BODY_BYTES else 5):
                await read("shop", swelling)
        await read("other", json.dumps([notification()] * 1000).encode())


def test_events_that_are_not_ascii_count_four_times(api):
    event = {"specversion": "1.0", "source": "/shop", "type": "many", "data": {"text": "😀" + "a" * 200_000}}
    batch = [event | {"id": unique()} for _ in range(5)]
    refused(api.client.post("/events", json=batch, headers={"content-type": "application/cloudevents-batch+json"}), 413)


def test_what_the_directory_is_given_is_bounded(api):
    refused(api.client.put("/recipients", content=b'{"recipients": []}'.ljust(limits.MAX_CALL_BYTES + 1)), 413)
    refused(api.client.put("/recipients/a", content=b"{}".ljust(limits.MAX_OBJECT_BYTES + 1)), 413)
    assert refused(api.client.put("/recipients/a", json={"webhook": "https://example.com".ljust(9000)})) == ["/webhook"]


def test_a_key_has_few_calls_under_way_and_holds_up_no_other_key(api, connect):
    def ask(method, path, key="shop"):
        return connect(head(2, key, path=path).replace(b"POST", method, 1) + b"{}")

    stalled = [connect(head(2, path="/erasures")) for _ in range(limits.CALLS_OF_A_KEY)]
    assert reply_to(ask(b"GET", "/templates")).status_code == 200 and not answered(stalled)
    api.redis.client.client_pause(60_000, all=False)
    try:
        writes = [ask(b"PUT", f"/suppressions/{new_address()}") for _ in range(limits.CALLS_OF_A_KEY)]
        behind = ask(b"GET", "/templates")
        assert reply_to(ask(b"GET", "/templates", "other")).status_code == 200
        assert not answered([behind], wait=0.1)
    finally:
        api.redis.client.client_unpause()
    assert {reply_to(caller).status_code for caller in (*writes, behind)} == {200}
