"""Bounces a second, by SMTP and by POST, each for a mail that was really sent: `python -m benchmarks.bounces`."""

import statistics
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from tests.bounces.reports import dsn, mail_back, post_back, take_by_smtp
from tests.support import Deployment, eventually, new_address

COUNT = 500


def measure(gateway, name, give):
    before = len(gateway.mail.mails)
    id = gateway.notify([{"email": new_address()} for _ in range(COUNT)])
    gateway.settled(id, timeout=60)
    mails, took = eventually(lambda: gateway.mail.mails[before:]), []
    for mail in mails:
        report = dsn(mail.recipients[0], mail.sender, quoted=mail.raw.decode().replace("\r", ""))
        began = time.perf_counter()
        give(mail.sender, report)
        took.append(time.perf_counter() - began)
    assert {each["status"] for each in gateway.deliveries(id)} == {"bounced"}
    median, first = statistics.median(took) * 1000, took[0] * 1000
    print(f"{name}: {len(took) / sum(took):.0f} a second, median {median:.1f} ms, the first {first:.0f} ms")


def main():
    with tempfile.TemporaryDirectory() as folder, closing(Deployment(Path(folder))) as gateway:
        take_by_smtp(gateway).start()
        measure(gateway, "SMTP, a connection for each", partial(mail_back, gateway))
        measure(gateway, "POST", lambda _, report: post_back(gateway, report))


if __name__ == "__main__":
    main()
