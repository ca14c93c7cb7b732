import json
from html.parser import HTMLParser

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.common import jsoncodec
from gateway.kinds.email.mail import draft_mail
from gateway.rendering.errors import RenderError
from tests.templating.helpers import MAIL, hook, mail, scope, template

LAYOUT = {"_layouts/base.html": "<style>p{color:red}</style><div>{% block content %}{% endblock %}</div>"}
MJML = "<mjml><mj-body><mj-section><mj-column>%s</mj-column></mj-section></mj-body></mjml>"
PIECES = [
    "<b>",
    "**",
    "[a](b)",
    "&amp;",
    '"',
    "'",
    "\n\n# ",
    "{{ 7*7 }}",
    "|",
    "`",
    "\\",
    "</mj-text>",
    "zq7v0v7qz",
    "é",
]
AWKWARD = st.lists(st.sampled_from(PIECES) | st.text(st.characters(exclude_categories=["Cs", "Cc"]))).map("".join)
BODIES = {
    "html": ("email.html", '<p title="{{ v }}">[{{ v }}]</p>'),
    "unquoted": ("email.html", "<p title={{ v }}>[{{ v | safe | e }}]</p>"),
    "macro": ("email.html", "{% macro m(x) %}<p title='{{ x }}'>[{{ x }}]</p>{% endmacro %}{{ m(v) | trim }}"),
    "set": ("email.md", '{% set x %}**[{{ v }}]**{% endset %}<a title="{{ v }}">a</a> {{ x }}'),
    "markdown": ("email.md", '| a |\n|---|\n| [{{ v }}] [b](https://example.com "{{ v }}") |'),
    "mjml": ("email.mjml", MJML % '<mj-text><p title="{{ v }}">[{{ v }}]</p></mj-text>'),
}


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], {}, ""
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, [name for name, _ in attrs]))
        self.attributes |= attrs

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("kind", BODIES)
@settings(derandomize=True, max_examples=30, deadline=None)
@given(value=AWKWARD)
@example(value="".join(PIECES))
def test_any_value_stays_text(kind, value):
    rendered = mail(*BODIES[kind], {"v": value}, LAYOUT)
    page = Parsed(rendered.html)
    assert page.tags == Parsed(mail(*BODIES[kind], {"v": "x"}, LAYOUT).html).tags
    assert (page.attributes["title"] or "") == value
    assert f"[{value}]" in page.text and f"[{value}]" in rendered.text


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("email.html", '<a href="{{ a }}{{ b }}">x</a>'),
        ("email.html", "<A HREF={{ a ~ b }}>x</A>"),
        ("email.md", "[x]({{ a }}{{ b }})"),
        ("email.mjml", MJML % '<mj-button href="{{ a }}{{ b }}">x</mj-button>'),
    ],
)
@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("https://example.com/", "?a=1&b=é", "https://example.com/?a=1&b=é"),
        ("shop://", "orders", "shop://orders"),
        (" Java\tScr", "ipt:x", "#"),
        ("data:text/html,", "x", "#"),
    ],
)
def test_a_link_from_a_parameter_never_runs_code(name, source, a, b, expected):
    assert Parsed(mail(name, source, {"a": a, "b": b}).html).attributes["href"] == expected


@pytest.mark.parametrize("source", ["<script>{{ v }}</script>", '<p onclick="{{ v }}">'])
def test_a_parameter_cannot_be_put_where_it_would_be_code(source):
    with pytest.raises(RenderError, match="would be code"):
        mail("email.html", source, {"v": "x"})


def test_a_value_in_angle_brackets_is_no_tag():
    assert mail("email.html", "Ann <{{ v }}>", {"v": "b"}).html == "Ann &lt;b>"


def test_a_value_in_a_style_adds_no_declaration():
    source = "<style>p { color: {{ v }} }</style><p>x</p>"
    assert Parsed(mail("email.html", source, {"v": "#f00"}).html).attributes["style"].rstrip(";") == "color:#f00"
    assert ";" not in Parsed(mail("email.html", source, {"v": "red;display:none"}).html).attributes["style"].rstrip(";")


def test_css_follows_the_rendered_rows_and_classes():
    source = (
        "<style>li:last-child{top:1px} .hot{left:2px} @media (max-width:9px){li{top:3px}}</style>"
        '<ul>{% for each in v %}<li class="{{ each }}">{{ each }}</li>{% endfor %}</ul>'
    )
    html = mail("email.html", source, {"v": ["hot", 'a"b', "end"]}).html.replace(';"', '"')
    assert (
        '<li class="hot" style="left:2px">hot</li><li class="ab">a&quot;b</li><li class="end" style="top:1px">' in html
    )
    assert "@media" in html


