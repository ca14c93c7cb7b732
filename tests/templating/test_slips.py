"""A slip is named on its own line, and never stops what is already in service."""

import asyncio

import pytest

from gateway.kinds.email.mail import render_mail
from gateway.templating import Library
from gateway.templating.authoring.checks import check
from tests.support.waiting import eventually
from tests.templating.helpers import MAIL, folder, scope, template, write
from tests.templating.test_ordinary_content import PASTED

MJML = "<mjml><mj-body><mj-section><mj-column>\n<mj-text>a</mj-text>\n%s\n<mj-text>b</mj-text>\n"
MJML += "</mj-column></mj-section></mj-body></mjml>"
OPEN_QUOTE = '<p>a</p>\n\n<a href="https://example.com>Help</a>\n<p class="end">b</p>'
EXTENDS = '{% extends "_layouts/base.html" %}'
SILENT = [
    ("email.html", OPEN_QUOTE, "close the quotes of href="),
    ("email.html", 'a\n\n<a href="https://example.com>Help</a>\nb', "close the quotes of href="),
    ("email.html", 'a\n{% if false %}\n<a href="/a class="b">c</a>{% endif %}', "close the quotes of href="),
    ("email.html", 'a\n\n<p style="font-family: "Fira Sans"">b</p>', "the other kind of quotes"),
    ("email.html", "a\n\n<a href=“/a”>b</a>", "straight quotes"),
    ("email.html", 'a\n\n<a\xa0href="/a">b</a>', "no-break space"),
    ("email.html", 'a\n\n<p class="a"b</p>', "class="),
    ("email.html", "a\n\nif a<b then c</p>", "&lt;"),
    ("email.html", "a\n\n<!-- b\n<p>c</p>", '"-->"'),
    ("email.html", "a\n\n<!-- b\n<p>c</p><!-- d -->", '"-->"'),
    ("email.html", "a\n\n<!--[if mso]><b>\n<p>c</p><!--[if mso]></b><![endif]-->", '"-->"'),
    ("email.html", "a\n\n<style>p { top: 0 }\n<p>b</p>", "</style>"),
    ("email.html", "a\n\n<title>b\n<p>c</p>", "</title>"),
    ("email.html", "a\n<style>\n@media (max-width:9px){#main{top:0}}</style>b\n{# c #}<style>p{top:0}</style>", '"{#"'),
    ("email.md", "a\n\n{# b\nc {# d #}", 'with "#}"'),
    ("email.html", 'a\n\n<p class="a"{% if true %}b{% endif %}</p>', 'end this <p with ">"'),
    ("email.md", "a\n\nReply with <your name>.", "<your name> is read as a tag"),
    ("email.md", "a\n\nInsert <a number> or <a href='/'>b</a>.", "<a number> is read as a tag"),
    ("email.md", "a\n\nSend it to <address>.", "<address> is read as a tag"),
    ("email.html", "a\n\nif a<b and c>d", "is read as a tag"),
    ("email.html", EXTENDS + "\n\nTotal 5\n{% block content %}a{% endblock %}", "outside one is left out"),
    ("email.html", EXTENDS + "{% block content %}\n{% endblock %}\n{% if true %}{{ 7 }}{% endif %}", "outside one"),
    ("email.html", EXTENDS + "\n{% block content %}a{% endblock -%}\nPS 7", "outside one"),
    ("email.mjml", MJML % "<mj-txt>Total 7</mj-txt>", 'did you mean "mj-text"'),
    ("email.mjml", MJML % "<p>Para 9</p>", "font size is 0"),
    ("email.mjml", MJML % "{% if false %}<p>{{ 9 }}</p>{% endif %}", "font size is 0"),
    ("email.mjml", MJML % "Total {{ 9 }}", "font size is 0"),
    ("email.md", "a\n\n<!-- b\n\nc", '"-->"'),
    ("email.md", "a\n\n[Code]: {{ recipient.id }}", "defines a link"),
    ("email.md", "a\n\n```{{ recipient.id }}\n```", "next line"),
    ("notification.toml", 'channels = ["email"]\n\nsender = "{{ brand }} <a@example.com>"', "not filled in"),
]
LOUD = [
    ("email.md", "a\n\n{% if b %}\nc\n", "add {% endif %}"),
    ("email.txt", "{% if a %}\n{% endif %}\n{% for b in c %}\n{% if d %}{% endif %}\n", "add {% endfor %}"),
    ("email.txt", "{% for b in c %}\n\n{% if d %}\n{% endfor %}", "add {% endif %}"),
    ("email.md", "a\n\n{% endif %}\nc\n", "no {% if %}"),
    ("email.md", "{% if a %}\n\n{% end if %}\n", 'did you mean "endif"'),
    ("email.md", "a\n\n{{ b\n\nc, isn't it {{ d }}\n", 'with "}}"'),
    ("email.md", "a\n\n{{ b }\n", 'with "}}"'),
    ("email.md", 'a\n\n{{ b | default("c) }}\n\n{{ d | default("e") }}', "quotes"),
    ("email.md", "a\n\n{% if b }\n{% endif %}", 'with "%}"'),
    ("email.md", "a\n\n{# b\nc", 'with "#}"'),
    ("email.md", "a\n\n{{ \u200bb }}", "invisible character (U+200B)"),
    ("email.html", "a\n<style>\n@media print{#main{top:0}}</style>", '"{#"'),
    ("email.mjml", MJML % "<mj-text>c", "close this <mj-text>"),
    ("email.mjml", MJML % '<mj-image src="a">', "close this <mj-image>"),
    ("email.mjml", MJML % "<mj-image src=a />", "quotes"),
    ("email.mjml", MJML % '<p style="font-size:9px"><![if !mso>c</p>', "brackets"),
    ("email.mjml", MJML % "</mj-text>", "ends nothing"),
    ("email.mjml", MJML % '<mj-include path="a" />', "{% include %}"),
    ("notification.toml", 'channels = ["email"]\n\n```', "remove the ```"),
    ("notification.toml", 'channels = ["email"]\n\nlocale =\xa0"en"', "no-break space"),
]
LAYOUT = {"_layouts/base.html": "{% block content %}{% endblock %}"}

