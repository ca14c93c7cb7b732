"""`only_recipients`, through real processes."""

from tests.api.helpers import becomes, outcome, search, statuses, template
from tests.delivery.watching import attempts
from tests.support import eventually, new_address

LISTED = "qa@example.org"


def test_no_way_out_reaches_anyone_else(deployment):
    hooks, settings = deployment.web.url, deployment.settings
    settings |= {"edition": "development", "only_recipients": ["@example.org", f"{hooks}/qa", "endpoint:ops"]}
    settings["webhook"]["endpoints"] = {name: {"url": f"{hooks}/{name}", "tenants": ["*"]} for name in ("ops", "app")}
    settings["keys"]["shop"]["report_to"] = "app"
    deployment.write_template("pin", template('channels = ["email"]\nfallback = ["sms"]'))
    deployment.start().mail.refuse("gone@example.org", "550 5.1.1 no such user")

    customer = {"email": new_address(), "phone": "+12025550123", "webhook": f"{hooks}/live"}
    for delivery in deployment.settled(deployment.notify(customer)):
        assert (delivery["status"], attempts(delivery)) == ("captured", [("capture", None)])
        assert "only_recipients" in delivery["reason"]
    assert outcome(deployment, {"email": LISTED}, cc=new_address(), bcc=new_address()) == ["sent", *["captured"] * 2]
    assert outcome(deployment, customer | {"email": "gone@example.org"}, code="pin") == ["failed", "captured"]
    places = (f"{hooks}/qa", {"endpoint": "ops"}, {"endpoint": "app"})
    assert outcome(deployment, [{"webhook": each} for each in places]) == ["sent", "sent", "captured"]
    eventually(lambda: statuses(search(deployment, code="gateway.outcome")) == ["captured"] * 11)
    assert [mail.recipients for mail in deployment.mail.mails] == [[LISTED]]
    assert [len(deployment.web.at(f"/{path}")) for path in ("qa", "ops", "app", "live")] == [1, 1, 0, 0]
    assert not deployment.web.texts
    assert deployment.client.get("/readyz").status_code == 200


def test_a_reload_holds_for_the_backlog_and_replays_and_is_not_ready_in_production(deployment):
    deployment.settings["email"]["retry_delays"] = [0.2] * 200
    deployment.start().mail.refuse(address := new_address(), "554 5.7.1 Content refused")
    becomes(deployment, dead := deployment.notify({"email": address}), "failed")
    deployment.mail.stop()
    becomes(deployment, waiting := deployment.notify({"email": new_address()}), "retrying")
    deployment.settings["only_recipients"] = [LISTED]
    deployment.reload()
    deployment.client.post(f"/notifications/{dead}/replay").raise_for_status()
    assert [statuses(deployment.settled(id)) for id in (waiting, dead)] == [["captured"]] * 2
    for process in deployment.processes.values():
        reply = deployment.client.get(f"{process.url}/readyz")
        assert reply.status_code == 503 and "only_recipients" in reply.text
    assert "email.provider" in deployment.client.get("/readyz").text  # capturing is no sign that the server is back
    checked = deployment.run("check")
    assert checked.returncode == 1 and "only_recipients" in checked.stdout
