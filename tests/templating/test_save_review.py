import pytest

from gateway.health import editions
from gateway.templating import load, with_edits
from gateway.web.console.review import review_draft, review_save
from tests.templating.helpers import MAIL, folder, overrides

SPEC = 'channels = ["email"]\n[parameters]\na = { examples = ["A"] }\nb = { default = "B" }\n'
LAYOUT = "{% block title %}{% endblock %}{% block content %}{% endblock %}"
BODY = '{% extends "_layouts/base.html" %}{% block content %}{{ a }}{% endblock %}'
SHARED = folder(MAIL | {"notification.toml": SPEC, "email.html": BODY}, {"_layouts/base.html": LAYOUT})


@pytest.fixture(autouse=True)
def any_settings_will_do(monkeypatch):
    monkeypatch.setattr(editions, "objection", lambda *_: None)


def refusals(own, edits):
    before = SHARED | overrides(own)
    return [str(each) for each in review_save(None, load(before), "note", before, with_edits(before, edits))]


@pytest.mark.parametrize(
    ("own", "edits"),
    [
        ({"note/email.subject.txt": "{{ b }}"}, {"note/notification.toml": SPEC.replace("b =", "c =")}),
        (
            {"_layouts/base.html": "{% block content %}{% endblock %}"},
            {"note/email.html": BODY + "{% block title %}T{% endblock %}"},
        ),
        ({}, overrides({"note/email.subject.txt": "{{"})),
        ({}, overrides({"note/notification.toml": SPEC.replace('default = "B"', 'examples = ["B"]')})),
    ],
)
def test_an_edit_that_breaks_a_variant_is_refused(own, edits):
    [problem] = refusals(own, edits)
    assert "_tenants/acme/" in problem


@pytest.mark.parametrize(
    "own",
    [
        {"_layouts/base.html": LAYOUT},
        {"_layouts/base.html": "No block"},
        {"note/email.subject.txt": "{{"},
        {"gone/sms.txt": "x"},
        {"note/notification.toml": SPEC + 'c = { examples = ["C"] }'},
    ],
)
def test_overrides_that_an_edit_makes_no_worse_hold_nobody_up(own):
    edit = {"note/email.html": BODY.replace("{{ a }}", "New {{ a }}")}
    assert refusals(own, edit) == []
    assert review_draft(None, load(SHARED | overrides(own)), "note", SHARED | overrides(own) | edit) == []
