import itertools
import re
import uuid
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import httpx
from twilio.request_validator import RequestValidator

from tests.support import eventually
from tests.support.web import TWILIO_TOKEN

PUBLIC_URL = "https://notify.example.com"
REPORTING_SECRET = "secret-of-the-key-that-reports"
LATER = (datetime.now(UTC) + timedelta(days=30)).isoformat()
_numbers = itertools.count(1000)


def unique():
    return uuid.uuid4().hex


def new_phone():
    return f"+1202555{next(_numbers)}"


def template(spec='channels = ["email"]', text="{{ text }}"):
    return {"notification.toml": spec, "email.subject.txt": "Subject", "email.txt": text, "sms.txt": text}


def mail_only(spec="", text="{{ text }}"):
    return {"notification.toml": f'channels = ["email"]\n{spec}', "email.subject.txt": "Subject", "email.txt": text}


def refused(reply, status=422):
    """The pointers of a well-formed problem with this status."""
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    problem = reply.json()
    assert problem["status"] == status and problem["detail"]
    return [fault["pointer"] for fault in problem.get("errors", [])]


def search(gateway, headers=None, **filters):
    return gateway.client.get("/deliveries", params=filters, headers=headers).raise_for_status().json()["deliveries"]


def statuses(deliveries):
    return [delivery["status"] for delivery in deliveries]


def outcome(gateway, to, **fields):
    return statuses(gateway.settled(gateway.notify(to, **fields)))


def becomes(gateway, id, *expected):
    eventually(lambda: statuses(gateway.deliveries(id)) == list(expected), what=f"{id} to be {expected}")
    return gateway.deliveries(id)


def without_key(gateway, method, url, **options):
    """As the public reaches it, through a proxy at `public_url`."""
    request = httpx.Request(method, gateway.url + url.removeprefix(PUBLIC_URL), **options)
    return gateway.client.send(request)


def unsubscribe_link(mail):
    return re.search(r"List-Unsubscribe:\s*<([^>]+)>", mail.raw.decode())[1]


def text_to(gateway, phone):
    return eventually(lambda: [text for text in gateway.web.texts if text["To"] == phone], what=f"a text to {phone}")[0]


def from_twilio(gateway, url=f"{PUBLIC_URL}/receipts/sms", token=TWILIO_TOKEN, **form):
    url = urlsplit(url)._replace(fragment="").geturl()
    signature = RequestValidator(token).compute_signature(url, form)
    return without_key(gateway, "POST", url, data=form, headers={"x-twilio-signature": signature})


def twilio_reports(gateway, phone, status):
    reply = from_twilio(gateway, text_to(gateway, phone)["StatusCallback"], MessageSid="SM1", MessageStatus=status)
    assert reply.status_code == 204, reply.text


def everything_in(redis):
    """Every key and value, in lower case."""
    readers = {
        b"string": redis.get,
        b"hash": redis.hgetall,
        b"set": redis.smembers,
        b"list": lambda key: redis.lrange(key, 0, -1),
        b"zset": lambda key: redis.zrange(key, 0, -1),
        b"stream": redis.xrange,
        b"none": lambda key: None,
    }
    return repr([(key, readers[redis.type(key)](key)) for key in redis.scan_iter(count=1000)]).lower()


def make_due(gateway, id):
    for delivery in gateway.deliveries(id):
        if delivery["status"] == "scheduled":
            gateway.client.post(f"/deliveries/{delivery['id']}/retry").raise_for_status()
