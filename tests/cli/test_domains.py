"""The domains here look real, so every check is given a resolver of the test's own."""

import json
import re
from contextlib import closing

import dkim
import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from channels.addresses import parse_mailbox
from channels.email.dkim import Signer
from channels.email.mime import compose
from gateway.health import domains
from gateway.health.domains import domain_checks, records
from gateway.settings import Listen, LiveSettings
from tests.channels.samples import AWS, mail
from tests.support import auth
from tests.support.deployment import MESSAGE
from tests.support.dns import DnsServer

SHOP, NEWS, OTHER = "shop.co.uk", "news.shop.co.uk", "other.co.uk"
RELAY = {"adapter": "smtp", "host": "relay.test", "sender": f"Shop <a@{SHOP}>"}


@pytest.fixture
def server():
    with closing(DnsServer()) as server:
        yield server


@pytest.fixture
def check(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def check(table=RELAY, **changes):
        found = await domain_checks(LiveSettings(email=table | changes), Listen.parse(server.place))
        return {each.name: f"{each.status}: {each.detail}" for each in found}

    return check


def signing(folder, key=None):
    key = key or ed25519.Ed25519PrivateKey.generate()
    (folder / "dkim.pem").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return {"dkim_key_file": folder / "dkim.pem", "dkim_selector": "mail"}


def advised(finding):
    return re.search(r'TXT at (\S+): "(.*?)"', finding).groups()


@pytest.mark.parametrize("make", [ed25519.Ed25519PrivateKey.generate, lambda: rsa.generate_private_key(65537, 2048)])
async def test_publishing_what_it_advises_ends_the_warnings_and_verifies_a_mail(check, server, tmp_path, make):
    settings = signing(tmp_path, make()) | {"host": "smtp.office365.com", "sender": f"a@{NEWS}"}
    warnings = [each for each in (await check(**settings)).values() if each.startswith("warn")]
    server.zone = {name: [record] for name, record in map(advised, warnings)}
    assert list(server.zone) == [NEWS, f"mail._domainkey.{NEWS}", f"_dmarc.{SHOP}"]
    server.zone["spf.protection.outlook.com"] = ["v=spf1 ip4:192.0.2.0/24 -all"]
    assert [each[:4] for each in (await check(**settings)).values()] == ["pass"] * 4
    Signer(tmp_path / "dkim.pem", NEWS, "mail").sign(signed := compose(mail(), parse_mailbox(f"a@{NEWS}")))
    assert dkim.verify(signed.as_bytes(b""), dnsfunc=lambda name, **_: server.zone[name.decode()[:-1]][0].encode())


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (["site-verification=1", "v=spf10"], "warn: No SPF record"),
        ([], "warn: No SPF record"),
        (["v=spf1 mx -all", "v=spf1 a -all"], "warn: .*has 2 SPF records"),
        (["v=spf1 inclde:a.co.uk -all"], 'warn: .*"inclde:a.co.uk"'),
        (["v=spf1 ip4:192.0.2.300 -all"], "warn: .*is not valid"),
        (["v=spf1 include: a.co.uk -all"], "warn: .*is not valid"),
        (["v=spf1 include:gone.co.uk -all"], "warn: .*gone.co.uk has no SPF"),
        ([f"v=spf1 include:{SHOP} -all"], "warn: .*over 10"),
        ([f"v=spf1 {'a ' * 9}redirect={OTHER}"], "warn: .*over 10"),
        (["v=spf1 +all"], "warn: .*lets anyone send"),
        ([f"v=spf1 {'a ' * 8}include:{OTHER}. ~all mx"], "pass: .*not known"),
        (["V=SPF1 A/24//64 ip6:2001:db8::/32 include:%{i}.a.co.uk -all redirect=gone.co.uk"], "pass: .*not known"),
        ("SERVFAIL", "warn: Not known: .*failed"),
    ],
)
async def test_spf(check, server, found, expected):
    server.zone = {SHOP: found, OTHER: ["v=spf1 mx ip4:192.0.2.0/24 -all"]}
    assert re.match(expected, (await check())[f"{SHOP}.spf"])


async def test_spf_is_about_the_return_path_and_should_name_a_known_relay(check, server):
    server.zone = {NEWS: ["v=spf1 mx -all"]}
    found = await check(host="smtp.gmail.com", return_path=f"b@{NEWS}")
    assert found[f"{NEWS}.spf"].startswith("warn: Add include:_spf.google.com") and f"{SHOP}.spf" not in found


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (["k=ed25519; p={}; t=s;"], "pass"),
        (["v=DKIM1; k=ed25519; p=AAAA"], "warn: .*not the configured one"),
        (["v=DKIM1; k=ed25519; p="], "warn: .*revoked"),
        (["v=DKIM1; k=ed25519; p={}", "v=DKIM1; p=AAAA"], "warn: There are 2"),
        (["v=DKIM1; p={}"], "warn: .*k= rules out"),
        (["v=DKIM1; k=ed25519; h=sha1; p={}"], "warn: .*h= rules out"),
        (['v=DKIM1; k=ed25519; p="{}"'], "warn: .*base64"),
        (["k=ed25519; v=DKIM1; p={}"], "warn: .*must start"),
        (["{}; nonsense"], "warn: .*broken"),
    ],
)
async def test_dkim(check, server, tmp_path, found, expected):
    settings = signing(tmp_path)
    name, record = advised((await check(**settings))[f"{SHOP}.dkim"])
    server.zone[name] = [each.format(record.partition("p=")[2]) for each in found]
    assert re.match(expected, (await check(**settings))[f"{SHOP}.dkim"])


