import json

import pytest

from gateway.model.tenants import NO_PROFILE, Profile
from gateway.templating import preview
from gateway.templating.authoring.checks import check
from tests.templating.helpers import MAIL, folder, template

ACME = Profile(name="Acme & Co", brand={"colour": "#0f766e", "items": "many"}).for_templates("acme")
NOBODY = NO_PROFILE.for_templates("new")
SMS = 'channels = ["sms"]\n'
DECLARING = SMS + '[parameters]\norder = { examples = ["A-1"] }\n'


def previewed(source, tenant, parameters=None):
    return preview(template({"notification.toml": SMS, "sms.txt": source}), parameters or {}, None, tenant)


def problems(spec, source):
    return [str(each) for each in check(folder({"notification.toml": spec, "sms.txt": source})).problems]


@pytest.mark.parametrize(
    ("source", "known", "unknown"),
    [
        ("{{ tenant.id }}", "acme", "new"),
        ("{{ tenant.name }}{{ tenant['name'] | upper }}", "Acme & CoACME & CO", ""),
        ("{{ tenant.brand.colour }}{{ tenant.brand['items'] }}", "#0f766emany", ""),
        ("{{ 'yes' if tenant.brand.colour else 'no' }}", "yes", "no"),
        ("{{ tenant.name | default('Us') }} {{ tenant.brand.colour | default('red') }}", "Acme & Co #0f766e", "Us red"),
        ("{{ tenant.brand.colour.lstrip('#') + '!' }} {{ tenant.brand.colour == '' }}", "0f766e! false", "! true"),
        ("{% set brand = tenant.brand %}{{ brand.colour }}{{ brand | length }}", "#0f766e2", "0"),
        ("{% for key, _ in tenant.brand.items() %}{{ key }} {% endfor %}", "colour items ", ""),
        ("{% macro m() %}{{ tenant.id }}{% endmacro %}{% block b %}{{ m() }}{% endblock %}", "acme", "new"),
        ("{% for tenant in [{'name': 'Ann'}] %}{{ tenant.name }}{% endfor %}", "Ann", "Ann"),
    ],
)
def test_a_template_sees_the_tenant_and_what_is_unknown_is_empty(source, known, unknown):
    assert [previewed(f"[{source}]", each).views["sms"] for each in (ACME, NOBODY)] == [f"[{known}]", f"[{unknown}]"]


@pytest.mark.parametrize("tenant", [NOBODY, None])
def test_an_unknown_value_is_empty_in_every_mode(tenant):
    own = {
        "notification.toml": 'channels = ["email", "webhook"]',
        "email.subject.txt": "[{{ tenant.brand.x }}]",
        "email.html": '<p title="{{ tenant.name }}">[{{ tenant.brand.x }}]</p>',
        "webhook.json": '["{{ tenant.brand.x }}", {{ tenant.name | tojson }}, {{ [tenant.name, tenant.brand] }}]',
    }
    views = preview(template(own), {}, None, tenant).views
    assert (views["email"].subject, views["email"].html) == ("[]", '<p title="">[]</p>')
    assert json.loads(views["webhook"]) == ["", "", ["", {}]]


def test_the_default_recipient_sees_the_tenant():
    spec = 'channels = ["email"]\n[to]\nemail = "{{ tenant.id }}@example.com"'
    note = template(MAIL | {"notification.toml": spec, "email.txt": "x"})
    assert preview(note, {}, None, ACME).to == {"email": "acme@example.com"}


@pytest.mark.parametrize(
    ("source", "parameters", "expected"),
    [
        ("{{ tenant }}", {"tenant": "Flat 3"}, "Flat 3"),
        ("{{ tenant.name }} {{ tenant.flat }}", {"tenant": {"name": "Ann", "flat": 3}}, "Ann 3"),
        ("[{{ tenant.name }}]", {"tenant": None}, "[]"),
        ("{{ tenant | default('nobody') }} {{ tenant is defined }}", {}, "nobody false"),
        ("{{ tenant.id }}", {"$tenant": {"id": "other"}}, "acme"),
    ],
)
def test_a_parameter_called_tenant_wins(source, parameters, expected):
    assert previewed(source, ACME, parameters).views["sms"] == expected


@pytest.mark.parametrize("source", ["{{ tenant }}", "{{ tenant | upper }}", "{{ tenant.flat }}", "{{ 1 if tenant }}"])
def test_a_parameter_called_tenant_is_still_needed(source):
    [error] = previewed(source, ACME).errors
    assert (error.pointer, error.problem.message) == ("/parameters/tenant", '"tenant" is not given')


@pytest.mark.parametrize("spec", [SMS, DECLARING])
def test_check_knows_the_tenants_fields(spec):
    assert problems(spec, "Hi {{ tenant.id }} {{ tenant.name }} {{ tenant.brand.anything }}") == []
    assert problems(spec, "Hi\n{{ tenant.nmae }}") == ['note/sms.txt:2: a tenant has no "nmae"; did you mean "name"?']


def test_check_lists_the_fields_when_none_is_close():
    assert problems(DECLARING, "{{ tenant.logo }}") == [
        'note/sms.txt:1: a tenant has no "logo"; it has id, name, brand'
    ]


@pytest.mark.parametrize("source", ["{{ NAME }}", "{{ NAME.flat }}", "x{{ NAME.flat if NAME is defined }}"])
@pytest.mark.parametrize("spec", [SMS, DECLARING + "NAME = { examples = [{ flat = 3 }] }"])
def test_a_parameter_called_tenant_is_checked_as_any_other(spec, source):
    tenant, other = (
        problems(spec.replace("NAME", name), source.replace("NAME", name)) for name in ("tenant", "renter")
    )
    assert tenant == [each.replace("renter", "tenant") for each in other]
