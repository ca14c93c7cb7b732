import pytest

from gateway.kinds.email import markup
from gateway.model.tenants import Profile
from gateway.templating import SAMPLES, load, preview, read_folder
from gateway.templating.authoring.checks import check
from tests.templating.helpers import MAIL, folder
from tests.templating.test_markup import Parsed

FILES = read_folder(SAMPLES)
TEMPLATES = load(FILES).templates
LOGO = "https://north.example/logo.png"


def views(code, name=None, locale="", parameters=None, **brand):
    template, tenant = TEMPLATES[code], Profile(name=name, brand=brand).for_templates("north")
    result = preview(template, template.examples() | (parameters or {}), {"locale": locale}, tenant)
    assert result.errors == []
    return result.views


@pytest.mark.parametrize("locale", ["", "de"])
@pytest.mark.parametrize("code", TEMPLATES)
def test_the_samples_show_the_tenant_in_place_of_acme(code, locale):
    branded = views(code, "North", locale, logo=LOGO, colour="#0f766e")
    mail = branded["email"]
    assert "Acme" not in repr(branded) and "Springfield" not in mail.text
    assert mail.text.startswith("North\n") and f'src="{LOGO}"' in mail.html and "color:#0f766e" in mail.html
    plain = views(code, locale=locale)["email"]
    assert plain.text.startswith("Acme\n") and "Acme, 1 Example Street" in plain.text and "<img" not in plain.html


@pytest.mark.parametrize("value", ['"><script>x</script>', "red;display:none", "}</style><b>", "url(//x.example)"])
def test_brand_values_stay_text(value):
    html = views("password.reset", value, logo=value, colour=value)["email"].html
    page, tame = Parsed(html), views("password.reset", "a", logo="a", colour="a")["email"].html
    assert page.tags == Parsed(tame).tags and f"Sent by {value}." in page.text
    assert "url(" not in page.attributes["style"] and ";display:none;" not in html and ":url(" not in html


def test_a_logo_cannot_run_code():
    assert Parsed(views("login.code", logo=" javascript:x")["email"].html).attributes["src"] == "#"


def test_css_is_inlined_once_for_all_colours(monkeypatch):
    views("password.reset", "First", logo=LOGO, colour="red")
    monkeypatch.delattr(markup, "inline_css")
    for number in range(20):
        html = views("password.reset", f"N{number}", logo=f"{LOGO}?{number}", colour=f"#{number:06}")["email"].html
        assert f"background-color:#{number:06}" in html


@pytest.mark.parametrize("value", ["Flat 3", 3, None, ["a"], {"name": "Ann"}])
@pytest.mark.parametrize("code", TEMPLATES)
def test_the_samples_take_a_parameter_called_tenant(code, value):
    assert views(code, "North", parameters={"tenant": value})["email"].text.startswith("Acme\n")


@pytest.mark.parametrize("declared", ["", '\n[parameters]\ntenant = { type = "string", examples = ["tenant"] }'])
def test_a_template_with_a_parameter_called_tenant_works_in_the_sample_layout(declared):
    own = MAIL | {"notification.toml": MAIL["notification.toml"] + declared, "email.md": "Dear {{ tenant }}"}
    report = check(folder(own, {path: text for path, text in FILES.items() if path.startswith("_")}))
    assert report.errors == [] and len(report.problems) == (0 if declared else 1)
    assert "Dear tenant" in preview(report.catalogue.templates["note"]).views["email"].text
