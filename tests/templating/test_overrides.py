import random

import pytest

from gateway.kinds.email.mail import render_mail
from gateway.rendering.errors import RenderError
from gateway.templating import Catalogue, Template, load, read_folder, variants
from tests.templating.helpers import MAIL, folder, overrides, scope, write

LAYOUT = {"_layouts/base.html": "<div>{% block content %}{% endblock %}</div>"}
SHARED = folder(MAIL | {"email.md": "Shared"}, LAYOUT)


def sent(files, tenant="acme", parameters=None, **recipient):
    """Through a bundle, as a worker gets it."""
    variant = Template.from_bundle(load(files).find("note", tenant).bundle)
    return render_mail(variant, scope(parameters, **recipient))


def test_a_tenants_file_wins_for_that_tenant_alone():
    files = SHARED | overrides({"note/email.subject.txt": "Ours"})
    assert [sent(files, tenant).subject for tenant in ("acme", "other", "Acme")] == ["Ours", "Hello", "Hello"]
    assert sent(files).html == sent(files, "other").html


@pytest.mark.parametrize("shared", [SHARED, folder(MAIL | {"email.md": "Shared"})])
def test_a_tenants_layout_frames_markdown_and_may_use_shared_partials(shared):
    layout = '<main>{% block content %}{% endblock %}{% include "_parts/end.html" %}</main>'
    files = shared | {"_parts/end.html": "End"} | overrides({"_layouts/base.html": layout})
    assert sent(files).html == "<main><p>Shared</p>\nEnd</main>"


def test_a_partial_that_only_a_tenant_has_fills_an_optional_include():
    files = folder(MAIL | {"email.txt": 'A{% include "_parts/more.txt" ignore missing %}'})
    files |= overrides({"_parts/more.txt": "B"})
    assert [sent(files, tenant).text for tenant in ("acme", "other")] == ["AB", "A"]


@pytest.mark.parametrize(
    ("own", "html", "text"),
    [
        ({"note/email.html": "<b>Ours</b>"}, "<b>Ours</b>", "Ours\n"),
        ({"note/email.md": "Ours"}, "<p>Ours</p>\n", "Ours\n"),
        ({"note/email.txt": "Our text"}, "<p>Shared</p>\n", "Our text"),
        ({"note/email.html": "<b>Ours</b>", "note/email.txt": "Our text"}, "<b>Ours</b>", "Our text"),
    ],
)
def test_a_tenants_markup_replaces_the_shared_markup_and_its_text(own, html, text):
    mail = sent(folder(MAIL | {"email.md": "Shared", "email.txt": "Shared text"}) | overrides(own))
    assert (mail.html, mail.text) == (html, text)


@pytest.mark.parametrize("seed", range(40))
def test_the_language_comes_first_and_then_the_tenant(seed):
    chance = random.Random(seed)
    places = [(owner, locale) for owner in ("", "acme", "other") for locale in ("", "de", "de-AT", "fr")]
    subjects, bodies, footers = ({("", ""), *chance.sample(places, chance.randrange(9))} for _ in range(3))
    files = {"note/notification.toml": 'channels = ["email"]'}

    def add(place, directory, name, more=""):
        path = "/".join(filter(None, (directory, place[1], name)))
        files.update(overrides({path: f"{place}{more}"}, place[0]) if place[0] else {path: f"{place}{more}"})

    for place in sorted(subjects):
        add(place, "note", "email.subject.txt")
    for place in sorted(bodies):
        add(place, "note", chance.choice(["email.md", "email.html"]), ' {% include "_parts/end.html" %}')
    for place in sorted(footers):
        add(place, "_parts", "end.html")

    def first(present, locale):
        languages = (locale, locale.partition("-")[0], "")
        return next((owner, each) for each in languages for owner in ("acme", "") if (owner, each) in present)

    for locale in ("", "de", "de-AT", "de-CH", "fr", "fi"):
        mail, body = sent(files, locale=locale), first(bodies, locale)
        assert mail.subject == str(first(subjects, locale))
        assert mail.text.strip() == f"{body} {first(footers, body[1])}"
    assert b"other" not in load(files).find("note", "acme").bundle


