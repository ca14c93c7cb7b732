import io
import json
import shutil

import pytest

from gateway.cli import main, templates
from gateway.templating import SAMPLES
from tests.templating.helpers import write


@pytest.fixture
def run(tmp_path, capsys):
    def run(*arguments):
        status = main(["templates", *map(str, arguments), "--templates", str(tmp_path / "t")])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def samples(tmp_path):
    return shutil.copytree(SAMPLES, tmp_path / "t")


@pytest.mark.parametrize("body", ["md", "html", "mjml", "txt"])
def test_a_new_template_passes_the_check_and_previews(run, body):
    flags = ["--channels", "email,sms,webhook", "--parameters", "due_date", "--format", body]
    assert run("new", "invoice.due", *flags)[0] == 0
    assert run("check", "--strict")[0] == 0
    status, output = run("preview", "invoice.due", "-p", "due_date=1")
    assert status == 0 and output.count("Due date: 1") == 2


def test_new_asks_at_a_terminal(run, monkeypatch):
    answers = io.StringIO('welcome\nSays "hello"\nsms\nname\n')
    answers.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", answers)
    assert run("new")[0] == 0
    [entry] = json.loads(run("list", "--json")[1])["templates"]
    assert (entry["description"], entry["channels"], entry["parameters"]["required"]) == (
        'Says "hello"',
        ["sms"],
        ["name"],
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["Login.Code"],
        ["../out"],
        ["a", "--channels", "fax"],
        ["a", "--parameters", "a-b"],
        ["login.code", "--locale", "DE"],
    ],
)
def test_a_refused_new_writes_nothing(run, samples, tmp_path, arguments):
    before = sorted(tmp_path.rglob("*"))
    assert run("new", *arguments)[0] == 1
    assert sorted(tmp_path.rglob("*")) == before


def test_a_translation_starts_as_a_copy_that_the_check_points_out(run, samples):
    assert run("new", "password.reset", "--locale", "pt_br")[0] == 0
    status, output = run("check")
    assert status == 0 and "password.reset/pt-BR/email.md:1: warning: translate this" in output
    assert run("check", "--strict")[0] == 1


@pytest.mark.parametrize("pool_from", [0, 10_000])
def test_check_shows_problems_and_what_forced_ucs2(run, samples, monkeypatch, pool_from):
    monkeypatch.setattr(templates, "_FILES_WORTH_A_POOL", pool_from)
    write(samples, {"login.code/sms.txt": "It’s {{ code }}", "ops.alert/email.subject.txt": "a\n{% if %}"})
    status, output = run("check")
    assert status == 1 and "ops.alert/email.subject.txt:2: " in output and 'UCS-2 because of "’" (U+2019)' in output


def test_check_against_names_a_removed_code(run, samples):
    shutil.rmtree(samples / "ops.alert")
    status, output = run("check", "--against", SAMPLES)
    assert status == 1 and 'the code "ops.alert" was removed' in output


def test_check_fails_where_there_is_nothing_to_check(run):
    status, output = run("check")
    assert status == 1 and "no templates" in output


def test_preview_takes_a_locale_and_saves_html(run, samples, tmp_path):
    status, output = run("preview", "order.shipped", "--locale", "de", "--html", tmp_path / "mail.html")
    assert status == 0 and "Ihre Bestellung A-1001" in output
    assert "89,00" in (tmp_path / "mail.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["order.shiped"], 'did you mean "order.shipped"'),
        (["order.shipped", "--parameters", '{"order": 5}'], '"order"'),
        (["order.shipped", "--parameters", "{"], "not JSON"),
        (["order.shipped", "--timezone", "Berlin"], "time zone"),
        (["order.shipped", "--tenant", "a/b"], "a tenant is"),
        (["order.shipped", "--profile", '{"colour": "red"}'], "unknown field `colour`"),
        (["order.shipped", "--profile", "missing.json"], "missing.json"),
        (["password.reset", "--channel", "sms"], "not sent by sms"),
    ],
)
def test_a_bad_preview_says_why(run, samples, arguments, named):
    status, output = run("preview", *arguments)
    assert status == 1 and named in output


def test_preview_takes_a_tenant_and_its_profile(run, samples, tmp_path):
    write(samples, {"_tenants/north/login.code/de/sms.txt": "{{ tenant.id }} {{ tenant.name }} {{ tenant.brand.a }}"})
    profile = '{"name": "Nörd", "locale": "de", "brand": {"a": "b"}}'
    (tmp_path / "north.json").write_text(profile, "utf-8-sig")
    for given in (profile, tmp_path / "north.json"):
        assert "north Nörd b" in run("preview", "login.code", "--tenant", "north", "--profile", given)[1]
    assert "ist Ihr Nörd-Code" in run("preview", "login.code", "--profile", profile)[1]


@pytest.mark.parametrize("pool_from", [0, 10_000])
def test_check_and_preview_name_a_broken_override(run, samples, monkeypatch, pool_from):
    monkeypatch.setattr(templates, "_FILES_WORTH_A_POOL", pool_from)
    write(samples, {"_tenants/north/_layouts/footer.html": "a\n{% if %}"})
    for command in (["check"], ["preview", "login.code", "--tenant", "north"]):
        status, output = run(*command)
        assert status == 1 and output.count(f"{samples}/_tenants/north/_layouts/footer.html:2: ") == 1
    assert run("preview", "login.code", "--tenant", "south")[0] == 0


def test_a_problem_is_one_line_and_nothing_else(run, samples):
    (samples / "order.shipped/sms.txt").write_text("Order {order} {{ order }}")
    line = f"{samples}/order.shipped/sms.txt:1: write {{{{ order }}}}: with single braces it is printed as it is"
    assert line in run("check")[1].splitlines()
