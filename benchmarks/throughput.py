"""Messages delivered a second: beside the peers, and then with other kinds of message."""

import base64
import random
import statistics
import tempfile
from dataclasses import astuple

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from benchmarks.chart import draw
from benchmarks.stage import ALERTMANAGER, HERE, PEERS_PYTHON, Workload, deliver
from benchmarks.wire import Figures

SIDE_BY_SIDE = {
    "Email": Workload("email", 10_000),
    "Webhook": Workload("webhook", 10_000),
    "Email, provider takes 100 ms": Workload("email", 10_000, answer_after=0.1),
    "Webhook, receiver takes 100 ms": Workload("webhook", 10_000, answer_after=0.1),
    "Email at 200 a second": Workload("email", 1000, per_second=200),
}
MARKDOWN = (
    """# Thank you, {{ customer }}

This is receipt **{{ reference }}**.

{% for line in lines %}
- {{ line.count }} × {{ line.product }}: {{ line.amount | money("EUR") }}
{% endfor %}
"""
    + "\nGoods stay under *warranty* for two years from the day of delivery.\n" * 60
)
MJML = """<mjml><mj-body><mj-section><mj-column>
<mj-text>Thank you, {{ customer }}. This is receipt {{ reference }}.</mj-text>
{% for line in lines %}<mj-text>{{ line.count }} × {{ line.product }}: {{ line.amount }}</mj-text>{% endfor %}
<mj-button href="https://example.com/receipts/{{ reference }}">Open</mj-button>
</mj-column></mj-section></mj-body></mjml>"""


def _medians(runs):
    """Of the rates and times; what went missing or was repeated is added up."""
    rate, p50, p99, missing, repeated = zip(*map(astuple, runs), strict=True)
    return Figures(*map(statistics.median, (rate, p50, p99)), sum(missing), sum(repeated))


def _row(name, figures):
    rate, p50, p99, missing, repeated = astuple(figures)
    print(f"{name:<48}{rate:>8,.0f}/s  p50 {p50:>7.1f} ms  p99 {p99:>7.1f} ms  missing {missing}  repeated {repeated}")


async def peers(options):
    installed = {"gateway": True, "alertmanager": ALERTMANAGER, "celery": PEERS_PYTHON.exists()}
    for system in (name for name, there in installed.items() if not there):
        print(f"{system} is not installed, so it is left out.")
    systems, rates = [name for name, there in installed.items() if there], {}
    for name, workload in SIDE_BY_SIDE.items():
        # In turns, so that a machine that drifts treats all alike.
        rounds = [[await deliver(system, workload) for system in systems] for _ in range(options.runs)]
        for system, runs in zip(systems, zip(*rounds, strict=True), strict=True):
            _row(f"{name}: {system}", figures := _medians(runs))
            if not workload.per_second:
                rates.setdefault(name, {})[system] = figures.per_second
    if options.chart:
        options.chart.write_text(draw(rates), "utf-8")


async def variety(options):
    page = (HERE / "templates/receipt/email.html").read_text("utf-8")
    file = {"filename": "scan.pdf", "content": base64.b64encode(random.Random(1).randbytes(5_000_000)).decode()}
    derived = {"email.html": None, "email.txt": None}
    with tempfile.NamedTemporaryFile(suffix=".pem") as key_file:
        pem = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        key_file.write(rsa.generate_private_key(65537, 2048).private_bytes(*pem))
        key_file.flush()
        workloads = {
            "Email": Workload("email"),
            "Email with an idempotency key": Workload(request={"idempotency_key": "key########"}),
            "Email, private Redis (fsync on every write)": Workload(private_redis=True),
            "Email over TLS": Workload(tls=True),
            "Email with DKIM (RSA 2048)": Workload(
                count=8000, email={"dkim_key_file": key_file.name, "dkim_selector": "a"}
            ),
            "Email from Markdown": Workload(files=derived | {"email.md": MARKDOWN}),
            "Email from MJML": Workload(files=derived | {"email.mjml": MJML}),
            "Email of 100 KB": Workload(count=4000, files={"email.html": page.replace("range(36)", "range(660)")}),
            "Email with a 5 MB attachment": Workload(count=100, callers=4, request={"attachments": [file]}),
            **{
                f"Email through {name}": Workload(vendor=name.lower())
                for name in ("SendGrid", "Mailgun", "Postmark", "Resend")
            },
            "Webhook": Workload("webhook"),
            "Webhook over TLS": Workload("webhook", tls=True),
            "Webhooks to 1,000 hosts": Workload("webhook", hosts=1000),
            "SMS": Workload("sms"),
        }
        for name, workload in workloads.items():
            if options.only.lower() in name.lower():
                _row(name, _medians([await deliver("gateway", workload) for _ in range(options.runs)]))
