"""Logs, metrics and traces."""

import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.delivery.watching import log_lines, send_mails
from tests.support import KEYS, WEBHOOK_SECRET, Reply, auth, eventually, new_address
from tests.support.web import TWILIO_TOKEN

TRACE = "0af7651916cd43dd8448eb211c80319c"
TRACEPARENT = f"00-{TRACE}-b7ad6b7169203331-01"


@pytest.fixture(scope="module")
def live(module_deployment):
    module_deployment.settings["log_level"] = "debug"
    spec = 'channels = ["email", "webhook"]\n[parameters]\npin = { type = "string", writeOnly = true }\n'
    module_deployment.write_template(
        "pin", {"notification.toml": spec, "email.subject.txt": "Code", "email.txt": "{{ pin }}"}
    )
    module_deployment.start_worker("second", wait=False)
    return module_deployment.start()


def scrape(live, name):
    return live.client.get(f"{live.processes[name].url}/metrics", headers=auth("metrics")).raise_for_status().text


def samples(text):
    families = text_string_to_metric_families(text)
    return {(s.name.removeprefix("gateway_"), *s.labels.values()): s.value for each in families for s in each.samples}


def test_every_process_reports_the_same_totals(live):
    live.mail.refuse(unknown := new_address(), "450 Later", "550 No such user")
    for id in (*send_mails(live, 50).values(), live.notify({"email": unknown})):
        live.settled(id)
    live.notify({"email": new_address()}, send_at=(datetime.now(UTC) + timedelta(hours=1)).isoformat())
    expected = {
        ("accepted_total", "message"): 52,
        ("outcomes_total", "email", "message", "sent"): 50,
        ("outcomes_total", "email", "message", "failed"): 1,
        ("attempts_total", "email", "transient"): 1,
        ("time_to_deliver_seconds_count", "email"): 50,
        ("backlog", "email"): 1,
        ("backlog_oldest_seconds", "email"): 0,
        ("open_breakers", "email"): 0,
        ("workers", "email"): 2,
    }
    eventually(lambda: samples(scrape(live, "api"))["workers", "email"] == 2)
    for name in ("api", "worker", "second"):
        found = samples(eventually(lambda name=name: scrape(live, name)))
        assert {key: found.get(key) for key in expected} == expected


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
def test_promtool_accepts_the_metrics(live):
    live.settled(live.notify({"email": new_address()}))
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=scrape(live, "api"), capture_output=True, text=True
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_logs_follow_a_notification_by_its_id_and_trace_and_hold_no_secret(live):
    to, path = new_address(), "/token-in-the-path"
    live.mail.refuse(to, "450 Refused 48151623 for now")
    live.web.script(path, Reply(500, f"No {path}".encode()))
    hook = {"url": live.web.url + path, "secrets": [WEBHOOK_SECRET]}
    fields = {"code": "pin", "parameters": {"pin": "48151623"}, "headers": {"traceparent": TRACEPARENT}}
    deliveries = live.settled(id := live.notify({"email": to, "webhook": hook}, **fields))
    assert "Refused ••• for now" in deliveries[0]["attempts"][0]["error"]
    assert [request.headers["traceparent"] for request in live.web.at(path)] == [TRACEPARENT] * 2
    lines = [line for each in live.processes.values() for line in log_lines(each) if line.get("notification") == id]
    assert sorted(line["event"] for line in lines) == ["accepted", "retrying", "retrying", "sent", "sent"]
    assert {line["traceparent"] for line in lines} == {TRACEPARENT}
    for secret in ("48151623", path, to, WEBHOOK_SECRET, TWILIO_TOKEN, *KEYS.values()):
        assert secret not in live.logs()


def test_spans_reach_a_collector_as_one_trace_and_a_stalled_collector_holds_up_no_stop(deployment):
    messages = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
    web = deployment.web
    deployment.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": web.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
    deployment.start().notify({"webhook": f"{web.url}/traced"}, headers={"traceparent": TRACEPARENT})
    exports = [messages.ExportTraceServiceRequest.FromString(each.body) for each in web.wait("/v1/traces", 2)]
    spans = {span.name: span for each in exports for span in each.resource_spans[0].scope_spans[0].spans}
    accept, send = spans["accept"], spans["send webhook"]
    assert (accept.trace_id.hex(), accept.parent_span_id.hex()) == (TRACE, "b7ad6b7169203331")
    assert (send.trace_id.hex(), send.parent_span_id) == (TRACE, accept.span_id)
    assert web.at("/traced")[0].headers["traceparent"] == f"00-{TRACE}-{send.span_id.hex()}-01"
    web.always("/v1/traces", Reply(delay=60))
    deployment.settled(deployment.notify({"email": new_address()}))
    assert deployment.processes["worker"].stop(timeout=8) == 0