PARTS = {"_parts/open.html": "a\n<!--[if mso]><table>", "_parts/close.html": "</table><![endif]-->"}
OPENS_A_CELL = '{% macro cell(c) %}<td class="{{ c }}" {% endmacro %}'


def with_file(name, source):
    return MAIL | {"email.txt": "Text"} | {name: source}


@pytest.mark.parametrize(("name", "source", "advice"), SILENT + LOUD)
def test_a_slip_is_named_on_its_own_line(name, source, advice):
    errors = check(folder(with_file(name, source), LAYOUT)).errors
    assert [(each.path, each.line) for each in errors if advice in each.message] == [(f"note/{name}", 3)], errors


@pytest.mark.parametrize(("name", "source", "advice"), SILENT)
def test_a_stored_version_with_a_slip_still_renders(name, source, advice):
    assert render_mail(template(with_file(name, source), LAYOUT), scope(id="u1")).text == "Text"


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("email.html", PASTED.replace("STYLE", "")),
        ("email.html", '{% if true %}<a href="/a"{% else %}<a href="/b"{% endif %}>a</a>'),
        ("email.html", '<a href="{{ recipient.id | default("a>b") }}"class="a" title="<b>c</b>">d</a>'),
        ("email.html", '<a href="https://example.com/?token=">a</a><img alt="a > b" src="data:image/png;base64,AA==">'),
        ("email.html", '<!--[if !mso]><!-- --><p>a</p><!--<![endif]-->{#note: <!-- #}{# <a href=" #}'),
        (
            "email.md",
            'Write `<a href="` or `<name>`, \\<b c>\n\n```\n<!-- <name>\n```\n\n    <name>\n\n<https://a.example>',
        ),
        ("email.md", "[Pay][a]\n\n[a]: {{ recipient.id }}\n\na<b, c>d"),
        ("email.md", "<address>a</address> <a download>b</a> <input disabled>"),
        ("email.html", EXTENDS + "\n<!-- a -->{% set b %}c{% endset %}\n{% block content %}{{ b }}{% endblock %}\n"),
        ("email.html", "{% if true %}<!--[if mso]>{% else %}<!--[if IE]>{% endif %}x<![endif]-->y"),
        ("email.html", "{% if 1 %}<!--[if mso]>{% endif %}{% if 0 %}<!--[if IE]>{% endif %}x<![endif]-->y"),
        ("email.html", OPENS_A_CELL + '<table><tr>{{ cell("a") }}>x</td></tr></table>'),
        ("email.html", '{% include "_parts/open.html" %}<p>x</p>{% include "_parts/close.html" %}'),
        ("email.mjml", MJML % '<mj-raw>{% include "_parts/open.html" %}<![endif]--></mj-raw>'),
        ("email.mjml", MJML % '<p style="font-size:14px">c</p><mj-spacer/><!-- d --><mj-raw><p>e</p></mj-raw>'),
        (
            "email.mjml",
            MJML % "{% macro t() %}<mj-text>{{ caller() }}</mj-text>{% endmacro %}{% call t() %}c{% endcall %}",
        ),
        ("email.mjml", MJML % "{% set c %}<p>c</p>{% endset %}<mj-text>{{ c }}</mj-text>"),
    ],
)
def test_sound_markup_has_no_slip(name, source):
    assert check(folder(with_file(name, source), LAYOUT | PARTS)).errors == []


