from tests.bounces.reports import DOMAIN, suppression, take_by_smtp
from tests.bounces.servers import postfix
from tests.support import eventually

REFUSALS = {
    "gone@example.com": "550 5.1.1 <gone@example.com>: Recipient address rejected: User unknown",
    "full@example.com": "552 5.2.2 Mailbox full",
    "strict@example.com": "550 5.7.1 Your sender is on a block list",
    "private@example.com": "550 5.1.1 <private@example.com>: User unknown",
}


def test_postfix_accepts_and_then_bounces(deployment):
    gateway = take_by_smtp(deployment)
    for address, reply in REFUSALS.items():
        gateway.mail.refuse(address, reply)
    routes = {"example.com": gateway.mail.port, DOMAIN: gateway.bounce_port}
    with postfix(routes, aliases={"moved@example.com": "private@example.com"}) as port:
        gateway.settings["email"]["port"] = port
        gateway.start()
        names = ("here", "gone", "full", "strict", "moved")
        ids = {name: gateway.notify({"email": f"{name}@example.com"}) for name in names}
        assert gateway.mail.wait("here@example.com").sender.endswith(f"@{DOMAIN}")
        eventually(lambda: all(gateway.deliveries(ids[name])[0]["status"] == "bounced" for name in names[1:]))

    found = {name: gateway.settled(id)[0] for name, id in ids.items()}
    assert found["here"]["status"] == "sent"
    for name in ("gone", "full", "strict"):
        assert found[name]["reason"] == REFUSALS[f"{name}@example.com"]
    assert "another address" in found["moved"]["reason"] and "private" not in found["moved"]["reason"]
    assert [name for name in (*names, "private") if suppression(gateway, f"{name}@example.com")] == ["gone"]
