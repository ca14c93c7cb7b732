import httpx
import pytest

from gateway.web.console import ROUTES
from tests.console.helpers import signed_in
from tests.support import KEYS, auth, eventually, new_address

OPEN_TO_ALL = ("/console/sign-in", "/console/frame", "/console/static")
CHANGE_NOTHING = ("/preview", "/translate", "/download", "/sign-out")
GUARDED = [
    ("POST" if "POST" in route.methods else "GET", route.path_format.format(id="a" * 24, code="message", rest="x"))
    for route in ROUTES
    if route.path not in OPEN_TO_ALL
]
POSTS = [path for method, path in GUARDED if method == "POST"]


@pytest.fixture(scope="module")
def gateway(module_deployment):
    module_deployment.settings["public_url"] = "https://notify.example.com"
    offer = {"email.subject.txt": "Offer", "email.txt": "Leave: {{ unsubscribe_url }}"}
    module_deployment.write_template("offer", offer | {"notification.toml": 'channels=["email"]\ncategory="offers"'})
    return module_deployment.start()


def test_every_route_needs_a_session(gateway):
    for method, path in GUARDED:
        reply = gateway.client.request(method, path, headers=auth("admin"))
        assert (reply.status_code, reply.headers["location"].partition("?")[0]) == (303, "/console/sign-in"), path


@pytest.mark.parametrize("key", ["shop", "metrics"])
def test_only_read_and_admin_keys_sign_in(gateway, key):
    reply = gateway.client.post("/console/sign-in", data={"key": KEYS[key]})
    assert (reply.status_code, reply.headers.get("set-cookie")) == (403, None)
    assert "read or admin" in reply.text
    assert KEYS[key] not in reply.text


def test_signing_in_stays_in_the_console_and_keeps_the_cookie_from_scripts(gateway):
    form = {"key": f" {KEYS['read']}\n", "next": "//example.com/console/"}
    with httpx.Client(base_url=gateway.url, trust_env=False) as client:
        reply = client.post("/console/sign-in", data=form, headers={"origin": "https://notify.example.com"})
    assert reply.headers["location"] == "/console"
    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/console"} <= set(reply.headers["set-cookie"].split("; "))


def test_a_read_key_changes_nothing(gateway):
    reader = signed_in(gateway, "read")
    for path in (path for path in POSTS if not path.endswith(CHANGE_NOTHING)):
        reply = reader.post(path, data={"csrf": reader.csrf})
        assert (reply.status_code, "needs an admin key" in reply.text) == (403, True), path
    assert 'id="save"' not in reader.get("/console/templates/message").text


def test_a_post_needs_its_own_sessions_token_and_our_own_page(gateway, admin):
    other = signed_in(gateway)
    for path in POSTS:
        assert admin.post(path).status_code == 403, path
        assert admin.post(path, data={"csrf": other.csrf}).status_code == 403, path
        assert admin.post(path, data={"csrf": admin.csrf}, headers={"sec-fetch-site": "same-site"}).status_code == 403


@pytest.mark.parametrize(
    ("address", "status"),
    [
        ("/", 303),
        ("/nowhere", 404),
        ("/deliveries/nothing", 404),
        ("/deliveries?since=yesterday", 422),
        ("/deliveries?status=%3Cscript%3E&recipient=%22%3E%3Cscript%3E", 422),
        ("/deliveries/replay?channel=fax", 422),
        ("/inbox?id=%00&cursor=%FF", 404),
        ("/templates/_layouts", 404),
        ("/templates/%2e%2e", 404),
        ("/new-template?code=MESSAGE&email=on", 422),
        ("/suppressions?address=%3Cscript%3E", 422),
        ("/suppressions?cursor=x", 422),
    ],
)
def test_a_bad_address_gets_a_page_that_says_so(admin, address, status):
    reply = admin.get(f"/console{address}")
    assert reply.status_code == status
    assert "<script>" not in reply.text
    assert "default-src 'none'" in reply.headers["content-security-policy"]


def test_a_message_is_shown_as_its_own_version_wrote_it_and_without_its_unsubscribe_link(gateway, admin):
    id = gateway.notify({"email": (address := new_address())}, code="offer", parameters={})
    assert "/unsubscribe/" in gateway.mail.wait(address).text
    gateway.write_template("offer", {"email.txt": "New words {{ unsubscribe_url }}"})
    eventually(lambda: "New words" in gateway.client.post("/templates/offer/preview", json={}).text)
    assert "Leave: ••••••" in admin.get(f"/console/deliveries/{id}").text


def test_an_erased_message_says_so(gateway, admin):
    id = gateway.notify({"email": (address := new_address())}, text="Private words")
    gateway.settled(id)
    assert "Private words" in admin.get(f"/console/deliveries/{id}").text
    gateway.client.post("/erasures", json={"email": address}).raise_for_status()
    page = admin.get(f"/console/deliveries/{id}").text
    assert "content was erased" in page
    assert "Private words" not in page
    assert address not in page


def test_a_session_works_in_every_process_until_sign_out_or_its_key_goes(deployment):
    deployment.start_api()
    kept, leaving, rotated, removed = (signed_in(deployment, key) for key in ("admin", "admin", "read", "read"))
    cookie = {"cookie": f"gateway_session={leaving.cookies['gateway_session']}"}
    leaving.post("/console/sign-out", data={"csrf": leaving.csrf})
    deployment.settings["keys"]["read"]["secret"] = "a-new-secret-for-the-read-key"
    second = deployment.start_api("second").url
    assert [each.get(f"{second}/console").status_code for each in (kept, rotated)] == [200, 303]
    assert leaving.get(f"{second}/console", headers=cookie).status_code == 303

    del deployment.settings["keys"]["read"]
    deployment.processes["api"].kill()
    deployment.start_api()
    assert [each.get("/console").status_code for each in (kept, removed)] == [200, 303]

    deployment.redis.kill()
    outage = kept.get("/console/deliveries")
    assert (outage.status_code, "Redis cannot be reached" in outage.text) == (503, True)


def test_dev_without_keys_needs_no_sign_in(deployment):
    deployment.settings["keys"] = None
    deployment.serve("--apis", "1", "--workers", "1", command="dev")
    assert "No sign-in" in deployment.client.get("/console").text
    assert deployment.client.get("/console", headers={"sec-fetch-site": "cross-site"}).status_code == 403
