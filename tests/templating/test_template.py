import json
from unicodedata import normalize

import pytest

from gateway.common import jsoncodec
from gateway.kinds.email.mail import render_mail
from gateway.kinds.sms import render_text
from gateway.kinds.webhook.bodies import render_json
from gateway.rendering.errors import RenderError
from gateway.templating import SAMPLES, load, preview, read_folder
from gateway.templating.authoring.checks import check
from tests.templating.helpers import MAIL, folder, scope, template, write

SPEC = """channels = ["email", "webhook"]
[parameters]
owner = { type = "string", format = "email" }
link = { type = "string", format = "uri", default = "" }
price = { type = "number", maximum = 1e15, default = 1 }
pin = { type = "string", pattern = "^[0-9]+$", writeOnly = true }
[to]
email = "{{ owner }}"
name = "{{ link }}"
webhook.endpoint = "ops"
"""
NOTE = MAIL | {"notification.toml": SPEC, "email.txt": "{{ pin }} {{ pin | number }}"}
GOOD = {"owner": "ann@example.com", "pin": "4711"}


def test_defaults_are_filled_and_undeclared_parameters_pass():
    assert template(NOTE).prepare(GOOD | {"more": 1}) == GOOD | {"more": 1, "link": "", "price": 1}


@pytest.mark.parametrize(
    ("given", "pointer"),
    [
        ({"pin": "1"}, "/parameters/owner"),
        (GOOD | {"owner": "ann"}, "/parameters/owner"),
        (GOOD | {"pin": "hunter2"}, "/parameters/pin"),
        (GOOD | {"price": jsoncodec.LongNumber("9876543210987654.321")}, "/parameters/price"),
    ],
)
def test_a_bad_parameter_is_named_and_not_quoted(given, pointer):
    with pytest.raises(RenderError) as caught:
        template(NOTE).prepare(given)
    assert caught.value.pointer == pointer
    assert pointer.rpartition("/")[2] in caught.value.cause and "hunter2" not in caught.value.cause


@pytest.mark.parametrize(
    "source", ["{{ {'a': 1}[pin] }}", "{% include pin %}", "{{ [1].index(pin) }}", "{{ pin | date }}"]
)
def test_a_failure_never_shows_a_secret(source):
    with pytest.raises(RenderError) as caught:
        render_mail(template(NOTE | {"email.txt": source}), scope(GOOD))
    assert "4711" not in caught.value.cause + caught.value.pointer


@pytest.mark.parametrize("given", [GOOD, {"owner": "ann@example.com"}])
def test_masked_secrets_still_render(given):
    note = template(NOTE)
    assert render_mail(note, scope(note.masked(given))).text == "•••••• ••••••"


def test_a_reference_works_inside_a_parameter_and_is_never_fetched():
    spec = 'channels = ["webhook"]\n[parameters]\na = { "$ref" = "%s", "$defs".n = { type = "integer" } }'
    with pytest.raises(RenderError, match="integer"):
        template({"notification.toml": spec % "#/$defs/n"}).prepare({"a": "x"})
    with pytest.raises(RenderError, match=r"notification\.toml:3"):
        template({"notification.toml": spec % "urn:example:elsewhere"})


def test_the_default_webhook_leaves_out_secret_and_undeclared_parameters():
    assert json.loads(render_json(template(NOTE), scope(GOOD | {"more": 1}))) == {
        "type": "note",
        "timestamp": "2030-01-01T00:00:00.000Z",
        "data": {"owner": "ann@example.com"},
    }


def test_the_default_recipient_drops_empty_fields():
    note = template(NOTE)
    assert note.default_recipient(note.prepare(GOOD)) == {"email": "ann@example.com", "webhook": {"endpoint": "ops"}}
    assert note.endpoint == "ops"


def test_a_subject_is_one_trimmed_line():
    note = template(MAIL | {"email.subject.txt": "{{ v }}\n", "email.txt": "x"})
    assert render_mail(note, scope({"v": "A  <b>\r\nBcc: c\u2028d"})).subject == "A  <b> Bcc: c d"


@pytest.mark.parametrize(("value", "cause"), [(" ", "empty"), ("a" * 1601, "1,601")])
def test_an_sms_that_no_provider_takes_is_refused(value, cause):
    with pytest.raises(RenderError, match=cause):
        render_text(template({"notification.toml": 'channels = ["sms"]', "sms.txt": "{{ v }}"}), scope({"v": value}))


@pytest.mark.parametrize(
    ("locale", "expected"), [("pt_BR", "pt rodapé"), ("PT-pt", "pt-PT rodapé"), ("zh-TW", "Hant foot"), ("fi", "text")]
)
def test_text_html_and_partials_come_from_the_nearest_locale(locale, expected):
    foot = ' {% include "_layouts/foot.html" %}'
    bodies = {
        f"{name}/email.html": said + foot for name, said in (("pt", "pt"), ("pt_pt", "pt-PT"), ("zh-Hant", "Hant"))
    }
    shared = {"_layouts/foot.html": "foot", "_layouts/pt/foot.html": "rodapé"}
    note = template(MAIL | bodies | {"email.txt": "text", "email.html": "text"}, shared)
    rendered = render_mail(note, scope(locale=locale))
    assert rendered.text.strip() == rendered.html == expected


def test_the_version_changes_only_with_the_files_that_are_used():
    own = MAIL | {"email.txt": '{% include "_parts/a.txt" %}'}
    first, other, edited = (
        template(own, {"_parts/a.txt": a, "_parts/b.txt": b}).version for a, b in ("11", "12", "21")
    )
    assert first == other != edited


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_files_saved_on_another_system_read_the_same(tmp_path, line_end):
    files = read_folder(SAMPLES)
    write(tmp_path, {path: "\ufeff" + normalize("NFD", text).replace("\n", line_end) for path, text in files.items()})
    write(tmp_path, {"login.code/._sms.txt": b"\0", "login.code/sms.txt~": "x", "login.code/logo.psd": b"\x89"})
    assert read_folder(tmp_path) == files


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    write(tmp_path, folder(MAIL | {"email.txt": "Grüße".encode(encoding)}))
    [problem] = load(read_folder(tmp_path)).problems
    assert str(problem).startswith("note/email.txt:1: save this file as UTF-8")


def test_the_samples_are_clean_and_the_first_needs_only_an_order():
    report = check(read_folder(SAMPLES))
    assert report.problems == [] and len(report.catalogue.templates) == 4
    assert not any(each.endpoint for each in report.catalogue.templates.values())
    views = preview(report.catalogue.templates["order.shipped"], {"order": "A-1"}).views
    assert all("A-1" in part for part in (views["email"].subject, views["email"].html, views["sms"], views["webhook"]))