def test_mjml_takes_loops_and_computed_sizes():
    rows = '{% for each in v %}<mj-image width="{{ each }}px" src="https://example.com/{{ each }}.png" />{% endfor %}'
    html = mail("email.mjml", MJML % rows, {"v": [120, 80]}).html
    assert 'width="120"' in html and "https://example.com/80.png" in html and "googleapis" not in html


def test_broken_mjml_fails_at_intake():
    with pytest.raises(RenderError, match="correct the MJML"):
        draft_mail(template(MAIL | {"email.mjml": "<mjml><mj-body><mj-section></mjml>"}), scope())


@pytest.mark.parametrize("heading", ["# Hi", "#\xa0Hi"])
def test_markdown_is_set_in_the_layout(heading):
    assert "<div><h1>Hi</h1>" in mail("email.md", heading, shared=LAYOUT).html


def test_text_is_derived_from_html():
    source = """<html><head><title>No</title><style>p{color:red}</style></head><body>
        <div style="display: none"><div>No</div>No</div><!-- No --><h1>Caf&eacute;   news</h1>
        <p>One<br>two <b>{{ v }}</b>, <a href="https://example.com/?a=1&amp;b=2">look</a>.</p>
        <ol><li>a<ul><li>b</li></ul></li><li>c</li></ol><pre>x\n  y</pre>
        <table><tr><td>1</td> <td><img alt="Logo"></td></tr></table><a href="{{ u }}">{{ u }}</a></body></html>"""
    assert mail("email.html", source, {"v": "<&>", "u": "https://example.com/u"}).text == (
        "Café news\n\nOne\ntwo <&>, look (https://example.com/?a=1&b=2).\n\n"
        "1. a\n  - b\n2. c\n\nx\n  y\n\n1  Logo\n\nhttps://example.com/u\n"
    )


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    value=st.recursive(st.none() | st.booleans() | st.integers() | st.text(), st.lists, max_leaves=4), note=st.text()
)
def test_any_value_survives_a_json_body(value, note):
    source = '{"say": "\\"{{ note }}\\\\", "all": {{ value | tojson }}, "quoted": "{{ value | tojson }}"}'
    body = json.loads(hook(source, {"note": note, "value": value}))
    assert (body["say"], body["all"], json.loads(body["quoted"])) == (f'"{note}\\', value, value)


def test_a_json_body_takes_loops_nulls_and_long_numbers():
    source = '[{% for each in v %}{{ each }}{{ "," if not loop.last }}{% endfor %}, "{{ v[1] }}"]'
    parameters = jsoncodec.decode('{"v": [98765432109876.54321, null, true, "19.90"]}')
    assert hook(source, parameters) == b'[98765432109876.54321,null,true,19.90, ""]'


@pytest.mark.parametrize("source", ['{"a": 1,}', "[{{ v }}]", '"\\{{ v }}"', ""])
def test_a_body_that_is_not_json_is_never_sent(source):
    with pytest.raises(RenderError, match=r"webhook\.json:1"):
        hook(source, {"v": "1, 2"})


def test_a_query_is_not_mistaken_for_character_references():
    rendered = mail("email.html", '<a href="{{ v }}?a=1&region=eu&amp;copy=2">x</a>', {"v": "https://example.com/"})
    assert "?a=1&amp;region=eu&amp;copy=2" in rendered.html and "?a=1&region=eu&copy=2" in rendered.text


@pytest.mark.parametrize(
    ("name", "source", "rows", "cause"),
    [
        ("email.html", "{% for r in rows %}<p>{{ r }}</p>{% endfor %}", 70_000, "200,000 tags and values"),
        ("email.md", "|a|b|\n|-|-|\n{% for r in rows %}|x|y|\n{% endfor %}", 40_000, "200,000 tags and values"),
        (
            "email.html",
            "<style>p{font-family:" + "a" * 2000 + "}</style>{% for r in rows %}<p>x</p>{% endfor %}",
            5000,
            "8,000,000 characters",
        ),
    ],
    ids=["as written", "after Markdown", "after inlining"],
)
def test_html_is_held_to_its_limits_at_every_stage(name, source, rows, cause):
    assert mail(name, source, {"rows": [1] * 3000}).html
    with pytest.raises(RenderError, match=cause):
        mail(name, source, {"rows": [1] * rows})