def test_a_translation_is_replaced_however_its_folder_is_spelt():
    files = SHARED | {"note/pt-BR/email.subject.txt": "Olá"} | overrides({"note/pt_br/email.subject.txt": "Oi"})
    assert sent(files, locale="pt-BR").subject == "Oi"


def test_a_tenants_folder_may_be_as_deep_as_the_shared_one(tmp_path):
    deep = {"_parts/a/b/de/end.html": "x"}
    write(tmp_path, deep | overrides(deep))
    assert read_folder(tmp_path) == deep | overrides(deep)
    (tmp_path / "_tenants/acme/_tenants").symlink_to("..")
    assert len(read_folder(tmp_path)) == 2


@pytest.mark.parametrize("name", ["_tenants/other/_parts/a.txt", "_tenants/a.txt", "../other/_parts/a.txt"])
@pytest.mark.parametrize("tenant", ["acme", "nobody"])
def test_another_tenants_file_cannot_be_reached(name, tenant):
    files = overrides({"_parts/a.txt": "Private", "a.txt": "Private"}, "other")
    files |= overrides({"note/email.subject.txt": "Ours"})
    optional = files | folder(MAIL | {"email.txt": f'[{{% include "{name}" ignore missing %}}]'})
    assert sent(optional, tenant).text == "[]"
    assert b"Private" not in load(optional).find("note", tenant).bundle
    assert load(files | folder(MAIL | {"email.txt": f'{{% include "{name}" %}}'})).find("note", tenant) is None
    with pytest.raises(RenderError, match=r"note/email\.txt:1"):
        sent(files | folder(MAIL | {"email.txt": "{% include which %}"}), tenant, {"which": name})


def test_a_template_that_is_not_overridden_keeps_its_bundle():
    unrelated = overrides({"_parts/unused.html": "x"}) | overrides(LAYOUT, "other")
    catalogue = load(folder(MAIL | {"email.txt": "Hi"}) | unrelated)
    shared = catalogue.templates["note"]
    assert all(catalogue.find("note", tenant) is shared for tenant in ("acme", "other", "nobody"))
    assert shared.bundle == (
        b'{"code":"note","files":{"note/email.subject.txt":"Hello","note/email.txt":"Hi",'
        b'"note/notification.toml":"channels = [\\"email\\"]"}}'
    )


def test_a_stored_bundle_that_names_no_tenant_is_taken_as_it_is():
    files = folder(MAIL | {"email.txt": '{% include "_tenants/a/b.txt" %}'}, {"_tenants/a/b.txt": "Kept"})
    assert render_mail(Template.from_bundle(Template("note", files).bundle), scope()).text == "Kept"


def test_an_error_in_an_override_names_its_real_place():
    with pytest.raises(RenderError, match=r'^_tenants/acme/_layouts/base\.html:2: "absent"'):
        sent(SHARED | overrides({"_layouts/base.html": "{% block content %}{% endblock %}\n{{ absent }}"}))


def test_an_unknown_code_is_not_made_by_an_override():
    catalogue = load(SHARED | overrides(folder(MAIL | {"email.txt": "x"}, code="extra")))
    assert catalogue.find("extra", "acme") is None and list(catalogue.templates) == ["note"]
    assert Catalogue({"note": catalogue.templates["note"]}).find("note", "acme") is catalogue.templates["note"]


def test_variants_with_their_own_spec_are_listed_and_their_channels_count():
    files = SHARED | overrides({"note/notification.toml": 'channels = ["sms"]', "note/sms.txt": "x"})
    files |= overrides({"note/notification.toml": MAIL["notification.toml"]}, "same")
    files |= overrides({"note/notification.toml": "channels = ["}, "broken") | overrides(LAYOUT, "styled")
    catalogue = load(files)
    assert [each.tenant for each in catalogue.with_own_spec] == ["", "acme"]
    assert catalogue.channels == {"email", "sms"}


def test_only_the_variants_in_recent_use_are_kept(monkeypatch):
    monkeypatch.setattr(variants, "_KEPT", 2)
    catalogue = load(SHARED | overrides(LAYOUT, "a") | overrides(LAYOUT, "b") | overrides(LAYOUT, "c"))
    a, b, *_ = (catalogue.find("note", tenant) for tenant in "abac")
    assert catalogue.find("note", "a") is a
    again = catalogue.find("note", "b")
    assert again is not b and again.version == b.version
