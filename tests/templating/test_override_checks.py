import pytest

from gateway.templating import load, sampling
from gateway.templating.authoring.checks import check
from gateway.templating.authoring.compatibility import breaking_changes
from tests.templating.helpers import folder, overrides

SPEC = 'channels = ["email"]\n[parameters]\nlink = { type = "string", writeOnly = true, examples = ["L-1"] }\n'
LAYOUT = '{% block content %}{% endblock %}{% include "_layouts/footer.html" %}'
NOTE = {"notification.toml": SPEC, "email.subject.txt": "Hello", "email.md": "{{ link }}"}
SHARED = folder(NOTE, {"_layouts/base.html": LAYOUT, "_layouts/footer.html": "Bye"})
GERMAN = {"note/de/email.subject.txt": "Hallo", "note/de/email.md": "{{ link }}!", "_layouts/de/footer.html": "Ade"}


def found(files):
    return [str(problem) for problem in check(files).problems]


@pytest.mark.parametrize(
    "own",
    [
        {"_layouts/base.html": LAYOUT + '{% include "_parts/ours.html" %}', "_parts/ours.html": "{{ tenant.name }}"},
        {"note/email.html": "{{ link }}", "README.md": "Notes"},
        {"note/notification.toml": SPEC.replace("email", "sms"), "note/sms.txt": "{{ link }}"},
        GERMAN,
    ],
)
def test_good_overrides_have_no_problems(own):
    assert found(SHARED | overrides(own)) == []


@pytest.mark.parametrize(
    ("path", "text", "line", "advice"),
    [
        ("acme/note/email.subject.txt", "a\n{{ lnik }}", 2, 'did you mean "link"'),
        ("acme/note/email.md", "No link", 1, "put {{ link }} back"),
        ("acme/note/email.subject.txt", " ", 1, "it is empty"),
        ("acme/note/notification.toml", "channels = [", 1, "correct the TOML"),
        ("acme/note/notification.toml", 'channels = ["sms"]', 1, "add sms.txt to _tenants/acme/note/"),
        ("acme/_layouts/footer.html", "a\n{{ 1 / 0 }}", 2, "ZeroDivisionError"),
        ("acme/_layouts/footer.html", '{% include "_tenants/b/x.html" %}', 1, "leave out the tenant's folder"),
        ("acme/_layouts/base.html", '{% extends "_layouts/base.html" %}', 1, "start from a copy"),
        ("acme/nite/email.subject.txt", "x", 1, 'no template "nite" to override; did you mean "note"?'),
        ("acme/welcome/notification.toml", SPEC, 1, "add the shared one first"),
        ("acme/note/email.subjet.txt", "x", 1, 'did you mean "email.subject.txt"?'),
        ("acme/_layout/base.html", "x", 1, 'did you mean "_layouts/base.html"?'),
        ("acme/_unused/thing.css", "x", 1, "warning: no template reads"),
        ("acme/note/a/b/email.md", "x", 1, "warning: move or remove"),
        ("acme/note/fr/email.subject.txt", "x", 1, "add _tenants/acme/note/fr/email.md"),
        ("Acme Ltd/note/email.md", "x", 1, 'rename "Acme Ltd" to the id of a tenant: 1 to 64'),
        ("note/email.md", "x", 1, "such as _tenants/acme/note/"),
        ("base.html", "x", 1, "into a tenant's folder"),
    ],
)
def test_a_mistake_in_an_override_is_reported_once_at_its_line(path, text, line, advice):
    [problem] = found(SHARED | {f"_tenants/{path}": text})
    assert problem.startswith(f"_tenants/{path}:{line}: ") and advice in problem


def test_a_misspelt_tenants_folder_is_pointed_out():
    [problem] = found(SHARED | {"_tenant/acme/note/email.md": "x"})
    assert 'did you mean "_tenants"?' in problem


@pytest.mark.parametrize("path", ["note/email.subject.txt", "note/email.html", "_layouts/footer.html"])
def test_an_override_without_a_translation_that_the_shared_folder_has_is_a_warning(path):
    translation = "/de/".join(path.split("/"))
    files = SHARED | GERMAN | overrides({path: "{{ link }} {{ recipient.name }}"})
    [problem] = found(files)
    assert problem.startswith(f"_tenants/acme/{path}:1: warning: add _tenants/acme/{translation}: ")
    assert found(files | overrides({translation: "{{ link }}"})) == []


@pytest.mark.parametrize("mistake", ["{% if %}", "{{ absent }}", "{{ 1 / 0 }}", "{{ link | safe }}"])
def test_a_shared_files_problem_is_reported_once(mistake):
    shared = SHARED | {"note/email.md": mistake}
    own = {"_layouts/base.html": LAYOUT, "note/notification.toml": SPEC + "\n"}
    assert found(shared | overrides(own, "a") | overrides(own, "b")) == found(shared) != []


def test_a_problem_that_overrides_cause_in_a_shared_file_names_their_folders():
    own = {"_layouts/base.html": "{% block main %}{% endblock %}"}
    [problem] = found(SHARED | overrides(own, "a") | overrides(own, "b"))
    assert problem.startswith("note/email.md:1: with the files in _tenants/a/, _tenants/b/: the layout has no block")


def test_among_many_tenants_every_file_is_tried_and_an_unusual_one_with_every_code(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_FOR_OTHERS", 0)
    files = SHARED | folder(NOTE | {"notification.toml": 'channels = ["email"]', "email.md": "Hi"}, code="plain")
    for number in range(5):
        files |= overrides({"_layouts/footer.html": f"Bye {{{{ 1 / {number + 1} }}}}"}, f"t{number}")
    files |= overrides({"_layouts/footer.html": "Bye {{ 1 / 0 }}"}, "u")
    files |= overrides({"_layouts/footer.html": "{{ link }}"}, "v")
    assert len(sampling.pairs_to_try(load(files).layers)) == 7 + 2
    assert [each.split("/")[1] for each in found(files)] == ["u", "v"]


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ({}, {"note/email.html": "Nothing"}, "_tenants/acme/note/email.html:1: put {{ link }} back"),
        ({}, {"note/notification.toml": SPEC.replace("type", "maxLength = 5, type")}, "notification.toml:3: breaks"),
        ({}, {"note/notification.toml": SPEC.replace("true", "false")}, "it is a secret"),
        ({}, {"_layouts/footer.html": "{{ more }}"}, 'in _tenants/acme/: breaks callers: "more" is a new required'),
        ({"note/notification.toml": SPEC.replace('"email"', '"email", "webhook"')}, {}, 'channel "webhook"'),
        ({}, {"note/email.html": "Ours: {{ link }}"}, None),
        ({"note/email.html": "Nothing"}, {"note/email.html": "Still nothing"}, None),
    ],
)
def test_overrides_that_break_a_tenants_callers_are_named(before, after, named):
    changes = breaking_changes(load(SHARED | overrides(before)), load(SHARED | overrides(after)))
    assert [named in str(change) for change in changes] == ([True] if named else [])


def test_a_shared_breaking_change_is_named_once():
    before = SHARED | overrides({"_layouts/base.html": LAYOUT})
    [change] = breaking_changes(load(before), load(before | {"note/email.md": "Nothing"}))
    assert str(change).startswith("note/email.md:1: put {{ link }} back")