@pytest.mark.parametrize(
    ("own", "organisations", "expected"),
    [
        (["v=DMARC1; p=reject"], ["v=DMARC1; p=none"], f"pass: The policy is reject, from _dmarc.{NEWS}"),
        (["v=spf1 -all"], ["v=DMARC1;p=reject;sp=quarantine"], f"pass: The policy is quarantine, from _dmarc.{SHOP}"),
        ([], ["v=dmarc1; p=none"], f"warn: No record .*_dmarc.{SHOP}"),
        (["v=DMARC1; p=none", "v=DMARC1; p=reject"], ["v=DMARC1; p=none"], f"warn: .*2 records.*_dmarc.{NEWS}"),
        ([], ["v=DMARC1 p=none"], "warn: .*semicolon"),
        ([], ["v=DMARC1; p=block"], 'warn: .*"p=block"'),
        ([], ["v=DMARC1; p=none; rua=a@example.com"], 'warn: .*"rua='),
    ],
)
async def test_dmarc(check, server, own, organisations, expected):
    server.zone = {f"_dmarc.{NEWS}": own, f"_dmarc.{SHOP}": organisations}
    assert re.match(expected, (await check(sender=f"a@{NEWS}"))[f"{NEWS}.dmarc"])
    assert "_dmarc.co.uk" not in server.asked


@pytest.mark.parametrize(
    ("signer", "envelope", "tags", "expected"),
    [
        (NEWS, OTHER, "", "pass"),
        (None, NEWS, "", "pass: .*not known"),
        (None, NEWS, "aspf=s", "warn: .*aspf=s rules out. DMARC fails unless"),
        (NEWS, SHOP, "adkim=s", "warn: .*adkim=s rules out, so DMARC rests on SPF"),
        (OTHER, OTHER, "", "warn: .*DMARC fails unless"),
    ],
)
async def test_alignment(check, server, tmp_path, signer, envelope, tags, expected):
    server.zone[f"_dmarc.{SHOP}"] = [f"v=DMARC1; p=reject; {tags}"]
    key = signing(tmp_path) | {"dkim_domain": signer} if signer else {}
    assert re.match(expected, (await check(return_path=f"b@{envelope}", **key))[f"{SHOP}.alignment"])


async def test_nothing_is_claimed_of_what_an_api_provider_chooses(check):
    found = await check({"adapter": "ses", "sender": f"a@{SHOP}", **AWS})
    assert "Not looked up" in found[f"{SHOP}.dkim"] and "Not judged" in found[f"{SHOP}.alignment"]


async def test_silence_is_a_time_out_and_many_senders_are_bounded(check, server, monkeypatch):
    monkeypatch.setattr(records, "SECONDS_FOR_ALL", 0.2)
    monkeypatch.setattr(domains, "MOST_SENDERS", 40)
    server.otherwise = "silent"
    named = {f"p{n}": RELAY | {"sender": f"a@shop{n}.co.uk", "tenants": [f"t{n}"]} for n in range(41)}
    found = await check(providers=named)
    assert "2 more were not" in found.pop("domains")
    assert [name for name, finding in found.items() if "timed out" not in finding and "dkim" not in name] == []


@pytest.mark.parametrize(
    "changes",
    [{"adapter": "capture"}, {"adapter": "null"}, {"sender": "a@Mail.Example.com"}, {"sender": "a@b.example"}],
)
async def test_reserved_domains_and_null_adapters_are_not_looked_up(check, server, changes):
    assert (await check(**changes), server.asked) == ({}, [])


def test_the_command_finds_templates_and_tenants_senders_at_their_own_providers(deployment, server):
    spec = f'sender = "a@{NEWS}"\n' + MESSAGE["notification.toml"]
    deployment.write_template("news", MESSAGE | {"notification.toml": spec})
    deployment.settings["email"]["providers"] = {"own": deployment.mail.settings | {"tenants": ["acme"]}}
    deployment.start_api()
    profile = {"email_sender": f"Acme <a@{OTHER}>"}
    deployment.client.put("/tenants/acme", json=profile, headers=auth("admin")).raise_for_status()
    assert "spf" not in deployment.run("check", "--resolver", server.place).stdout and not server.asked
    result = deployment.run("check", "--connect", "--json", "--resolver", server.place)
    checks = json.loads(result.stdout)["checks"]
    aligned = [(each["name"], each["detail"].split()[0]) for each in checks if "alignment" in each["name"]]
    assert aligned == [(f"{NEWS}.alignment", "[email]"), (f"{OTHER}.alignment", "[email.providers.own]")]
    assert (result.returncode, sorted(server.asked)) == (0, sorted(set(server.asked)))
    assert "IP address" in deployment.run("check", "--resolver", "dns.test").stderr
