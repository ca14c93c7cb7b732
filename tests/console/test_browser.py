import zipfile

import pytest
from playwright.sync_api import expect

from tests.console.helpers import with_samples
from tests.support import KEYS, auth, eventually, new_address

PAGES = ["", "/deliveries", "/templates", "/templates/order.shipped", "/inbox", "/suppressions"]


@pytest.fixture(scope="module")
def gateway(browser, module_deployment):
    module_deployment.settings |= {"edition": "development", "sms": {"adapter": "capture"}}
    return with_samples(module_deployment).start()


def mail_in(page):
    return page.frame_locator("iframe").locator("body")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def failed(gateway, **fields):
    address = new_address()
    gateway.mail.refuse(address, "554 5.7.1 <b>Not today</b>")
    id = gateway.notify({"email": address}, **fields)
    assert gateway.settled(id)[0]["status"] == "failed"
    return id, address


def test_the_keyboard_signs_in_reaches_the_page_asked_for_and_signs_out(visitor):
    visitor.goto("/console/deliveries?status=failed")
    visitor.get_by_label("Key").fill("not a key")
    visitor.keyboard.press("Enter")
    expect(visitor.get_by_role("alert")).to_have_text("This key is not known.")
    expect(visitor.get_by_label("Key")).to_be_focused()
    visitor.keyboard.type(KEYS["read"] + "\n")
    expect(visitor.get_by_label("Status")).to_have_value("failed")
    for _ in range(3):
        visitor.keyboard.press("Tab")
    visitor.keyboard.press("Enter")
    expect(visitor.locator("h1")).to_have_text("Overview")
    press(visitor, "Sign out")
    expect(visitor.locator("h1")).to_have_text("Sign in to Gateway")


def test_the_inbox_shows_messages_as_they_are_captured_with_secrets_masked(page, gateway):
    page.goto("/console/inbox")
    gateway.notify({"phone": "+12025550123"}, code="login.code", parameters={"code": "771199"})
    expect(page.locator("#captured")).to_contain_text("•••••• is your Acme code")
    gateway.notify({"phone": "+12025550124"}, text="The second one")
    page.get_by_role("link", name="The second one").click()
    expect(page.locator(".bubble")).to_have_text("The second one")
    assert "771199" not in page.content()


def test_the_overview_shows_readiness_the_backlog_and_outcomes(page, gateway):
    _, address = failed(gateway)
    gateway.notify({"webhook": f"{gateway.web.url}/later"}, send_at="2035-01-01T00:00:00Z")
    page.goto("/console")
    expect(page.locator(".checks")).to_contain_text("Set to send through smtp.")
    expect(page.get_by_role("row", name="Webhook").get_by_role("cell").nth(1)).to_have_text("1")
    expect(page.locator(".chart rect.failed").last).to_be_visible()
    page.get_by_role("link", name=address).click()
    expect(page.locator("h1")).to_contain_text(address)


def test_a_failure_is_found_explained_and_replayed(page, gateway):
    _, address = failed(gateway, text="Your <parcel>")
    page.goto("/console/deliveries")
    page.get_by_label("Recipient or id").fill(f" {address.upper()} ")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name=address).click()
    expect(page.locator("samp")).to_contain_text("<b>Not today</b>")
    expect(mail_in(page)).to_have_text("Your <parcel>")
    press(page, "Replay")
    expect(page.locator("h1 .status")).to_have_text("Sent")
    assert len(gateway.mail.to(address)) == 1


def test_a_bulk_replay_counts_first_and_sends_only_what_it_counted(page, gateway):
    order = {"code": "order.shipped", "parameters": {"order": "A-1"}}
    counted = [failed(gateway, **order)[1] for _ in range(2)]
    page.goto("/console/deliveries?code=order.shipped")
    page.get_by_role("link", name="Replay failed").click()
    expect(page.locator("h2")).to_have_text("2 failed deliveries match")
    later, _ = failed(gateway, **order)
    assert not any(map(gateway.mail.to, counted))
    press(page, "Replay 2 deliveries")
    expect(page.get_by_role("status")).to_have_text("Queued 2 deliveries again.")
    assert all(map(gateway.mail.wait, counted))
    assert gateway.deliveries(later)[0]["status"] == "failed"


def test_a_scheduled_notification_is_found_by_its_id_and_cancelled(page, gateway):
    id = gateway.notify({"email": new_address()}, send_at="2035-01-01T00:00:00Z")
    page.goto(f"/console/deliveries?recipient={id}")
    expect(page.locator(".timeline")).to_contain_text("Jan 1, 2035, 09:00:00")
    press(page, "Cancel notification")
    expect(page.locator("h1 .status")).to_have_text("Cancelled")


def test_a_time_range_is_in_the_readers_zone(page):
    page.goto("/console/deliveries")
    page.get_by_text("Time range").click()
    page.get_by_label("Accepted from").fill("2035-01-01T09:00")
    press(page, "Search")
    expect(page.get_by_text("No delivery matches")).to_be_visible()
    assert "since=2035-01-01T00%3A00%3A00" in page.url
    expect(page.get_by_label("Accepted from")).to_have_value("2035-01-01T09:00")