@pytest.mark.parametrize(
    ("source", "place"),
    [
        ('{% include "_parts/open.html" %}<p>x</p>', ("_parts/open.html", 2)),
        ("a\n{% if true %}<!--[if mso]>{% else %}<!--[if IE]><![endif]-->{% endif %}x", ("note/email.html", 2)),
        (OPENS_A_CELL + '{{ cell("a") }} x</td>', ("note/email.html", 1)),
    ],
)
def test_what_is_left_to_another_place_to_close_is_judged_by_the_examples(source, place):
    assert [(each.path, each.line) for each in check(folder(with_file("email.html", source), PARTS)).errors] == [place]


def test_a_slip_in_a_partial_is_named_there():
    files = with_file("email.mjml", MJML % '{% include "_parts/a.mjml" %}')
    errors = check(folder(files, {"_parts/a.mjml": "<mj-text>c</mj-text>\n<mj-text>d\n"})).errors
    assert [(each.path, each.line) for each in errors] == [("_parts/a.mjml", 2)]


@pytest.mark.parametrize(("name", "wanted"), [("fra", ["fr"]), ("ger-CH", ["de-CH"]), ("fil", []), ("yue", [])])
def test_a_translation_that_would_not_be_chosen_is_refused(name, wanted):
    files = with_file(f"{name}/email.txt", "Texte") | {f"{name}/email.subject.txt": "Salut"}
    assert [each.message.split('"')[3] for each in check(folder(files)).errors] == wanted


async def test_a_slip_is_rejected_as_an_edit_but_serves_from_the_start(tmp_path, caplog):
    library = Library(write(tmp_path, folder(with_file("email.html", OPEN_QUOTE))), lambda _: None)
    watching = asyncio.create_task(library.watch())
    try:
        await asyncio.to_thread(eventually, lambda: "note/email.html:3: close the quotes" in caplog.text)
        write(tmp_path, {"note/email.txt": "Other words"})
        await library.reload()
        assert library.rejected == [] and library.current.templates["note"].files["note/email.txt"] == "Other words"
        write(tmp_path, {"note/email.html": "<!-- a"})
        await library.reload()
        assert library.rejected[0].startswith('note/email.html:1: close this "<!--"')
    finally:
        watching.cancel()
        await asyncio.wait([watching])


@pytest.mark.parametrize(
    ("declared", "value"),
    [("", "a"), ('a = { type = "string" }', "a | trim"), ('a = { type = "object", properties.b = {} }', "a.b")],
)
def test_a_number_in_a_text_needs_no_example(declared, value):
    spec = {"notification.toml": f'channels = ["email"]\n[parameters]\n{declared}'}
    problems = check(folder(with_file("email.txt", f"{{{{ {value} | int }}}}") | spec)).problems
    assert [each for each in problems if "needs a number" in each.message] == []
