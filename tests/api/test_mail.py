"""What a mail is made of, from the request to the mail server."""

from base64 import b64encode

import pytest

from tests.support import auth, eventually, new_address
from tests.support.images import png
from tests.templating.helpers import write

TASK = """channels = ["email"]
thread = "{{ task }}"
[headers]
X-Task = "{{ task }}"
X-PM-Tag = "tasks"
[parameters]
task = { type = "string" }
"""


def template(code, page, spec='channels = ["email"]'):
    own = {"notification.toml": spec, "email.subject.txt": "Hello", "email.html": page}
    return {f"{code}/{name}": text for name, text in own.items()}


def logo_template(deployment):
    files = template("logo", '<img src="cid:logo.png">Hello') | {"logo/logo.png": png(1)}
    return write(deployment.folder / "templates", files)


@pytest.fixture(scope="module")
def gateway(module_deployment):
    files = template("chart", '<img src="cid:chart">Hello') | template("task", "Hello", TASK)
    files |= template("gaps", '<img src="cid:lost.png"><!-- <img src="cid:old"> --><img src="cid:chart">Hello')
    write(logo_template(module_deployment), files)
    return module_deployment.start()


def attachment(filename, content, **more):
    return {"filename": filename, "content": b64encode(content).decode(), **more}


def send(gateway, code, **fields):
    gateway.notify({"email": (to := new_address())}, code=code, **fields)
    return gateway.mail.wait(to).message


def files_of(message):
    parts = (part for part in message.walk() if part.get_filename())
    return [(p.get_content_disposition(), p["content-id"], p.get_content_type(), p.get_content()) for p in parts]


def test_an_attachment_is_inline_where_the_html_shows_it_and_is_never_dropped(gateway):
    given = [attachment("a.png", png(2), content_id="<logo.png>"), attachment("b.png", png(3), content_id="spare")]
    assert files_of(send(gateway, "logo", attachments=given)) == [
        ("inline", "<logo.png>", "image/png", png(2)),
        ("attachment", None, "image/png", png(3)),
    ]


@pytest.mark.parametrize(
    ("ids", "pointer", "words"),
    [
        (["chrat"], "/attachments", "cid:chart"),
        (["chart", "chart"], "/attachments/1/content_id", "the same"),
        (["chart>\r\nBcc: a@example.com"], "/attachments/0/content_id", "letters"),
    ],
)
def test_a_wrong_content_id_is_refused(gateway, ids, pointer, words):
    given = [attachment("a.png", png(), content_id=id) for id in ids]
    reply = gateway.post({"email": new_address()}, code="chart", attachments=given)
    assert (reply.status_code, f'"{pointer}"' in reply.text, words in reply.text) == (422, True, True)


def test_a_request_is_not_blamed_for_an_image_that_the_template_lacks_or_does_not_show(gateway):
    message = send(gateway, "gaps", attachments=[attachment("week.png", png(2), content_id="chart")])
    assert files_of(message) == [("inline", "<chart>", "image/png", png(2))]


def test_a_request_without_content_ids_is_sent_whatever_the_html_names(gateway):
    message = send(gateway, "chart", attachments=[attachment("invoice.pdf", b"%PDF-")])
    assert files_of(message) == [("attachment", None, "application/pdf", b"%PDF-")]


def test_the_command_line_sends_and_previews_images(gateway):
    write(gateway.folder, {"week.png": png(5)})
    done = gateway.run(
        "send", "chart", "--email", to := new_address(), "--inline", "chart=week.png", "--tenant", "shop"
    )
    assert done.returncode == 0, done.stderr
    assert files_of(gateway.mail.wait(to).message) == [("inline", "<chart>", "image/png", png(5))]
    assert "Image: logo.png" in gateway.run("templates", "preview", "logo", "--html", "mail.html").stdout
    assert f'src="data:image/png;base64,{b64encode(png(1)).decode()}"' in (gateway.folder / "mail.html").read_text()


def test_the_preview_route_gives_the_mails_texts(gateway):
    shown = gateway.client.post("/templates/logo/preview", json={}).json()["email"]
    assert (list(shown), "cid:logo.png" in shown["html"]) == (["subject", "text", "html"], True)


def test_a_waiting_mail_keeps_the_image_that_accepted_it(deployment):
    folder = logo_template(deployment)
    deployment.start_api()
    deployment.notify({"email": (early := new_address())}, code="logo")
    before = deployment.client.get("/templates").text
    write(folder, {"logo/logo.png": png(2)})
    eventually(lambda: deployment.client.get("/templates").text != before)
    deployment.start_worker()
    assert files_of(send(deployment, "logo")) == [("inline", "<logo.png>", "image/png", png(2))]
    assert files_of(deployment.mail.wait(early).message) == [("inline", "<logo.png>", "image/png", png(1))]


def test_the_same_thread_is_one_conversation_within_a_tenant(gateway):
    def conversation(task, key="shop"):
        message = send(gateway, "task", parameters={"task": task}, headers=auth(key))
        assert message["in-reply-to"] == message["references"] != message["message-id"]
        return message["references"], message["thread-index"]

    first = conversation("merger")
    assert conversation("merger") == first
    assert len({*first, *conversation("other"), *conversation("merger", "other")}) == 6
    assert "merger" not in str(first)
    assert conversation(" ") == (None, None)


@pytest.mark.parametrize(
    ("task", "header"), [("Zoë\r\nBcc: a@example.com", "Zoë Bcc: a@example.com"), ("=?utf-8?q?x?=",) * 2, ("", None)]
)
def test_a_value_in_a_header_stays_text(gateway, task, header):
    message = send(gateway, "task", parameters={"task": task})
    assert (message["x-task"], message["x-pm-tag"], message["bcc"]) == (header, "tasks", None)


@pytest.mark.parametrize("address", ["root@localhost", "ops@corp.local", '"a..b"@docomo.ne.jp'])
def test_an_unusual_address_is_sent(gateway, address):
    assert [each["status"] for each in gateway.settled(gateway.notify({"email": address}))] == ["sent"]