def test_an_address_is_suppressed_found_and_lifted(page, gateway):
    address = new_address()
    page.goto("/console/suppressions")
    press(page, "Suppress an address")
    page.get_by_label("Email address or phone number").fill("nobody@")
    press(page, "Suppress")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("address")
    page.get_by_label("Email address or phone number").fill(address)
    page.get_by_role("dialog").locator("[name=tenant]").fill("shop")
    press(page, "Suppress")
    expect(page.get_by_role("row", name=address)).to_contain_text("Manual")
    assert gateway.settled(gateway.notify({"email": address}))[0]["status"] == "suppressed"
    page.goto(f"/console/suppressions?address={address}")
    press(page, "Lift")
    expect(page.get_by_role("status")).to_have_text("Lifted.")
    assert gateway.settled(gateway.notify({"email": address}))[0]["status"] == "sent"


def test_an_author_sees_a_mistake_at_its_line_and_saves_once_it_is_fixed(page, gateway):
    file = gateway.folder / "templates/order.shipped/email.md"
    original = file.read_text()
    page.goto("/console/templates/order.shipped")
    expect(mail_in(page)).to_contain_text("A-1001")
    expect(page.locator("#files button")).to_have_text(["Subject", "Email", "SMS", "Settings"])
    page.get_by_label("Source").fill("# Shipped\n\nHere is {{ ordr }}")
    expect(page.locator("#problems")).to_contain_text('email.md, line 3 "ordr" is not declared; did you mean "order"?')
    expect(page.locator("#lines .error")).to_have_text("Here is {{ ordr }}")
    press(page, "Save")
    expect(page.locator("#outcome")).to_contain_text("Not saved")
    assert file.read_text() == original

    page.get_by_label("Source").fill("# Shipped\n\nHere is {{ order }}")
    page.get_by_label("order", exact=True).fill("B-7")
    expect(mail_in(page)).to_contain_text("Here is B-7")
    press(page, "Phone")
    assert mail_in(page).evaluate("body => body.clientWidth") == 375
    page.keyboard.press("Control+s")
    expect(page.locator("#outcome")).to_have_text("Saved, and in service.")
    gateway.notify({"email": (address := new_address())}, code="order.shipped", parameters={"order": "C-3"})
    assert "Here is C-3" in gateway.mail.wait(address).text


def test_an_author_translates_tests_downloads_and_saves(page, gateway):
    page.goto("/console/templates/password.reset")
    press(page, "Translation")
    page.get_by_label("Language tag").fill("pt_br")
    press(page, "Add translation")
    expect(page.get_by_label("Language", exact=True)).to_have_value("pt-BR")
    page.get_by_label("Source").fill("[Nova senha]({{ reset_url }})")
    press(page, "Add a file")
    page.get_by_role("dialog").get_by_role("combobox").select_option("_layouts/pt-BR/footer.html")
    press(page, "Add file")
    page.get_by_label("Source").fill("Enviado por Acme")
    expect(mail_in(page)).to_contain_text("Nova senha Enviado por Acme")

    press(page, "Send a test")
    page.get_by_label("Email address, phone number or webhook URL").fill(address := new_address())
    press(page, "Send")
    assert "Nova senha" in gateway.mail.wait(address).text
    with page.expect_download() as download:
        press(page, "Download")
    assert zipfile.ZipFile(download.value.path()).read("_layouts/pt-BR/footer.html") == b"Enviado por Acme"
    folder = gateway.folder / "templates/password.reset/pt-BR"
    assert not folder.exists()

    press(page, "Save")
    expect(page.locator("#outcome")).to_have_text("Saved, and in service.")
    assert (folder / "email.md").read_text() == "[Nova senha]({{ reset_url }})"


def test_an_author_starts_a_new_template(page, gateway):
    page.goto("/console/templates")
    press(page, "New template")
    page.get_by_label("Code").fill("invoice.due")
    page.get_by_label("Parameters").fill("invoice, amount")
    press(page, "Start writing")
    expect(mail_in(page)).to_contain_text("Amount: 12")
    press(page, "Save")
    expect(page.locator("#outcome")).to_have_text("Saved, and in service.")
    gateway.notify({"email": new_address()}, code="invoice.due", parameters={"invoice": "1", "amount": 2})


def test_mail_runs_no_script_and_loads_nothing(page, gateway):
    page.goto("/console/templates/message")
    mark = "parent.document.title = 'ran'"
    page.get_by_label("Source").fill(
        f'<p onclick="{mark}">Quiet</p><img src="{gateway.web.url}/pixel" onerror="{mark}"><script>{mark}</script>'
    )
    mail_in(page).get_by_text("Quiet").click()
    eventually(lambda: page.title() and page.blocked, what="the image to be blocked")
    assert page.title() == "message · Gateway"
    assert gateway.web.at("/pixel") == []
    page.blocked.clear()
    page.foreign.clear()


def test_every_page_fits_a_narrow_dark_screen(page, gateway):
    id, _ = failed(gateway)
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    for address in [*PAGES, f"/deliveries/{id}"]:
        assert page.goto(f"/console{address}").ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
        expect(page.locator("body")).to_have_css("background-color", "rgb(14, 15, 22)")


def test_the_api_reference_loads_nothing_from_other_hosts(visitor, gateway):
    visitor.goto("/docs")
    expect(visitor.get_by_text("/notify/batch").first).to_be_visible()
    assert not any(
        "console" in path for path in gateway.client.get("/openapi.json", headers=auth("read")).json()["paths"]
    )
